#include <inttypes.h>

#include "cli/load/column.h"
#include "cli/load/csv_rows.h"
#include "cli/load/spelling.h"

enum {
    SAMPLE_ROWS = 200,
    TITLE_ROWS_MAX = 50,
    SAMPLE_CELLS = 64, /* the bits of a mask */
};

struct sampled_row {
    int64_t line;
    bool follows_gap;
    bool is_divided;
    size_t width;
    size_t filled_count;
    uint64_t words;  /* a bit for each cell with text that is not a value */
    uint64_t values; /* the same for numbers, dates and booleans */
    uint64_t years;
    const char *start;
};

struct sample {
    struct sampled_row rows[SAMPLE_ROWS];
    size_t count;
    size_t usual_width; /* above 1 if any row's is */
    size_t usual_count; /* of rows that wide */
};

static bool is_year(struct bytes text)
{
    return text.size == 4 && (memcmp(text.data, "19", 2) == 0 || memcmp(text.data, "20", 2) == 0);
}

static void sample_row(const struct rows *rows, struct plan *plan, struct sampled_row *row)
{
    row->line = rows->line;
    row->is_divided = rows->is_divided;
    row->width = rows->cell_count;
    for (size_t i = 0; i < rows->cell_count; i++) {
        struct bytes cell = rows->cells[i];
        uint64_t bit = i < SAMPLE_CELLS && cell.size > 0 ? UINT64_C(1) << i : 0;
        if (cell.size > 0 && row->filled_count++ == 0 && plan)
            row->start = plan_excerpt(plan, cell);
        if (bit && plan)
            *(text_is_value(cell) ? &row->values : &row->words) |= bit;
        row->years |= is_year(cell) ? bit & row->values : 0;
    }
}

static void find_usual_width(struct sample *sample)
{
    for (size_t i = 0; i < sample->count; i++) {
        size_t width = sample->rows[i].width;
        size_t count = 0;
        for (size_t j = 0; width > 1 && j < sample->count; j++)
            count += sample->rows[j].width == width;
        if (count > sample->usual_count ||
            (count == sample->usual_count && width > sample->usual_width)) {
            sample->usual_count = count;
            sample->usual_width = width;
        }
    }
}

/* Without `plan`, only measures the rows. A fault just ends the sample: under the wrong separator
 * it means nothing, and under the right one the survey meets it again. */
static void take_sample(const struct source *source, struct dialect dialect, struct plan *plan,
                        struct sample *sample)
{
    struct rows rows;
    struct error err;
    *sample = (struct sample){0};
    bool ok = rows_open(&rows, source, dialect, &err);
    while (ok && sample->count < SAMPLE_ROWS) {
        int64_t expected = rows.reader.line;
        ok = rows_next(&rows, &err) && rows.line;
        if (ok) {
            sample->rows[sample->count].follows_gap = rows.line > expected;
            sample_row(&rows, plan, &sample->rows[sample->count++]);
        }
    }
    rows_close(&rows);
    find_usual_width(sample);
}

/* The most divided rows that follow one another, which leaves out commas in a title. */
static size_t count_divided(const struct sample *sample)
{
    size_t most = 0;
    for (size_t i = 0, run = 0; i < sample->count; i++) {
        run = sample->rows[i].is_divided ? run + 1 : 0;
        most = run > most ? run : most;
    }
    return most;
}

/* Commas come last, and so lose a tie, as they are also common inside cells. */
static uint8_t detect_separator(const struct source *source, struct dialect dialect)
{
    struct sample sample;
    uint8_t best = ',';
    size_t best_score = 0;
    for (const char *separator = "\t;|,"; *separator; separator++) {
        dialect.separator = (uint8_t)*separator;
        take_sample(source, dialect, NULL, &sample);
        size_t divided = count_divided(&sample);
        bool is_rare = divided * 3 <= sample.count && !sample.rows[0].is_divided && divided < 3;
        size_t score = is_rare ? 0 : divided * SAMPLE_ROWS + sample.usual_count;
        if (score > best_score) {
            best = dialect.separator;
            best_score = score;
        }
    }
    return best_score ? best : CHARACTER_NONE;
}

/* Takes Excel's "sep=;" line, and sees whether the first line has single quotes around its cells.
 */
