#include "cli/load/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/utf8.h"
#include "formats/simd.h"

enum {
    READ_BYTES = 256 << 10,
    UTF8_BYTES_MAX = 4,
    WESTERN_RUN_MAX = 3, /* letters outside ASCII in a row; other scripts have whole words */
};

#define ENCODING_HINT                                                                              \
    "Name the file's encoding, such as --encoding windows-1252, windows-1251, shift_jis or gbk."

/* ---- Reading ---- */

static bool read_bytes(gzFile file, struct buffer *out, size_t size, size_t *got, struct error *err)
{
    int count = gzread(file, buffer_reserve(out, size), (unsigned)size);
    int status = Z_OK;
    gzerror(file, &status);
    if (status == Z_ERRNO)
        return error_errno(err, errno, "cannot read");
    if (count < 0 || status != Z_OK) {
        error_format(err, ERROR_CORRUPT, "the gzip data is %s",
                     status == Z_BUF_ERROR ? "cut short" : "damaged");
        return error_hint(err, "Copy or compress the file again.");
    }
    *got = (size_t)count;
    out->size += *got;
    return true;
}

static void drop_start(struct buffer *buffer, size_t size)
{
    if (size)
        memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer->size -= size;
}

/* The next CR or LF, or else the text's size. */
static size_t find_line_end(struct bytes text, size_t at)
{
    for (; at < text.size; at += SIMD_BYTES) {
        simd_bytes bytes = simd_load(text.data + at);
        size_t plain = simd_first((bytes == '\n') | (bytes == '\r'));
        if (plain < SIMD_BYTES)
            return at + plain < text.size ? at + plain : text.size;
    }
    return text.size;
}

static int64_t count_lines(struct bytes text)
{
    int64_t count = 0;
    for (size_t at = find_line_end(text, 0); at < text.size; at = find_line_end(text, at + 1))
        count += text.data[at] == '\n' || text.data[at + 1] != '\n';
    return count;
}

static bool convert_coded(struct reader *reader, struct error *err)
{
    char *from = (char *)reader->coded.data;
    size_t from_left = reader->coded.size;
    size_t room = (from_left + 1) * UTF8_BYTES_MAX;
    char *to = (char *)buffer_reserve(&reader->text, room);
    bool ok = iconv(reader->converter, &from, &from_left, &to, &room) != (size_t)-1 ||
              (errno == EINVAL && !reader->ended);
    if (ok && reader->ended) /* Some encodings hold a letter back in case an accent follows. */
        iconv(reader->converter, NULL, NULL, &to, &room);
    reader->text.size = (size_t)((uint8_t *)to - reader->text.data);
    drop_start(&reader->coded, reader->coded.size - from_left);
    if (ok)
        return true;
    buffer_string(&reader->text);
    error_format(err, ERROR_INVALID, "line %" PRId64 " is not %s text",
                 reader->line + count_lines(reader_window(reader)), reader->source->encoding);
    return error_hint(err, ENCODING_HINT);
}

bool reader_more(struct reader *reader, struct error *err)
{
    drop_start(&reader->text, reader->at);
    reader->at = 0;
    if (reader->text.size >= RECORD_BYTES_MAX) {
        error_format(err, ERROR_LIMIT, "the record on line %" PRId64 " is longer than %d MiB",
                     reader->line, RECORD_BYTES_MAX >> 20);
        return error_hint(err, "Look for a quote that is never closed. If one JSON object holds "
                               "all the rows, name their array with --records.");
    }
    /* Doubling keeps the cost of scanning a long record again linear. */
    size_t size = reader->text.size > READ_BYTES ? reader->text.size : READ_BYTES;
    if ((int64_t)size > reader->bytes_left)
        size = (size_t)reader->bytes_left;
    size_t got = 0;
    TRY(read_bytes(reader->file, reader->converter ? &reader->coded : &reader->text, size, &got,
                   err));
    reader->bytes_left -= (int64_t)got;
    reader->ended = got == 0;
    TRY(!reader->converter || convert_coded(reader, err));
    buffer_string(&reader->text);
    return true;
}

static bool starts_with(struct bytes text, struct bytes start)
{
    return text.size >= start.size && memcmp(text.data, start.data, start.size) == 0;
}

static bool open_file(const char *path, gzFile *out, struct error *err)
{
    *out = gzopen(path, "rbe");
    return *out || error_errno(err, errno, "cannot open");
}

bool reader_open(struct reader *reader, const struct source *source, struct error *err)
{
    *reader = (struct reader){.source = source, .line = 1, .bytes_left = source->text_size};
    TRY(open_file(source->path, &reader->file, err));
    gzbuffer(reader->file, READ_BYTES / 4);
    if (source->encoding) {
        iconv_t converter = iconv_open("UTF-8", source->encoding);
        if ((intptr_t)converter == -1) {
            error_format(err, ERROR_INVALID, "there is no encoding \"%s\"", source->encoding);
            return error_hint(err, "`iconv --list` names them all.");
        }
        reader->converter = converter;
    }
    TRY(reader_more(reader, err));
    struct bytes mark = bytes_of("\xef\xbb\xbf");
    while (starts_with(reader_window(reader), mark))
        reader->at += mark.size;
    return true;
}

