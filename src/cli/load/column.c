#include "cli/load/column.h"

#include <float.h>
#include <inttypes.h>

#include "cli/load/spelling.h"
#include "formats/moment.h"
#include "formats/number.h"

enum value_kind {
    VALUE_TEXT = 1 << 0,
    VALUE_BOOLEAN = 1 << 1,
    VALUE_INTEGER = 1 << 2,
    VALUE_WEAK = 1 << 3, /* see numeral.is_weak */
    VALUE_WIDE = 1 << 4, /* an integer that a double would round */
    VALUE_HUGE = 1 << 5, /* an integer past 64 bits */
    VALUE_FRACTION = 1 << 6,
    VALUE_NOT_FINITE = 1 << 7,
    VALUE_DATE = 1 << 8,
    VALUE_LOCAL = 1 << 9,
    VALUE_ZONED = 1 << 10,
    VALUE_TIME = 1 << 11,
    VALUE_ISO = 1 << 12,     /* with a date's kind: the table would read it as it stands */
    VALUE_RESPELT = 1 << 13, /* with a date's or time's kind: it would not */
    VALUE_SPELLINGS = VALUE_ISO | VALUE_RESPELT,
    VALUE_INTEGERS = VALUE_INTEGER | VALUE_WIDE | VALUE_HUGE,
    VALUE_REALS = VALUE_INTEGER | VALUE_WEAK | VALUE_FRACTION | VALUE_NOT_FINITE,
};

/* With more words than this, a column is plainly text and not numbers with a few slips. */
enum { STRAY_TEXTS_MAX = 64 };

static const unsigned kind_of_moment[] = {
    [MOMENT_DATE] = VALUE_DATE, [MOMENT_LOCAL] = VALUE_LOCAL, [MOMENT_ZONED] = VALUE_ZONED};

static struct column *column_new(struct plan *plan, const char *name, const struct field *field)
{
    struct column *column = arena_alloc(&plan->arena, 1, sizeof *column);
    *column = (struct column){.plan = plan, .name = name, .field = field};
    column->is_forced_text = plan_keeps_text(plan, name);
    column->kinds = arena_alloc(&plan->arena, 1, sizeof *column->kinds);
    return column;
}

struct column *column_for_csv(struct plan *plan, const char *name)
{
    struct column *column =
        column_new(plan, name, field_find_child(&plan->table->root, bytes_of(name)));
    struct bytes folded = plan_fold(plan, bytes_of(name));
    unsigned *shared = map_get(&plan->kinds, folded);
    if (shared)
        column->kinds = shared;
    else
        map_put(&plan->kinds, folded, column->kinds);
    return column;
}

struct column *column_for_json(struct plan *plan, const char *path, const struct field *field)
{
    struct column *column = column_new(plan, path, field);
    column->dates_only = true;
    return column;
}

static enum reading reading_of_type(struct type type)
{
    static const enum reading readings[] = {
        [TYPE_BOOLEAN] = READ_BOOLEAN,  [TYPE_INT] = READ_NUMBER,    [TYPE_LONG] = READ_NUMBER,
        [TYPE_FLOAT] = READ_NUMBER,     [TYPE_DOUBLE] = READ_NUMBER, [TYPE_DECIMAL] = READ_NUMBER,
        [TYPE_DATE] = READ_DATE,        [TYPE_TIME] = READ_TIME,     [TYPE_TIMESTAMP] = READ_DATE,
        [TYPE_TIMESTAMPTZ] = READ_DATE, [TYPE_STRUCT] = READ_NESTED, [TYPE_LIST] = READ_NESTED,
        [TYPE_MAP] = READ_NESTED,
    };
    return readings[type.id];
}

bool column_is_dated(const struct column *column)
{
    return column->field && reading_of_type(column->field->type) == READ_DATE;
}

/* ---- Observing ---- */

static bool is_missing(struct bytes text)
{
    static const char *const words[] = {"null", "na", "n/a", "#n/a", "none", "\\N", "-"};
    for (size_t i = 0; text.size <= 4 && i < ARRAY_COUNT(words); i++)
        if (text_is(text, words[i]))
            return true;
    return false;
}

/* As JSON, or NULL. */
static const char *spell_not_finite(struct bytes text)
{
    if (text_is(text, "inf") || text_is(text, "infinity") || text_is(text, "+inf"))
        return "\"Infinity\"";
    if (text_is(text, "-inf") || text_is(text, "-infinity"))
        return "\"-Infinity\"";
    return text_is(text, "nan") ? "\"NaN\"" : NULL;
}