static bool read_first_line(const struct source *source, struct dialect *dialect, int *separator,
                            struct error *err)
{
    struct reader reader;
    struct bytes line = {0};
    size_t next = 0;
    bool ok = reader_open(&reader, source, err) && reader_line(&reader, 0, &line, &next, err);
    if (line.size > 2 && line.data[0] == '"' && line.data[line.size - 1] == '"')
        line = bytes_make(line.data + 1, line.size - 2);
    else if (line.size > 2 && line.data[0] == '\'' && line.data[line.size - 1] == '\'')
        dialect->quote = '\'';
    if (line.size > 4 && text_is(bytes_make(line.data, 4), "sep=") && line.data[4] < 0x80) {
        *separator = *separator == CHARACTER_UNKNOWN ? line.data[4] : *separator;
        dialect->first_line = 2;
    }
    reader_close(&reader);
    return ok;
}

static bool is_title(const struct sampled_row *row, const struct sampled_row *header)
{
    bool is_sparse = row->filled_count * 2 <= header->filled_count;
    bool is_unnamed_index = row->filled_count + 1 == row->width && row->width == header->width;
    return row->filled_count < header->filled_count && !is_unnamed_index &&
           (row->width == 1 || is_sparse || header->follows_gap);
}

/* The last row of names that has nothing but lesser rows above it. */
static size_t find_header(const struct sample *sample)
{
    size_t found = 0;
    for (size_t i = 1; i < sample->count && i <= TITLE_ROWS_MAX; i++) {
        const struct sampled_row *row = &sample->rows[i];
        bool fits = row->values == row->years && row->words != 0 &&
                    sample->rows[found].filled_count < sample->usual_width;
        for (size_t above = 0; fits && above < i; above++)
            fits = is_title(&sample->rows[above], row);
        found = fits ? i : found;
    }
    return found;
}

static enum header_use judge_header(const struct sample *sample, size_t index)
{
    const struct sampled_row *first = &sample->rows[index];
    uint64_t words_below = 0;
    uint64_t values_below = 0;
    uint64_t others_below = 0; /* values that are not years */
    for (size_t i = index + 1; i < sample->count; i++) {
        words_below |= sample->rows[i].words;
        values_below |= sample->rows[i].values;
        others_below |= sample->rows[i].values & ~sample->rows[i].years;
    }
    bool names_values = (first->words & values_below & ~words_below) != 0;
    if (first->values == 0 || (first->values == first->years && names_values))
        return HEADER_YES;
    if (first->values == first->years && first->years & others_below)
        return __builtin_popcountll(first->years) > 1 ? HEADER_YES : HEADER_UNKNOWN;
    return names_values ? HEADER_UNKNOWN : HEADER_NO;
}

static bool detect_header(const struct sample *sample, struct plan *plan, struct dialect *dialect,
                          struct error *err)
{
    const struct load_options *options = &plan->options;
    size_t index =
        options->skip_lines < 0 && options->header != HEADER_NO ? find_header(sample) : 0;
    const struct sampled_row *first = &sample->rows[index];
    enum header_use use = options->header;
    if (use == HEADER_UNKNOWN && first->width == 1 && sample->usual_count * 2 >= sample->count &&
        options->separator == CHARACTER_UNKNOWN) {
        error_format(err, ERROR_INVALID,
                     "line %" PRId64 " (\"%s\") has one cell, but most rows have %zu", first->line,
                     first->start, sample->usual_width);
        return error_hint(err, "Give --separator none if the file has one column, or --skip N to "
                               "leave out a title.");
    }
    use = use == HEADER_UNKNOWN ? judge_header(sample, index) : use;
    if (use == HEADER_UNKNOWN) {
        error_format(err, ERROR_INVALID,
                     "line %" PRId64 " (\"%s\"...) is ambiguous: it may be the header or a row",
                     first->line, first->start);
        return error_hint(err, "Give --header yes or --header no, or --skip N to leave out the "
                               "lines above the header.");
    }
    if (index > 0)
        plan_note(plan,
                  "line %" PRId64 " is the header, and what is above it (\"%s\") was left out; "
                  "--skip decides",
                  first->line, sample->rows[0].start);
    dialect->first_line = first->line;
    dialect->has_header = use == HEADER_YES;
    return true;
}

bool dialect_detect(const struct source *source, struct plan *plan, struct dialect *out,
                    struct error *err)
{
    const struct load_options *options = &plan->options;
    int separator = options->separator;
    *out = (struct dialect){.quote = '"', .first_line = 1};
    TRY(read_first_line(source, out, &separator, err));
    if (options->quote != CHARACTER_UNKNOWN)
        out->quote = (uint8_t)options->quote;
    if (options->skip_lines >= out->first_line)
        out->first_line = options->skip_lines + 1;
    out->separator =
        separator == CHARACTER_UNKNOWN ? detect_separator(source, *out) : (uint8_t)separator;
    struct sample sample;
    take_sample(source, *out, plan, &sample);
    return sample.count == 0 || detect_header(&sample, plan, out, err);
}
