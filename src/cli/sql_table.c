/* Rows as an aligned table. The first rows are held back to choose the columns' widths, and the
 * rest stream. Only at a terminal is anything cut, to fit its width. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/display.h"
#include "cli/sql_print.h"

enum {
    HELD_ROWS_MAX = 1000,
    HELD_BYTES_MAX = 4 << 20,
    GAP = 2,
    ALIGNED_WIDTH_MAX = 120, /* one long cell pushes its own row out of line, not all of them */
    CUT_WIDTH_MIN = 16,
};

struct table_column {
    const char *name; /* escaped, as cells are */
    int width;
    bool is_number; /* goes to the right, and is never cut */
    bool is_cut;
};

enum table_state {
    TABLE_HOLDING,
    TABLE_ALIGNED,
    TABLE_STACKED, /* too wide for the terminal: a line for each value */
};

struct table {
    enum table_state state;
    struct table_column *columns;
    size_t column_count;
    struct buffer held; /* cells, each with a NUL after it */
    int64_t row_count;
    int name_width;
    bool has_cut;
    struct arena arena;
};

static bool is_number_type(const char *type)
{
    return !strpbrk(type, "[ ") &&
           (strcmp(type, "FLOAT") == 0 || strcmp(type, "DOUBLE") == 0 ||
            strstr(type, "DECIMAL") == type || (strstr(type, "INT") && !strstr(type, "INTERVAL")));
}

static void table_begin(struct sql_printer *printer)
{
    struct table *table = printer->state = mem_zalloc(1, sizeof *table);
    table->column_count = printer->column_count;
    table->columns = arena_alloc(&table->arena, table->column_count, sizeof *table->columns);
    struct buffer name = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        struct table_column *column = &table->columns[i];
        name.size = 0;
        display_escape(bytes_of(sql_column_text(printer, i, "name")), &name);
        column->name = arena_strdup(&table->arena, buffer_string(&name));
        column->width = display_width(column->name);
        column->is_number = is_number_type(sql_column_text(printer, i, "type"));
        table->name_width = column->width > table->name_width ? column->width : table->name_width;
    }
    buffer_free(&name);
}

/* ---- Fitting a terminal ---- */

static int width_under(const struct table_column *column, int cap)
{
    return column->is_number || column->width < cap ? column->width : cap;
}

static int64_t total_width(const struct table *table, int cap)
{
    int64_t total = -GAP;
    for (size_t i = 0; i < table->column_count; i++)
        total += width_under(&table->columns[i], cap) + GAP;
    return total;
}

/* Narrows the widest columns first. */
static enum table_state fit_terminal(struct table *table)
{
    struct winsize terminal;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) != 0 || terminal.ws_col == 0 ||
        table->column_count == 1)
        return TABLE_ALIGNED;
    int cap = terminal.ws_col;
    while (cap >= CUT_WIDTH_MIN && total_width(table, cap) > terminal.ws_col)
        cap--;
    if (cap < CUT_WIDTH_MIN)
        return TABLE_STACKED;
    for (size_t i = 0; i < table->column_count; i++) {
        struct table_column *column = &table->columns[i];
        column->is_cut = width_under(column, cap) < column->width;
        column->width = width_under(column, cap);
    }
    return TABLE_ALIGNED;
}

/* ---- Printing ---- */

static void pad(int width, struct buffer *out)
{
    if (width > 0)
        memset(buffer_extend(out, (size_t)width), ' ', (size_t)width);
}

static void print_cell(struct table *table, size_t index, const char *text, struct buffer *out)
{
    const struct table_column *column = &table->columns[index];
    bool is_last = index + 1 == table->column_count;
    int width = display_width(text);
    pad(column->is_number ? column->width - width : 0, out);
    if (column->is_cut && width > column->width) {
        size_t start = out->size;
        buffer_append(out, text, display_fit(text, column->width - 1));
        buffer_text(out, "…");
        width = display_width(buffer_string(out) + start);
        table->has_cut = true;
    } else {
        buffer_text(out, text);
    }
    pad(column->is_number || is_last ? 0 : column->width - width, out);
    pad(is_last ? 0 : GAP, out);
    buffer_text(out, is_last ? "\n" : "");
}

static void print_heading(struct table *table, struct buffer *out)
{
    for (size_t i = 0; i < table->column_count; i++)
        print_cell(table, i, table->columns[i].name, out);
    for (size_t i = 0; i < table->column_count; i++) {
        for (int j = 0; j < table->columns[i].width; j++)
            buffer_text(out, "─");
        pad(i + 1 < table->column_count ? GAP : 0, out);
    }
    buffer_byte(out, '\n');
}

static void print_stacked_cell(const struct table *table, size_t index, const char *text,
                               struct buffer *out)
{
    const char *name = table->columns[index].name;
    buffer_text(out, name);
    pad(table->name_width - display_width(name) + GAP, out);
    buffer_text(out, text);
    buffer_text(out, index + 1 < table->column_count ? "\n" : "\n\n");
}

static void print_held(struct table *table, struct buffer *out)
{
    if (table->state == TABLE_HOLDING) {
        table->state = fit_terminal(table);
        if (table->state == TABLE_ALIGNED)
            print_heading(table, out);
    }
    for (size_t at = 0; at < table->held.size;) {
        for (size_t i = 0; i < table->column_count; i++) {
            const char *text = (const char *)table->held.data + at;
            if (table->state == TABLE_STACKED)
                print_stacked_cell(table, i, text, out);
            else
                print_cell(table, i, text, out);
            at += strlen(text) + 1;
        }
    }
    table->held.size = 0;
}

static void table_row(struct sql_printer *printer, const struct bytes *cells)
{
    struct table *table = printer->state;
    for (size_t i = 0; i < table->column_count; i++) {
        struct bytes text = sql_cell_text(printer, cells[i]);
        size_t start = table->held.size;
        display_escape(text.data ? text : bytes_of("NULL"), &table->held);
        buffer_byte(&table->held, '\0');
        if (table->state != TABLE_HOLDING)
            continue;
        int width = display_width((const char *)table->held.data + start);
        width = width < ALIGNED_WIDTH_MAX ? width : ALIGNED_WIDTH_MAX;
        if (width > table->columns[i].width)
            table->columns[i].width = width;
    }
    table->row_count++;
    if (table->state != TABLE_HOLDING || table->row_count == HELD_ROWS_MAX ||
        table->held.size > HELD_BYTES_MAX)
        print_held(table, &printer->out);
}

static void table_end(struct sql_printer *printer)
{
    struct table *table = printer->state;
    print_held(table, &printer->out);
    if (printer->plan) {
        buffer_byte(&printer->out, '\n');
        sql_print_plan(printer->plan, &printer->out);
    } else if (printer->is_whole) {
        buffer_printf(&printer->out, "(%s%s)\n",
                      display_amount(&table->arena, table->row_count, "row"),
                      table->has_cut ? "; --output json shows whole values" : "");
    }
    buffer_free(&table->held);
    arena_free(&table->arena);
    free(table);
}

const struct sql_format sql_format_table = {table_begin, table_row, table_end};