static void sight(struct column *column, struct sighting *sighting, struct bytes text, int64_t line)
{
    if (sighting->line == 0)
        *sighting = (struct sighting){line, plan_excerpt(column->plan, text)};
}

static unsigned kind_of_integer(const struct numeral *numeral)
{
    if (numeral->digit_count <= DBL_DIG)
        return VALUE_INTEGER;
    if (numeral->digit_count > DECIMAL_PRECISION_MAX)
        return VALUE_TEXT;
    struct buffer text = {0};
    struct number number;
    int64_t integer = 0;
    numeral_format(numeral, &text);
    bool is_long = number_parse(buffer_bytes(&text), &number) && number_to_long(&number, &integer);
    buffer_free(&text);
    return is_long ? VALUE_WIDE : VALUE_HUGE;
}

static unsigned observe_number(struct column *column, struct bytes text, int64_t line)
{
    struct numeral numeral;
    struct numeral other;
    char iso[ISO_BYTES_MAX];
    bool fits_point = numeral_parse(text, MARK_POINT, &numeral);
    if (!fits_point && !numeral_parse(text, MARK_COMMA, &numeral))
        return 0;
    /* In a new column, only while every value has been one. */
    bool may_be_serial =
        column->field ? column_is_dated(column) : column->serial_count == column->typed_count;
    if (may_be_serial && serial_parse(&numeral, iso)) {
        column->serial_count++;
        sight(column, &column->first_serial, text, line);
    }
    if (numeral.has_mark && fits_point && numeral_parse(text, MARK_COMMA, &other)) {
        sight(column, &column->marks.either, text, line);
        return VALUE_INTEGER; /* until its mark is settled */
    }
    if (numeral.has_mark)
        sight(column, &column->marks.only[fits_point ? MARK_POINT : MARK_COMMA], text, line);
    if (numeral.is_weak)
        return VALUE_WEAK;
    return numeral_is_integer(&numeral) ? kind_of_integer(&numeral) : VALUE_FRACTION;
}

static unsigned observe_date(struct column *column, struct bytes text, int64_t line)
{
    struct spelled_date date;
    struct spelled_date other;
    bool is_ymd = column->plan->options.date_order == ORDER_YMD;
    bool fits_first = date_parse(text, is_ymd ? ORDER_YMD : ORDER_DMY, &date);
    if (!fits_first && (is_ymd || !date_parse(text, ORDER_MDY, &date)))
        return 0;
    if (date.has_short_year)
        sight(column, &column->first_short_year, text, line);
    if (date.needs_order && !is_ymd && !(fits_first && column->orders.only[ORDER_DMY].line)) {
        if (!fits_first || !date_parse(text, ORDER_MDY, &other))
            sight(column, &column->orders.only[fits_first ? ORDER_DMY : ORDER_MDY], text, line);
        else if (strcmp(date.iso, other.iso) != 0)
            sight(column, &column->orders.either, text, line);
    }
    int64_t micros;
    return kind_of_moment[moment_parse(bytes_of(date.iso), &micros)] | VALUE_RESPELT;
}

static unsigned observe_value(struct column *column, struct bytes text, int64_t line)
{
    int64_t micros;
    char iso[ISO_BYTES_MAX];
    unsigned kind = kind_of_moment[moment_parse(text, &micros)];
    if (kind)
        return kind | VALUE_ISO;
    if ((!column->dates_only || column_is_dated(column)) &&
        (kind = observe_number(column, text, line)))
        return kind;
    if (!column->dates_only && (text_is(text, "true") || text_is(text, "false")))
        return VALUE_BOOLEAN;
    if ((kind = observe_date(column, text, line)))
        return kind;
    /* Without AM or PM, 1:05 may be a score or a duration. */
    if (time_parse(text, iso))
        return VALUE_TIME | (column->field || text.data[text.size - 1] > '9' ? VALUE_RESPELT : 0);
    return !column->dates_only && spell_not_finite(text) ? VALUE_NOT_FINITE : VALUE_TEXT;
}

void column_observe(struct column *column, struct bytes text, int64_t line)
{
    bool is_text = column->field ? reading_of_type(column->field->type) == READ_TEXT
                                 : column->text_count > STRAY_TEXTS_MAX;
    if (is_text || (text = text_trim(text)).size == 0)
        return;
    unsigned kind = observe_value(column, text, line);
    if (kind == VALUE_TEXT && is_missing(text)) {
        sight(column, &column->first_missing, text, line);
        return;
    }
    *column->kinds |= kind;
    if (kind == VALUE_TEXT) {
        column->text_count++;
        sight(column, &column->first_text, text, line);
    } else {
        column->typed_count++;
    }
}

