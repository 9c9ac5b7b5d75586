#include "cli/load/json_records.h"

#include <ctype.h>
#include <inttypes.h>

#include "cli/load/format.h"
#include "formats/json_scan.h"

enum { DETECT_LINES = 10, TRY_BYTES = 64 << 10, END_OF_TEXT = -1 };

enum extent_end { EXTENT_CLOSED, EXTENT_BROKEN, EXTENT_OPEN };

struct extent {
    enum extent_end end;
    size_t size;
};

static bool is_line_end(uint8_t byte)
{
    return byte == '\n' || byte == '\r';
}

/* ---- Where a value ends ---- */

/* From just inside a string, its closing quote, a line's end or the end of the text. */
static size_t skip_string(struct bytes text, size_t at)
{
    while (at < text.size) {
        simd_bytes bytes = simd_load(text.data + at);
        size_t plain =
            simd_first((bytes == '"') | (bytes == '\\') | (bytes == '\n') | (bytes == '\r'));
        at += plain;
        if (plain == SIMD_BYTES || at >= text.size)
            continue;
        if (text.data[at] != '\\')
            return at;
        at += is_line_end(text.data[at + 1]) ? 1 : 2;
    }
    return text.size;
}

/* Measures the string, object or array that `text` starts with. It is broken if a line ends inside
 * a string, or starts with a brace where no value can come. */
static struct extent measure(struct bytes text)
{
    size_t depth = 0;
    uint8_t last = '[';
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = text.data[at];
        if (byte == '"') {
            at = skip_string(text, at + 1);
            if (at < text.size && text.data[at] != '"')
                return (struct extent){EXTENT_BROKEN, at};
        } else if (byte == '{' || byte == '[') {
            bool starts_line = byte == '{' && at > 0 && is_line_end(text.data[at - 1]);
            if (starts_line && last != '[' && last != ',' && last != ':')
                return (struct extent){EXTENT_BROKEN, at};
            depth++;
        } else if (byte == '}' || byte == ']') {
            depth--;
        }
        if (depth == 0 && at < text.size)
            return (struct extent){EXTENT_CLOSED, at + 1};
        last = byte > ' ' ? byte : last;
    }
    return (struct extent){EXTENT_OPEN, text.size};
}

static struct extent measure_bare(struct bytes text)
{
    size_t size = 1;
    while (size < text.size && !strchr(",]}\r\n", text.data[size]))
        size++;
    return (struct extent){size < text.size ? EXTENT_CLOSED : EXTENT_OPEN, size};
}

/* The value at the start of the window. */
static bool measure_next(struct reader *reader, struct extent *out, struct error *err)
{
    for (;;) {
        struct bytes window = reader_window(reader);
        bool is_enclosed = window.data[0] == '{' || window.data[0] == '[' || window.data[0] == '"';
        *out = is_enclosed ? measure(window) : measure_bare(window);
        if (out->end != EXTENT_OPEN || reader->ended)
            return true;
        TRY(reader_more(reader, err));
    }
}

/* ---- Between values ---- */

static bool skip_comment(struct records *records, struct error *err)
{
    struct bytes line;
    size_t next = 0;
    TRY(reader_line(&records->reader, 0, &line, &next, err));
    reader_skip(&records->reader, next);
    return true;
}

/* Moves past white space, commas, byte order marks, // comments and Markdown's fences, and gives
 * the next byte. */
static bool peek(struct records *records, int *out, struct error *err)
{
    struct reader *reader = &records->reader;
    for (;;) {
        struct bytes window = reader_window(reader);
        const uint8_t *at = window.data;
        if (window.size < 3 && !reader->ended) {
            TRY(reader_more(reader, err));
        } else if (window.size > 0 && (json_is_space(*at) || *at == ',' || *at == '\x1e')) {
            records->are_lines &= *at == '\n' || (at[0] == '\r' && at[1] == '\n');
            reader_skip(reader, 1);
        } else if (window.size >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0) {
            records->are_lines = false;
            reader->at += 3;
        } else if (window.size >= 3 && (memcmp(at, "//", 2) == 0 || memcmp(at, "```", 3) == 0)) {
            records->are_lines = false;
            TRY(skip_comment(records, err));
        } else {
            *out = window.size > 0 ? *at : END_OF_TEXT;
            return true;
        }
    }
}

