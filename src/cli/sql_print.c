#include "cli/sql_print.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "cli/display.h"
#include "cli/remote.h"

struct bytes sql_cell_text(struct sql_printer *printer, struct bytes cell)
{
    if (bytes_equal(cell, bytes_of("null")))
        return (struct bytes){0};
    if (cell.size < 2 || cell.data[0] != '"')
        return cell;
    if (!memchr(cell.data, '\\', cell.size))
        return bytes_make(cell.data + 1, cell.size - 2);
    json_t *string =
        json_loadb((const char *)cell.data, cell.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    printer->text.size = 0;
    buffer_append(&printer->text, json_string_value(string), json_string_length(string));
    json_decref(string);
    return buffer_bytes(&printer->text);
}

const char *sql_column_text(const struct sql_printer *printer, size_t column, const char *member)
{
    return answer_text(json_array_get(printer->columns, column), member);
}

void sql_print_plan(const char *plan, struct buffer *out)
{
    while (*plan) {
        size_t size = strcspn(plan, "\n");
        display_escape(bytes_make(plan, size), out);
        buffer_byte(out, '\n');
        plan += size + (plan[size] == '\n');
    }
}

/* ---- JSON: an object a line. The state is what goes before each column's value. ---- */

static void json_begin(struct sql_printer *printer)
{
    struct buffer *keys = printer->state = mem_zalloc(printer->column_count, sizeof *keys);
    /* A repeated name gets a number, since readers keep only one value for each key. */
    struct map owners = {0};
    for (size_t i = printer->column_count; i-- > 0;)
        map_put(&owners, bytes_of(sql_column_text(printer, i, "name")), &keys[i]);
    struct buffer name = {0};
    for (size_t i = 0; i < printer->column_count; i++) {
        const struct buffer *owner = NULL;
        size_t number = 0;
        do {
            name.size = 0;
            buffer_printf(&name, number ? "%s_%zu" : "%s", sql_column_text(printer, i, "name"),
                          number);
            owner = map_get(&owners, buffer_bytes(&name));
            number++;
        } while (owner && owner != &keys[i]);
        map_put(&owners, buffer_bytes(&name), &keys[i]);
        buffer_byte(&keys[i], i ? ',' : '{');
        buffer_json_string(&keys[i], buffer_bytes(&name));
        buffer_byte(&keys[i], ':');
    }
    buffer_free(&name);
    map_free(&owners, NULL);
}

static void json_row(struct sql_printer *printer, const struct bytes *cells)
{
    const struct buffer *keys = printer->state;
    for (size_t i = 0; i < printer->column_count; i++) {
        buffer_append(&printer->out, keys[i].data, keys[i].size);
        buffer_append(&printer->out, cells[i].data, cells[i].size);
    }
    buffer_text(&printer->out, "}\n");
}

static void json_end(struct sql_printer *printer)
{
    struct buffer *keys = printer->state;
    for (size_t i = 0; i < printer->column_count; i++)
        buffer_free(&keys[i]);
    free(keys);
    if (!printer->plan)
        return;
    buffer_text(&printer->out, "{\"plan\":");
    buffer_json_string(&printer->out, bytes_of(printer->plan));
    buffer_text(&printer->out, "}\n");
}

const struct sql_format sql_format_json = {json_begin, json_row, json_end};

/* ---- CSV, as in RFC 4180. The state counts the cells that were marked as text. ---- */

static bool has_any(struct bytes text, const char *bytes)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] && strchr(bytes, text.data[i]))
            return true;
    return false;
}

static bool is_formula(struct bytes text)
{
    if (text.size == 0 || !has_any(bytes_make(text.data, 1), "=+-@\t\r"))
        return false;
    /* A sign before digits or "Infinity" is a number, a time or a phone number, and runs nothing.
     */
    size_t at = 1;
    while (at < text.size && has_any(bytes_make(text.data + at, 1), "0123456789.: "))
        at++;
    bool is_signed = text.data[0] == '+' || text.data[0] == '-';
    return !is_signed || (at < text.size && !bytes_equal(text, bytes_of("-Infinity")));
}

/* Null is nothing, and an empty string a pair of quotes. */
static void csv_field(struct sql_printer *printer, size_t column, struct bytes text, bool is_string)
{
    struct buffer *out = &printer->out;
    bool is_quoted = text.data && (text.size == 0 || has_any(text, ",\"\r\n"));
    buffer_text(out, is_quoted ? "\"" : "");
    if (is_string && !printer->verbatim && is_formula(text)) {
        buffer_byte(out, '\'');
        ++*(int64_t *)printer->state;
    }
    for (size_t i = 0; text.data && i < text.size; i++) {
        if (text.data[i] == '"')
            buffer_byte(out, '"');
        buffer_byte(out, text.data[i]);
    }
    buffer_text(out, is_quoted ? "\"" : "");
    buffer_text(out, column + 1 < printer->column_count ? "," : "\r\n");
}

static void csv_begin(struct sql_printer *printer)
{
    printer->state = mem_zalloc(1, sizeof(int64_t));
    for (size_t i = 0; i < printer->column_count; i++)
        csv_field(printer, i, bytes_of(sql_column_text(printer, i, "name")), true);
}

static void csv_row(struct sql_printer *printer, const struct bytes *cells)
{
    for (size_t i = 0; i < printer->column_count; i++)
        csv_field(printer, i, sql_cell_text(printer, cells[i]), cells[i].data[0] == '"');
}

static void csv_end(struct sql_printer *printer)
{
    struct arena arena = {0};
    struct buffer note = {0};
    int64_t marked = *(int64_t *)printer->state;
    if (marked > 0)
        buffer_printf(&note,
                      "note: %s got a leading ' so that no spreadsheet runs a formula; --verbatim "
                      "turns that off\n",
                      display_amount(&arena, marked, "cell"));
    sql_print_plan(printer->plan ? printer->plan : "", &note);
    fputs(buffer_string(&note), stderr);
    buffer_free(&note);
    arena_free(&arena);
    free(printer->state);
}

const struct sql_format sql_format_csv = {csv_begin, csv_row, csv_end};