bool text_is_value(struct bytes text)
{
    struct numeral numeral;
    struct spelled_date date;
    text = text_trim(text);
    return numeral_parse(text, MARK_POINT, &numeral) || numeral_parse(text, MARK_COMMA, &numeral) ||
           date_parse(text, ORDER_DMY, &date) || date_parse(text, ORDER_MDY, &date) ||
           text_is(text, "true") || text_is(text, "false");
}

/* ---- Settling ---- */

static enum reading reading_of_kinds(unsigned kinds)
{
    /* The first row that covers every kind, and has one of those it needs, gives the reading. */
    static const struct {
        unsigned covers, needs;
        enum reading reading;
    } rows[] = {
        {VALUE_BOOLEAN, VALUE_BOOLEAN, READ_BOOLEAN},
        {VALUE_INTEGERS, VALUE_INTEGERS, READ_NUMBER},
        {VALUE_REALS, VALUE_FRACTION, READ_NUMBER},
        {VALUE_INTEGER | VALUE_NOT_FINITE, VALUE_INTEGER, READ_NUMBER},
        {VALUE_DATE | VALUE_LOCAL | VALUE_SPELLINGS, VALUE_SPELLINGS, READ_DATE},
        {VALUE_ZONED | VALUE_SPELLINGS, VALUE_ZONED, READ_DATE},
        {VALUE_TIME | VALUE_RESPELT, VALUE_RESPELT, READ_TIME},
    };
    for (size_t i = 0; i < ARRAY_COUNT(rows); i++)
        if ((kinds & ~rows[i].covers) == 0 && kinds & rows[i].needs)
            return rows[i].reading;
    return READ_TEXT;
}

static unsigned proven(const struct evidence *evidence)
{
    return (evidence->only[0].line ? 1U : 0) | (evidence->only[1].line ? 2U : 0);
}

unsigned column_proven_marks(const struct column *column)
{
    return column->text_count > column->typed_count ? 0 : proven(&column->marks);
}

static bool check_agreement(const struct column *column, const struct evidence *evidence,
                            const char *what, struct error *err)
{
    const struct sighting *only = evidence->only;
    if (!only[0].line || !only[1].line)
        return true;
    error_format(err, ERROR_INVALID,
                 "column \"%s\" mixes %s: line %" PRId64 " has \"%s\" and line %" PRId64
                 " has \"%s\"",
                 column->name, what, only[0].line, only[0].text, only[1].line, only[1].text);
    return error_hint(err, "Correct the file, or keep the column as written with --text '%s'.",
                      column->name);
}

static bool fail_unsure(const struct column *column, struct sighting value, const char *doubt,
                        const char *options, struct error *err)
{
    error_format(err, ERROR_INVALID, "line %" PRId64 ", column \"%s\": \"%s\" is ambiguous: %s",
                 value.line, column->name, value.text, doubt);
    return error_hint(err, "Give %s; or keep the column as written with --text '%s'.", options,
                      column->name);
}

static bool settle_order(struct column *column, struct error *err)
{
    const struct load_options *options = &column->plan->options;
    unsigned orders = proven(&column->orders);
    TRY(check_agreement(column, &column->orders, "day-first and month-first dates", err));
    column->order = orders ? (enum date_order)(orders - 1) : options->date_order;
    if (column->order == ORDER_UNKNOWN && column->orders.either.line)
        return fail_unsure(column, column->orders.either, "the day or the month may come first",
                           "--date-order dmy or --date-order mdy", err);
    if (column->order == ORDER_UNKNOWN)
        column->order = ORDER_DMY;
    else if (options->date_order != ORDER_UNKNOWN && column->order != options->date_order)
        plan_note(column->plan, "column \"%s\" does not follow --date-order, as \"%s\" shows",
                  column->name, column->orders.only[column->order].text);
    if (column->first_serial.line && options->day_numbers == DAYS_UNKNOWN)
        return fail_unsure(column, column->first_serial,
                           "it may be a spreadsheet's serial number or count from 1970",
                           "--day-numbers excel or --day-numbers unix", err);
    if (column->first_short_year.line)
        plan_note(column->plan, "column \"%s\": two-digit years (\"%s\") were read as 1969 to 2068",
                  column->name, column->first_short_year.text);
    column->mark = proven(&column->marks) == 1U << MARK_COMMA ? MARK_COMMA : MARK_POINT;
    return true;
}