static bool fail_broken(const struct records *records, const char *what, struct error *err)
{
    error_format(err, ERROR_INVALID, "line %" PRId64 ": %s", records->reader.line, what);
    return error_hint(err, "The file may be cut short. Correct it, or write one record on each "
                           "line, where a broken one harms no other.");
}

static bool measure_whole(struct records *records, struct extent *out, struct error *err)
{
    TRY(measure_next(&records->reader, out, err));
    return out->end == EXTENT_CLOSED || fail_broken(records, "a JSON value is never closed", err);
}

static void take(struct records *records, size_t size)
{
    records->text = bytes_make(reader_window(&records->reader).data, size);
    records->has_records = true;
}

static void enter(struct records *records, enum records_place place)
{
    records->reader.at++;
    records->place = place;
    records->are_lines = false;
}

/* ---- One step in each place ---- */

static bool step_in_array(struct records *records, int next, struct error *err)
{
    struct extent extent;
    if (next == END_OF_TEXT)
        return fail_broken(records, "the JSON array is never closed", err);
    if (next == ']') {
        enter(records, records->level > 0 ? PLACE_WRAPPER : PLACE_TOP);
        return true;
    }
    TRY(measure_whole(records, &extent, err));
    take(records, extent.size);
    return true;
}

/* Whether the name is the path's part for this level, and whether that part is its last. */
static bool is_on_path(const struct records *records, struct bytes name, bool *is_last)
{
    const char *part = records->path;
    for (size_t level = 1; level < records->level; level++)
        part = strchr(part, '.') + 1;
    size_t size = strcspn(part, ".");
    *is_last = part[size] == '\0' || bytes_equal(name, bytes_of(part));
    return bytes_equal(name, bytes_make(part, size)) || bytes_equal(name, bytes_of(part));
}

static bool step_in_wrapper(struct records *records, int next, struct error *err)
{
    struct reader *reader = &records->reader;
    struct extent extent;
    bool is_last = false;
    if (next == '}') {
        enter(records, --records->level > 0 ? PLACE_WRAPPER : PLACE_TOP);
        return true;
    }
    if (next != '"')
        return fail_broken(records, "expected a name in quotes, or a closing brace", err);
    TRY(measure_whole(records, &extent, err));
    bool is_wanted =
        is_on_path(records, bytes_make(reader_window(reader).data + 1, extent.size - 2), &is_last);
    reader_skip(reader, extent.size);
    TRY(peek(records, &next, err));
    if (next != ':')
        return fail_broken(records, "expected a colon after a name", err);
    reader->at++;
    TRY(peek(records, &next, err));
    if (is_wanted && next == (is_last ? '[' : '{')) {
        records->found_array |= is_last;
        records->level += !is_last;
        enter(records, is_last ? PLACE_ARRAY : PLACE_WRAPPER);
        return true;
    }
    TRY(measure_whole(records, &extent, err));
    reader_skip(reader, extent.size);
    return true;
}

/* Whether the rest of the line can be further records. */
static bool is_followed_well(struct bytes window, size_t at)
{
    while (at < window.size && strchr(" \t,", window.data[at]))
        at++;
    return at == window.size || is_line_end(window.data[at]) || window.data[at] == '{';
}

static bool take_line(struct records *records, size_t offset, struct error *err)
{
    struct bytes line;
    size_t next = 0;
    TRY(reader_line(&records->reader, offset, &line, &next, err));
    take(records, offset + line.size);
    records->are_lines &= offset == 0;
    return true;
}

/* An indented object goes whole, up to the next. Of any other only its first line is lost to the
 * fault, since the lines that it ran into are likely records. */
static bool take_broken(struct records *records, struct extent extent, struct error *err)
{
    struct reader reached = records->reader;
    reader_skip(&reached, extent.size);
    struct bytes window = reader_window(&records->reader);
    records->torn_line = reached.line - 1;
    if (!is_line_end(window.data[1]))
        return take_line(records, 0, err);
    records->are_lines = false;
    for (size_t size = 1;; size++) {
        for (; size + 1 >= window.size && !records->reader.ended;
             window = reader_window(&records->reader))
            TRY(reader_more(&records->reader, err));
        if (size >= window.size ||
            (is_line_end(window.data[size]) && window.data[size + 1] == '{')) {
            take(records, size < window.size ? size : window.size);
            return true;
        }
    }
}

