/* CSV: each row becomes a JSON object, with the types that column.h settles. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/load/column.h"
#include "cli/load/csv_rows.h"
#include "cli/load/format.h"
#include "cli/load/spelling.h"
#include "formats/json_scan.h"

struct csv_column {
    struct column *column;
    struct bytes heading; /* as in the file */
    struct bytes member;  /* `,"name":` */
};

struct csv_layout {
    struct dialect dialect;
    struct csv_column *columns;
    size_t column_count;
    size_t heading_count; /* 0 without a header */
    struct map names;     /* folded, to the last number that a repeat of the name got */
};

/* ---- Names ---- */

static const char *unique_name(struct csv_layout *layout, struct plan *plan, const char *name)
{
    size_t *repeats = map_get(&layout->names, plan_fold(plan, bytes_of(name)));
    const char *unique = name;
    while (repeats && map_get(&layout->names, plan_fold(plan, bytes_of(unique))))
        unique = arena_printf(&plan->arena, "%s_%zu", name, ++*repeats + 1);
    if (repeats)
        plan_note(plan, "the name \"%s\" is repeated, so column %zu is \"%s\"",
                  plan_excerpt(plan, bytes_of(name)), layout->column_count + 1,
                  plan_excerpt(plan, bytes_of(unique)));
    map_put(&layout->names, plan_fold(plan, bytes_of(unique)),
            arena_alloc(&plan->arena, 1, sizeof *repeats));
    return unique;
}

static void add_column(struct csv_layout *layout, struct plan *plan, struct bytes heading)
{
    heading = text_trim(heading);
    char *name = arena_copy(&plan->arena, heading.data, heading.size);
    for (size_t i = 0; i < heading.size; i++)
        name[i] = (char)((uint8_t)name[i] < ' ' ? ' ' : name[i]);
    if (heading.size == 0)
        name = arena_printf(&plan->arena, "column%zu", layout->column_count + 1);
    const char *unique = unique_name(layout, plan, name);
    struct buffer member = {0};
    buffer_byte(&member, ',');
    buffer_json_string(&member, bytes_of(unique));
    buffer_byte(&member, ':');
    *ARRAY_PUSH(layout->columns, layout->column_count) = (struct csv_column){
        .column = column_for_csv(plan, unique),
        .member = bytes_make(arena_copy(&plan->arena, member.data, member.size), member.size),
    };
    buffer_free(&member);
}

/* `rows` is on the first row. */
static void name_columns(struct csv_layout *layout, struct plan *plan, const struct rows *rows)
{
    const struct field *table = &plan->table->root;
    for (const char *name = plan->options.names; name;) {
        size_t size = strcspn(name, ",");
        add_column(layout, plan, bytes_make(name, size));
        name = name[size] ? name + size + 1 : NULL;
    }
    if (layout->dialect.has_header) {
        layout->heading_count = rows->cell_count;
        for (size_t i = 0; i < rows->cell_count; i++) {
            struct bytes cell = rows->cells[i];
            if (i == layout->column_count)
                add_column(layout, plan, cell);
            layout->columns[i].heading =
                bytes_make(arena_copy(&plan->arena, cell.data, cell.size), cell.size);
        }
    } else if (!plan->options.names) {
        bool fits_table = table->child_count == rows->cell_count;
        for (size_t i = 0; i < rows->cell_count; i++)
            add_column(layout, plan, bytes_of(fits_table ? table->children[i]->name : ""));
        plan_note(plan, "there is no header, so the columns are %s; --names or --header decides",
                  fits_table ? "the table's, in order" : "column1, column2 and so on");
    }
}

/* Files that were joined end to end have the header again in the middle. */
static bool is_header(const struct csv_layout *layout, const struct rows *rows)
{
    if (layout->heading_count == 1)
        return rows->line == layout->dialect.first_line;
    TRY(rows->cell_count == layout->heading_count);
    for (size_t i = rows->cell_count; i > 0; i--) {
        struct bytes cell = rows->cells[i - 1];
        if (cell.size >= 3 && memcmp(cell.data, "\xef\xbb\xbf", 3) == 0)
            cell = bytes_make(cell.data + 3, cell.size - 3);
        TRY(bytes_equal(cell, layout->columns[i - 1].heading));
    }
    return true;
}

static bool is_null(const struct plan *plan, struct bytes cell)
{
    for (size_t i = 0; i < plan->options.null_count; i++)
        if (bytes_equal(cell, bytes_of(plan->options.nulls[i])))
            return true;
    return cell.size == 0;
}

/* ---- The steps ---- */