static bool settle_mark(struct column *column, unsigned file_marks, enum decimal_mark usual,
                        struct error *err)
{
    struct sighting either = column->marks.either;
    unsigned marks = proven(&column->marks);
    TRY(check_agreement(column, &column->marks, "decimal points and decimal commas", err));
    column->mark = marks ? (enum decimal_mark)(marks - 1) : column->plan->options.decimal_mark;
    if (column->mark == MARK_UNKNOWN && either.line) {
        bool has_comma = strchr(either.text, ',') != NULL;
        if (usual == MARK_POINT && !has_comma && file_marks != 1U << MARK_COMMA) {
            column->mark = MARK_POINT;
        } else if (file_marks == 1U << MARK_POINT || file_marks == 1U << MARK_COMMA) {
            column->mark = (enum decimal_mark)(file_marks - 1);
            plan_note(column->plan,
                      "column \"%s\": \"%s\" was read with a decimal %s, like the file's other "
                      "numbers; --decimal decides",
                      column->name, either.text, column->mark == MARK_POINT ? "point" : "comma");
        } else {
            return fail_unsure(column, either, "its mark may start a fraction or divide thousands",
                               "--decimal point or --decimal comma", err);
        }
    }
    if (column->mark == MARK_UNKNOWN)
        column->mark = MARK_POINT;
    if (either.line && strchr(either.text, column->mark == MARK_POINT ? '.' : ','))
        *column->kinds |= VALUE_FRACTION;
    if (marks == 1U << MARK_COMMA && usual == MARK_POINT)
        plan_note(column->plan, "column \"%s\" was read as numbers with a decimal comma (\"%s\")",
                  column->name, column->marks.only[MARK_COMMA].text);
    return true;
}

/* The table infers a type from a column's first records, which is wrong for these. */
static void declare_if_needed(const struct column *column)
{
    unsigned kinds = *column->kinds;
    if (column->reading == READ_TEXT && kinds & VALUE_ISO)
        plan_declare(column->plan, column->name, "string");
    else if (column->reading == READ_NUMBER && kinds & VALUE_NOT_FINITE)
        plan_declare(column->plan, column->name, "double");
    else if (column->reading == READ_NUMBER && kinds & VALUE_HUGE)
        plan_declare(column->plan, column->name, "decimal(38, 0)");
}

/* Such as "$12.50" or "15 %". */
static bool is_amount(const char *text)
{
    static const char *const units[] = {"$", "%", "\u20ac", "\u00a3", "\u00a5"};
    for (size_t i = 0; i < ARRAY_COUNT(units); i++) {
        const char *unit = strstr(text, units[i]);
        const char *after = unit ? unit + strlen(units[i]) : NULL;
        if (unit &&
            text_is_value(*after ? bytes_of(after) : bytes_make(text, (size_t)(unit - text))))
            return true;
    }
    return false;
}

static void note_text(const struct column *column)
{
    struct sighting text = column->first_text;
    bool is_code = text.text[0] == '0';
    bool was_close = column->typed_count >= column->text_count && !is_code;
    if (column->dates_only ? was_close && *column->kinds & VALUE_RESPELT
                           : was_close || is_amount(text.text))
        plan_note(column->plan, "column \"%s\" is text, because line %" PRId64 " has \"%s\"",
                  column->name, text.line, text.text);
}

static bool may_be_serials(const struct column *column)
{
    const char *name = column->name;
    return column->first_serial.line && column->serial_count == column->typed_count &&
           (strcasestr(name, "dat") || strcasestr(name, "day") || strcasestr(name, "time"));
}

static void note_surprises(const struct column *column)
{
    struct sighting text = column->first_text;
    struct sighting missing = column->first_missing;
    if (column->reading == READ_TEXT) {
        if (!column->field && text.line)
            note_text(column);
        return;
    }
    if (text.line && column->reading != READ_NESTED && column->reading != READ_BOOLEAN)
        plan_note(column->plan,
                  "line %" PRId64 ", column \"%s\": \"%s\" is not of the table's type", text.line,
                  column->name, text.text);
    if (missing.line && (!column->dates_only || column_respells(column)))
        plan_note(column->plan, "column \"%s\": \"%s\" (line %" PRId64 ") was read as null",
                  column->name, missing.text, missing.line);
    if (column->reading == READ_NUMBER && may_be_serials(column))
        plan_note(column->plan,
                  "column \"%s\" has numbers such as %s; if they are a spreadsheet's dates, "
                  "declare it as a date and give --day-numbers excel",
                  column->name, column->first_serial.text);
}

