#include "cli/display.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <utf8proc.h>

enum {
    GRID_GAP = 2,
    GRID_WIDTH_MAX = 48, /* one long cell pushes its own row out of line, not all of them */
    REPLACEMENT_CHARACTER = 0xfffd,
};

/* Takes one code point from text that is not empty. */
static int32_t take_point(struct bytes *text)
{
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t size = utf8proc_iterate(text->data, (utf8proc_ssize_t)text->size, &point);
    size_t taken = size > 0 ? (size_t)size : 1;
    *text = bytes_make(text->data + taken, text->size - taken);
    return size > 0 ? point : REPLACEMENT_CHARACTER;
}

static bool is_unsafe(int32_t point)
{
    bool is_control = point < ' ' || (point >= 0x7f && point < 0xa0);
    bool breaks_or_reorders =
        (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return is_control || breaks_or_reorders;
}

void display_escape(struct bytes text, struct buffer *out)
{
    for (;;) {
        size_t plain = 0;
        while (plain < text.size && text.data[plain] >= ' ' && text.data[plain] <= '~')
            plain++;
        buffer_append(out, text.data, plain);
        if (plain == text.size)
            return;
        text = bytes_make(text.data + plain, text.size - plain);
        int32_t point = take_point(&text);
        if (point == '\n')
            buffer_text(out, "\\n");
        else if (point == '\t')
            buffer_text(out, "\\t");
        else if (is_unsafe(point))
            buffer_printf(out, "\\u%04x", (unsigned)point);
        else
            out->size += (size_t)utf8proc_encode_char(point, buffer_reserve(out, 4));
    }
}

const char *display_count(struct arena *arena, int64_t count)
{
    if (count < 1000)
        return arena_printf(arena, "%" PRId64, count);
    return arena_printf(arena, "%s,%03d", display_count(arena, count / 1000), (int)(count % 1000));
}

const char *display_amount(struct arena *arena, int64_t count, const char *noun)
{
    return arena_printf(arena, "%s %s%s", display_count(arena, count), noun, count == 1 ? "" : "s");
}

const char *display_size(struct arena *arena, int64_t bytes)
{
    if (bytes < 1024)
        return arena_printf(arena, "%" PRId64 " B", bytes);
    const char *prefix = "KMGTPE";
    double amount = (double)bytes / 1024;
    while (amount >= 1023.95) { /* which would round to 1024.0 */
        amount /= 1024;
        prefix++;
    }
    return arena_printf(arena, "%.1f %ciB", amount, *prefix);
}

const char *display_duration(struct arena *arena, int64_t ms)
{
    double seconds = (double)ms / 1000;
    if (seconds < 1)
        return arena_printf(arena, "%" PRId64 " ms", ms);
    if (seconds < 120)
        return arena_printf(arena, "%.1f s", seconds);
    if (seconds < 7200)
        return arena_printf(arena, "%.0f min", seconds / 60);
    return arena_printf(arena, "%.1f h", seconds / 3600);
}

const char *display_time(struct arena *arena, int64_t unix_ms)
{
    time_t seconds = unix_ms / 1000;
    struct tm utc;
    char text[48] = "";
    if (gmtime_r(&seconds, &utc))
        strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &utc);
    return arena_printf(arena, "%s.%03d UTC", text, (int)(unix_ms % 1000));
}

void grid_row(struct grid *grid, ...)
{
    va_list cells;
    va_start(cells, grid);
    for (const char *column = grid->layout; *column; column++) {
        struct buffer cell = {0};
        display_escape(bytes_of(va_arg(cells, const char *)), &cell);
        *ARRAY_PUSH(grid->cells, grid->cell_count) = buffer_string(&cell);
    }
    va_end(cells);
}

int display_width(const char *text)
{
    int width = 0;
    for (struct bytes rest = bytes_of(text); rest.size > 0;)
        width += utf8proc_charwidth(take_point(&rest));
    return width;
}

size_t display_fit(const char *text, int width)
{
    size_t size = 0;
    for (struct bytes rest = bytes_of(text); rest.size > 0;) {
        width -= utf8proc_charwidth(take_point(&rest));
        if (width < 0)
            break;
        size = (size_t)((const char *)rest.data - text);
    }
    return size;
}

static void print_row(const struct grid *grid, char *const *cells, const int *widths)
{
    struct buffer line = {0};
    buffer_text(&line, grid->indent ? grid->indent : "");
    for (size_t i = 0; grid->layout[i]; i++) {
        int width = display_width(cells[i]);
        int padding = width < widths[i] ? widths[i] - width : 0;
        int before = grid->layout[i] == 'r' ? padding : 0;
        buffer_printf(&line, "%*s%s%*s", before, "", cells[i], padding - before + GRID_GAP, "");
    }
    while (line.size > 0 && line.data[line.size - 1] == ' ')
        line.size--;
    puts(buffer_string(&line));
    buffer_free(&line);
}

void grid_print(struct grid *grid)
{
    size_t column_count = strlen(grid->layout);
    int widths[GRID_COLUMNS_MAX] = {0};
    assert(column_count > 0 && column_count <= GRID_COLUMNS_MAX);
    for (size_t i = 0; i < grid->cell_count; i++) {
        int width = display_width(grid->cells[i]);
        if (width > widths[i % column_count] && width <= GRID_WIDTH_MAX)
            widths[i % column_count] = width;
    }
    for (size_t i = 0; i < grid->cell_count; i += column_count)
        print_row(grid, &grid->cells[i], widths);
    for (size_t i = 0; i < grid->cell_count; i++)
        free(grid->cells[i]);
    free(grid->cells);
    grid->cells = NULL;
    grid->cell_count = 0;
}

void display_lines(const char *text, const char *indent)
{
    struct buffer line = {0};
    while (*text) {
        size_t size = strcspn(text, "\n");
        line.size = 0;
        display_escape(bytes_make(text, size - (size > 0 && text[size - 1] == '\r')), &line);
        printf("%s%s\n", indent, buffer_string(&line));
        text += size + (text[size] == '\n');
    }
    buffer_free(&line);
}