void reader_close(struct reader *reader)
{
    if (reader->file)
        gzclose(reader->file);
    if (reader->converter)
        iconv_close(reader->converter);
    buffer_free(&reader->coded);
    buffer_free(&reader->text);
}

bool reader_line(struct reader *reader, size_t offset, struct bytes *line, size_t *next,
                 struct error *err)
{
    for (;;) {
        struct bytes window = reader_window(reader);
        size_t end = find_line_end(window, offset);
        if (end + 1 < window.size || reader->ended) {
            bool is_pair = window.data[end] == '\r' && window.data[end + 1] == '\n';
            *line = bytes_make(offset < window.size ? window.data + offset : NULL, end - offset);
            *next = end + (end < window.size) + is_pair;
            return true;
        }
        TRY(reader_more(reader, err));
    }
}

void reader_skip(struct reader *reader, size_t size)
{
    reader->line += count_lines(bytes_make(reader->text.data + reader->at, size));
    reader->at += size;
}

int reader_percent(const struct reader *reader)
{
    int64_t size = reader->source->text_size;
    return size ? (int)((size - reader->bytes_left) * 100 / size) : 100;
}

/* ---- Opening ---- */

/* Replaces the source with a copy of what `from` holds, gunzipped. Takes `from`. */
static bool copy_to_disk(struct source *source, gzFile from, struct plan *plan, struct error *err)
{
    const char *folder = getenv("TMPDIR");
    char *name = arena_printf(&plan->arena, "%s/tarn-load-XXXXXX", folder ? folder : "/tmp");
    struct buffer block = {0};
    source->copy = mkostemp(name, O_CLOEXEC);
    bool is_written = source->copy >= 0 && unlink(name) == 0;
    bool ok = true;
    for (size_t got = 1; ok && is_written && got > 0; block.size = 0) {
        ok = read_bytes(from, &block, READ_BYTES, &got, err);
        for (size_t at = 0; is_written && at < block.size;) {
            ssize_t written = write(source->copy, block.data + at, block.size - at);
            is_written = written > 0;
            at += (size_t)written;
        }
    }
    if (!is_written) {
        error_format_errno(err, errno, "cannot keep a copy in %s", name);
        ok = error_hint(err, "Set TMPDIR to a folder with room for all of it.");
    }
    source->path = arena_printf(&plan->arena, "/proc/self/fd/%d", source->copy);
    buffer_free(&block);
    gzclose(from);
    return ok;
}

#define MAGIC(text)                                                                                \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

