/* source.h: a file or a pipe, gzipped or not, as UTF-8 text that can be read again and again. */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "cli/load/plan.h"

/* The most text that one record may span, which bounds a reader's memory. */
enum { RECORD_BYTES_MAX = 128 << 20 };

struct source {
    const char *name;     /* for messages */
    const char *path;     /* of the file, or of its copy */
    int copy;             /* a pipe's contents in a file with no name, or -1 */
    int64_t text_size;    /* after gunzip. Text that is appended after the survey is left out. */
    const char *encoding; /* NULL for UTF-8 */
    int64_t damaged_line; /* in UTF-8, the first line with a stray byte, or 0 */
    bool is_parquet;
};

/* Checks the whole file and settles its encoding. "-" is standard input. Close it after a failure
 * too. */
bool source_open(struct source *source, const char *path, struct plan *plan, struct error *err);
void source_close(struct source *source);

/* A window on the text. BUFFER_SLACK_BYTES past its end may be read. */
struct reader {
    const struct source *source;
    gzFile file;
    iconv_t converter;   /* NULL for UTF-8 */
    struct buffer coded; /* read but not yet converted */
    struct buffer text;
    size_t at;          /* in `text`: what comes before has been used */
    int64_t line;       /* the one that `at` is in, from 1 */
    int64_t bytes_left; /* of the source's text_size */
    bool ended;         /* `text` holds all that is left */
};

/* Starts after any byte order mark. Close it after a failure too. */
bool reader_open(struct reader *reader, const struct source *source, struct error *err);
void reader_close(struct reader *reader);
/* Adds text to the window, or sets `ended`. Pointers into the window go stale.
 * ERROR_LIMIT if it already holds RECORD_BYTES_MAX. */
bool reader_more(struct reader *reader, struct error *err);
/* Finds the line that starts `offset` bytes into the window. `*line` lacks its CR, LF or CRLF, and
 * is null at the end of the text; `*next` is the offset after it. */
bool reader_line(struct reader *reader, size_t offset, struct bytes *line, size_t *next,
                 struct error *err);
/* Uses up `size` bytes, and counts their lines. */
void reader_skip(struct reader *reader, size_t size);
/* How far it has come, out of 100. */
int reader_percent(const struct reader *reader);

static inline struct bytes reader_window(const struct reader *reader)
{
    return bytes_make(reader->text.data + reader->at, reader->text.size - reader->at);
}
