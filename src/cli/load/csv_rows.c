#include "cli/load/csv_rows.h"

#include <inttypes.h>

#include "cli/load/spelling.h"

enum { PARSER_BLOCK_BYTES = 1 << 20 };

bool rows_open(struct rows *rows, const struct source *source, struct dialect dialect,
               struct error *err)
{
    *rows = (struct rows){.dialect = dialect};
    csv_init(&rows->parser, 0);
    csv_set_blk_size(&rows->parser, PARSER_BLOCK_BYTES);
    /* libcsv would take a line feed for the separator, and UTF-8 has no 0xff. */
    csv_set_delim(&rows->parser, dialect.separator == CHARACTER_NONE ? 0xff : dialect.separator);
    csv_set_quote(&rows->parser, dialect.quote);
    rows->cells = (struct bytes *)buffer_reserve(&rows->slots, sizeof *rows->cells * ROW_CELLS_MAX);
    TRY(reader_open(&rows->reader, source, err));
    for (struct bytes line = bytes_of(""); line.data && rows->reader.line < dialect.first_line;) {
        size_t next = 0;
        TRY(reader_line(&rows->reader, 0, &line, &next, err));
        reader_skip(&rows->reader, next);
    }
    return true;
}

void rows_close(struct rows *rows)
{
    reader_close(&rows->reader);
    csv_free(&rows->parser);
    buffer_free(&rows->unquoted);
    buffer_free(&rows->slots);
}

/* Counts past the limit, for rows_next to see. */
static void add_cell(struct rows *rows, struct bytes cell)
{
    if (rows->cell_count < ROW_CELLS_MAX)
        rows->cells[rows->cell_count] = cell;
    rows->cell_count++;
}

static bool is_padding(uint8_t byte)
{
    return byte == ' ' || byte == '\t';
}

/* Most lines have no quote, and need neither a parser nor a copy. Padding goes, as in libcsv. */
static void split_plain(struct rows *rows, struct bytes line)
{
    const uint8_t *end = line.data + line.size;
    for (const uint8_t *start = line.data; start <= end;) {
        const uint8_t *stop = memchr(start, rows->dialect.separator, (size_t)(end - start));
        stop = stop ? stop : end;
        const uint8_t *next = stop + 1;
        while (start < stop && is_padding(*start))
            start++;
        while (start < stop && is_padding(stop[-1]))
            stop--;
        add_cell(rows, bytes_make(start, (size_t)(stop - start)));
        start = next;
    }
}

static void on_cell(void *text, size_t size, void *context)
{
    struct rows *rows = context;
    buffer_append(&rows->unquoted, text, size);
    add_cell(rows, bytes_make(NULL, size));
}

static void on_row(int terminator, void *context)
{
    (void)terminator;
    ((struct rows *)context)->is_complete = true;
}

static void restart_parser(struct rows *rows, unsigned char options)
{
    csv_fini(&rows->parser, NULL, NULL, NULL);
    csv_set_opts(&rows->parser, options);
    rows->unquoted.size = rows->cell_count = 0;
    rows->is_complete = false;
}

static bool feed_line(struct rows *rows, struct bytes line)
{
    return csv_parse(&rows->parser, line.data, line.size, on_cell, on_row, rows) == line.size &&
           csv_parse(&rows->parser, "\n", 1, on_cell, on_row, rows) == 1;
}

/* A row may span lines only if its quotes follow RFC 4180. Otherwise one stray quote would swallow
 * the rows after it. Returns the offset after the row in `*next`, and its lines in `*count`. */
static bool split_quoted(struct rows *rows, struct bytes line, size_t *next, int64_t *count,
                         struct error *err)
{
    restart_parser(rows, CSV_STRICT);
    for (; line.data && feed_line(rows, line) && !rows->is_complete; ++*count)
        TRY(reader_line(&rows->reader, *next, &line, next, err));
    if (!rows->is_complete) {
        restart_parser(rows, 0);
        *count = 1;
        TRY(reader_line(&rows->reader, 0, &line, next, err));
        if (!feed_line(rows, line) || !rows->is_complete) {
            error_format(err, ERROR_INVALID, "line %" PRId64 " has a quote that is never closed",
                         rows->line);
            return error_hint(err, "Close it, and double the quotes inside a cell; or give "
                                   "--quote none if quotes are plain text in this file.");
        }
    }
    const uint8_t *text = (const uint8_t *)buffer_string(&rows->unquoted);
    for (size_t i = 0; i < rows->cell_count && i < ROW_CELLS_MAX; text += rows->cells[i++].size)
        rows->cells[i].data = text;
    return true;
}

bool rows_next(struct rows *rows, struct error *err)
{
    do {
        struct bytes line;
        size_t next = 0;
        int64_t line_count = 1;
        rows->cell_count = 0;
        TRY(reader_line(&rows->reader, 0, &line, &next, err));
        /* DOS programs end a file with Ctrl-Z. */
        bool is_over = !line.data || bytes_equal(line, bytes_of("\x1a"));
        rows->line = is_over ? 0 : rows->reader.line;
        if (is_over)
            return true;
        if (memchr(line.data, rows->dialect.quote, line.size))
            TRY(split_quoted(rows, line, &next, &line_count, err));
        else if (!text_is(line, "```") && !text_is(line, "```csv")) /* copied with its fence */
            split_plain(rows, line);
        rows->reader.at += next;
        rows->reader.line += line_count;
        if (rows->cell_count > ROW_CELLS_MAX)
            return error_set(err, ERROR_LIMIT, "line %" PRId64 " has more than %d cells",
                             rows->line, ROW_CELLS_MAX);
        rows->is_divided = rows->cell_count > 1;
        while (rows->cell_count > 0 && text_trim(rows->cells[rows->cell_count - 1]).size == 0)
            rows->cell_count--;
    } while (rows->cell_count == 0);
    return true;
}