static bool check_magic(struct bytes start, struct error *err)
{
    static const struct {
        struct bytes magic;
        const char *what;
    } others[] = {
        {MAGIC("PK\3\4"), "a zip archive or a workbook"},
        {MAGIC("\xd0\xcf\x11\xe0"), "an Excel workbook"},
        {MAGIC("\x28\xb5\x2f\xfd"), "compressed with zstd"},
        {MAGIC("\xfd\x37zXZ"), "compressed with xz"},
        {MAGIC("BZh91AY"), "compressed with bzip2"},
        {MAGIC("Obj\1"), "an Avro file"},
        {MAGIC("ARROW1\0"), "an Arrow file"},
        {MAGIC("SQLite format 3\0"), "a SQLite database"},
        {MAGIC("%PDF-"), "a PDF document"},
        {MAGIC("<?xml"), "XML"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(others); i++) {
        if (starts_with(start, others[i].magic)) {
            error_format(err, ERROR_UNSUPPORTED, "it is %s", others[i].what);
            return error_hint(err, "Unpack it, or save it as CSV, JSON or Parquet. "
                                   "\"-\" reads from a pipe.");
        }
    }
    return true;
}

static const char *wide_encoding(struct bytes start)
{
    static const struct {
        struct bytes magic;
        const char *name;
    } marks[] = {
        {MAGIC("\xff\xfe\0\0"), "UTF-32LE"},
        {MAGIC("\0\0\xfe\xff"), "UTF-32BE"},
        {MAGIC("\xff\xfe"), "UTF-16LE"},
        {MAGIC("\xfe\xff"), "UTF-16BE"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(marks); i++)
        if (starts_with(start, marks[i].magic))
            return marks[i].name;
    const uint8_t *at = start.data;
    if (start.size < 4 || !at[0] != !at[2] || !at[1] != !at[3] || !at[0] == !at[1])
        return NULL;
    return at[0] ? "UTF-16LE" : "UTF-16BE";
}

/* What a file's bytes outside ASCII are like. */
struct census {
    int64_t sequences; /* of valid UTF-8 */
    int64_t strays;
    int64_t first_stray; /* its offset */
    int64_t run;
    int64_t run_max;
};

/* Returns how many bytes it has counted, which is all of them if `is_last`. */
static size_t take_census(struct census *census, struct bytes text, int64_t offset, bool is_last)
{
    size_t end = is_last ? text.size : text.size - UTF8_BYTES_MAX;
    size_t at = 0;
    while (at < end) {
        if (text.data[at] < 0x80) {
            census->run = 0;
            for (at++;
                 at + SIMD_BYTES <= end && simd_first(simd_load(text.data + at) < 0) == SIMD_BYTES;)
                at += SIMD_BYTES;
            continue;
        }
        size_t size = utf8_sequence_size(text.data + at, text.size - at);
        census->sequences += size > 0;
        if (size == 0 && census->strays++ == 0)
            census->first_stray = offset + (int64_t)at;
        size += size == 0;
        at += size;
        census->run += (int64_t)size;
        census->run_max = census->run > census->run_max ? census->run : census->run_max;
    }
    return at;
}

static bool find_line(const struct source *source, int64_t offset, int64_t *line, struct error *err)
{
    struct source start = *source;
    start.text_size = offset;
    struct reader reader;
    struct bytes text = bytes_of("");
    bool ok = reader_open(&reader, &start, err);
    for (size_t next = 0; ok && text.data;) {
        reader_skip(&reader, next);
        ok = reader_line(&reader, 0, &text, &next, err);
    }
    *line = reader.line;
    reader_close(&reader);
    return ok;
}

static bool judge_encoding(struct source *source, const struct census *census, struct plan *plan,
                           struct error *err)
{
    int64_t line = 0;
    if (source->encoding || census->strays == 0)
        return true;
    TRY(find_line(source, census->first_stray, &line, err));
    if (census->sequences >= census->strays) {
        source->damaged_line = line;
        return true;
    }
    if (census->run_max > WESTERN_RUN_MAX || census->sequences > 0) {
        error_format(err, ERROR_INVALID,
                     "line %" PRId64 " is not UTF-8, and the file does not show its encoding",
                     line);
        return error_hint(err, ENCODING_HINT);
    }
    source->encoding = "windows-1252";
    plan_note(plan,
              "line %" PRId64 " is not UTF-8, so the file was read as windows-1252; "
              "--encoding names another",
              line);
    return true;
}

static bool survey_text(struct source *source, gzFile file, struct buffer *block, struct plan *plan,
                        struct error *err)
{
    struct census census = {0};
    TRY(check_magic(buffer_bytes(block), err));
    source->encoding = wide_encoding(buffer_bytes(block));
    if (!source->encoding)
        source->encoding = plan->options.encoding;
    while (block->size > 0) {
        size_t got = 0;
        TRY(read_bytes(file, block, READ_BYTES, &got, err));
        size_t used = take_census(&census, buffer_bytes(block), source->text_size, got == 0);
        source->text_size += (int64_t)used;
        drop_start(block, used);
    }
    return judge_encoding(source, &census, plan, err);
}

static bool survey_file(struct source *source, struct plan *plan, struct error *err)
{
    gzFile file = NULL;
    struct buffer block = {0};
    size_t got = 0;
    TRY(open_file(source->path, &file, err));
    gzbuffer(file, READ_BYTES / 4);
    bool ok = read_bytes(file, &block, READ_BYTES, &got, err);
    /* A CSV header may start with these letters too, but has no control byte after them. */
    source->is_parquet = starts_with(buffer_bytes(&block), bytes_of("PAR1")) && got > 4 &&
                         block.data[4] < ' ' &&
                         !strchr("\t\r\n", block.data[4] ? block.data[4] : 1);
    if (ok && !source->is_parquet)
        ok = survey_text(source, file, &block, plan, err);
    buffer_free(&block);
    if (ok && source->is_parquet && !gzdirect(file) && source->copy < 0) {
        gzrewind(file);
        return copy_to_disk(source, file, plan, err);
    }
    gzclose(file);
    return ok;
}

bool source_open(struct source *source, const char *path, struct plan *plan, struct error *err)
{
    bool is_standard = strcmp(path, "-") == 0;
    struct stat status = {0};
    *source =
        (struct source){.name = is_standard ? "standard input" : path, .path = path, .copy = -1};
    plan->file = source->name;
    if (!is_standard && stat(path, &status) != 0)
        return error_errno(err, errno, "cannot open");
    if (S_ISDIR(status.st_mode)) {
        error_format(err, ERROR_INVALID, "it is a folder");
        return error_hint(err, "Name the files in it, as in FOLDER/*.csv.");
    }
    if (!S_ISREG(status.st_mode)) {
        gzFile pipe = is_standard ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rbe");
        if (!pipe)
            return error_errno(err, errno, "cannot open");
        TRY(copy_to_disk(source, pipe, plan, err));
    }
    return survey_file(source, plan, err);
}

void source_close(struct source *source)
{
    if (source->copy >= 0)
        close(source->copy);
}