static void observe_row(struct csv_layout *layout, struct plan *plan, const struct rows *rows)
{
    if (rows->cell_count > layout->column_count)
        plan_note(plan,
                  "line %" PRId64 " has %zu cells for %zu names; the rest are in column%zu on",
                  rows->line, rows->cell_count, layout->column_count, layout->column_count + 1);
    while (rows->cell_count > layout->column_count)
        add_column(layout, plan, bytes_of(""));
    for (size_t i = 0; i < rows->cell_count; i++)
        if (!is_null(plan, rows->cells[i]))
            column_observe(layout->columns[i].column, rows->cells[i], rows->line);
}

static bool survey_rows(struct csv_layout *layout, struct plan *plan, struct rows *rows,
                        struct error *err)
{
    int64_t total_line = 0;
    TRY(rows_next(rows, err));
    if (rows->line)
        name_columns(layout, plan, rows);
    while (rows->line) {
        struct bytes first = rows->cells[0];
        total_line = text_is(first, "total") || text_is(first, "grand total") ? rows->line : 0;
        if (!is_header(layout, rows))
            observe_row(layout, plan, rows);
        else if (rows->line > layout->dialect.first_line)
            plan_note(plan, "line %" PRId64 " repeats the header, and was left out", rows->line);
        TRY(rows_next(rows, err));
    }
    if (total_line)
        plan_note(plan, "line %" PRId64 " looks like totals, and was loaded as a row", total_line);
    return true;
}

static bool survey(struct input *input, struct plan *plan, struct error *err)
{
    struct csv_layout *layout = input->layout = arena_alloc(&plan->arena, 1, sizeof *layout);
    if (input->source.damaged_line) {
        error_format(err, ERROR_INVALID, "line %" PRId64 " is not UTF-8, though other lines are",
                     input->source.damaged_line);
        return error_hint(err, "Correct that line, or name the file's encoding with --encoding.");
    }
    TRY(dialect_detect(&input->source, plan, &layout->dialect, err));
    struct rows rows;
    bool ok = rows_open(&rows, &input->source, layout->dialect, err) &&
              survey_rows(layout, plan, &rows, err);
    rows_close(&rows);
    return ok;
}

static bool settle(struct input *input, struct plan *plan, struct error *err)
{
    (void)plan;
    const struct csv_layout *layout = input->layout;
    /* Spreadsheets write semicolons where the comma is the decimal mark. */
    enum decimal_mark usual = layout->dialect.separator == ';' ? MARK_UNKNOWN : MARK_POINT;
    unsigned marks = 0;
    for (size_t i = 0; i < layout->column_count; i++)
        marks |= column_proven_marks(layout->columns[i].column);
    for (size_t i = 0; i < layout->column_count; i++)
        TRY(column_settle(layout->columns[i].column, marks, usual, err));
    return true;
}

/* `text` lies in a buffer, whose slack the vector search may read. */
static void write_string(struct bytes text, struct buffer *out)
{
    if (json_skip_plain(text.data, text.data + text.size) < text.data + text.size) {
        buffer_json_string(out, text);
        return;
    }
    uint8_t *at = buffer_extend(out, text.size + 2);
    at[0] = at[text.size + 1] = '"';
    memcpy(at + 1, text.data, text.size);
}

static void write_row(const struct csv_layout *layout, const struct plan *plan,
                      const struct rows *rows, struct buffer *out)
{
    size_t start = out->size;
    for (size_t i = 0; i < rows->cell_count; i++) {
        const struct csv_column *column = &layout->columns[i];
        if (is_null(plan, rows->cells[i]))
            continue;
        buffer_append(out, column->member.data, column->member.size);
        if (!column_write(column->column, rows->cells[i], out))
            write_string(rows->cells[i], out);
    }
    if (out->size == start)
        buffer_byte(out, ',');
    out->data[start] = '{';
    buffer_text(out, "}\n");
}

static bool send_rows(const struct input *input, const struct plan *plan, struct rows *rows,
                      struct sender *sender, struct error *err)
{
    const struct csv_layout *layout = input->layout;
    for (;;) {
        TRY(rows_next(rows, err));
        if (!rows->line)
            return true;
        if (rows->cell_count > layout->column_count)
            return error_set(err, ERROR_CONFLICT, "the file changed while it was being read");
        if (!is_header(layout, rows))
            write_row(layout, plan, rows, sender_lines(sender));
        TRY(sender_offer(sender, input->source.name, reader_percent(&rows->reader), err));
    }
}

static bool send_all(const struct input *input, struct plan *plan, struct sender *sender,
                     struct error *err)
{
    const struct csv_layout *layout = input->layout;
    struct rows rows;
    bool ok = rows_open(&rows, &input->source, layout->dialect, err) &&
              send_rows(input, plan, &rows, sender, err);
    rows_close(&rows);
    return ok;
}

static void release(struct input *input)
{
    struct csv_layout *layout = input->layout;
    free(layout->columns);
    map_free(&layout->names, NULL);
}

const struct format format_csv = {"csv", survey, settle, send_all, release};