static bool take_object(struct records *records, struct error *err)
{
    struct reader *reader = &records->reader;
    struct extent extent;
    if (reader->line <= records->torn_line)
        return take_line(records, 0, err);
    TRY(measure_next(reader, &extent, err));
    if (extent.end != EXTENT_CLOSED)
        return take_broken(records, extent, err);
    if (!is_followed_well(reader_window(reader), extent.size))
        return take_line(records, extent.size, err);
    take(records, extent.size);
    records->are_lines = false;
    return true;
}

/* Among lines, an array is one record, and so is a first line such as [1, 2]. */
static bool opens_array(const struct records *records)
{
    struct bytes window = reader_window(&records->reader);
    size_t size = strcspn((const char *)window.data, "{\r\n");
    bool is_row = window.data[size] != '{' && window.data[size - 1] == ']' &&
                  strspn((const char *)window.data, "[ ]") < size;
    return records->found_array || (!records->has_records && !is_row);
}

/* Looks only in the window, since a whole file may be one line of objects. */
static bool try_line(struct records *records, struct error *err)
{
    struct reader *reader = &records->reader;
    while (reader_window(reader).size < TRY_BYTES && !reader->ended)
        TRY(reader_more(reader, err));
    struct bytes line = reader_window(reader);
    const uint8_t *end = memchr(line.data, '\n', line.size);
    if (end)
        line.size = (size_t)(end - line.data) - (end[-1] == '\r');
    records->was_tried = (end || reader->ended) && records->try_line(records->context, line);
    if (records->was_tried)
        take(records, line.size);
    return true;
}

static bool step_at_top(struct records *records, int next, struct error *err)
{
    if (records->path && next == '{') {
        records->level = 1;
        enter(records, PLACE_WRAPPER);
        return true;
    }
    if (!records->path && next == '[' && opens_array(records)) {
        records->found_array = true;
        enter(records, PLACE_ARRAY);
        return true;
    }
    if (next != '{')
        return take_line(records, 0, err);
    if (records->try_line && records->are_lines)
        TRY(try_line(records, err));
    return records->was_tried || take_object(records, err);
}

bool records_open(struct records *records, const struct source *source, const char *path,
                  struct error *err)
{
    *records = (struct records){.path = path, .are_lines = true};
    return reader_open(&records->reader, source, err);
}

bool records_next(struct records *records, struct error *err)
{
    static bool (*const steps[])(struct records *, int,
                                 struct error *) = {[PLACE_TOP] = step_at_top,
                                                    [PLACE_WRAPPER] = step_in_wrapper,
                                                    [PLACE_ARRAY] = step_in_array};
    if (records->was_tried)
        records->reader.at += records->text.size;
    else
        reader_skip(&records->reader, records->text.size);
    records->text = bytes_make(NULL, 0);
    records->was_tried = false;
    while (!records->text.data) {
        int next = 0;
        TRY(peek(records, &next, err));
        if (next == END_OF_TEXT && records->place == PLACE_TOP)
            return true;
        TRY(steps[records->place](records, next, err));
    }
    return true;
}

/* ---- Detection ---- */

static size_t skip_space(struct bytes text, size_t at)
{
    while (at < text.size && (json_is_space(text.data[at]) || text.data[at] == '\x1e'))
        at++;
    return at;
}

/* JavaScript's way to write a member: not JSON, but still less CSV. */
static bool is_bare_name(struct bytes text, size_t at)
{
    while (at < text.size && (isalnum(text.data[at]) || text.data[at] == '_'))
        at++;
    return at < text.size && text.data[at] == ':';
}

bool json_is_likely(struct bytes start)
{
    size_t at = skip_space(start, 0);
    for (int line = 0; line < DETECT_LINES && at < start.size; line++) {
        size_t inside = skip_space(start, at + 1);
        uint8_t first = inside < start.size ? start.data[inside] : '"';
        if (start.data[at] == '{' && (strchr("\"'}", first) || is_bare_name(start, inside)))
            return true;
        if (start.data[at] == '[' &&
            (first == '{' || (line == 0 && strchr("[]\"-0123456789", first))))
            return true;
        while (at < start.size && !is_line_end(start.data[at]))
            at++;
        at = skip_space(start, at);
    }
    return false;
}