bool column_settle(struct column *column, unsigned file_marks, enum decimal_mark usual,
                   struct error *err)
{
    column->reading =
        column->field ? reading_of_type(column->field->type) : reading_of_kinds(*column->kinds);
    if (column->is_forced_text ||
        (column->dates_only && column->reading != READ_DATE && column->reading != READ_TIME))
        column->reading = READ_TEXT;
    TRY(column->reading != READ_DATE || settle_order(column, err));
    TRY(column->reading != READ_NUMBER || settle_mark(column, file_marks, usual, err));
    if (!column->dates_only)
        declare_if_needed(column);
    if (!column->is_forced_text)
        note_surprises(column);
    return true;
}

bool column_respells(const struct column *column)
{
    return column->reading != READ_TEXT &&
           (*column->kinds & VALUE_RESPELT || column->first_serial.line);
}

/* ---- Writing ---- */

static bool write_number(const struct column *column, struct bytes text, struct buffer *out)
{
    struct numeral numeral;
    if (!numeral_parse(text, column->mark, &numeral)) {
        const char *spelt = spell_not_finite(text);
        buffer_text(out, spelt ? spelt : "");
        return spelt != NULL;
    }
    numeral_format(&numeral, out);
    if (*column->kinds & VALUE_FRACTION && numeral_is_integer(&numeral) &&
        numeral.digit_count <= DBL_DIG)
        buffer_text(out, ".0");
    return true;
}

static void write_plain(struct bytes text, const char *suffix, struct buffer *out)
{
    buffer_byte(out, '"');
    buffer_append(out, text.data, text.size);
    buffer_text(out, suffix);
    buffer_byte(out, '"');
}

static bool write_date(const struct column *column, struct bytes text, struct buffer *out)
{
    struct spelled_date date;
    struct numeral numeral;
    int64_t micros;
    bool is_iso = moment_parse(text, &micros) != MOMENT_NONE;
    if (!is_iso && !date_parse(text, column->order, &date)) {
        TRY(numeral_parse(text, column->mark, &numeral));
        if (column->plan->options.day_numbers != DAYS_EXCEL || !serial_parse(&numeral, date.iso)) {
            numeral_format(&numeral, out);
            return true;
        }
    }
    text = is_iso ? text : bytes_of(date.iso);
    bool lacks_time = *column->kinds & VALUE_LOCAL && text.size == strlen("2024-06-01");
    write_plain(text, lacks_time ? "T00:00:00" : "", out);
    return true;
}

static bool write_boolean(const struct column *column, struct bytes text, struct buffer *out)
{
    (void)column;
    bool is_true = text_is(text, "true") || text_is(text, "t") || text_is(text, "yes");
    TRY(is_true || text_is(text, "false") || text_is(text, "f") || text_is(text, "no"));
    buffer_text(out, is_true ? "true" : "false");
    return true;
}

static bool write_time(const struct column *column, struct bytes text, struct buffer *out)
{
    (void)column;
    char iso[ISO_BYTES_MAX];
    TRY(time_parse(text, iso));
    write_plain(bytes_of(iso), "", out);
    return true;
}

static bool write_nested(const struct column *column, struct bytes text, struct buffer *out)
{
    (void)column;
    json_t *parsed = json_loadb((const char *)text.data, text.size, JSON_DECODE_INT_AS_REAL, NULL);
    TRY(parsed);
    json_decref(parsed);
    for (size_t i = 0; i < text.size; i++)
        buffer_byte(out, text.data[i] == '\n' ? ' ' : text.data[i]);
    return true;
}

bool column_write(const struct column *column, struct bytes text, struct buffer *out)
{
    static bool (*const writers[])(const struct column *, struct bytes, struct buffer *) = {
        [READ_BOOLEAN] = write_boolean, [READ_NUMBER] = write_number, [READ_DATE] = write_date,
        [READ_TIME] = write_time,       [READ_NESTED] = write_nested,
    };
    TRY(column->reading != READ_TEXT);
    text = text_trim(text);
    if (writers[column->reading](column, text, out))
        return true;
    TRY(text.size == 0 || is_missing(text));
    buffer_text(out, "null");
    return true;
}
