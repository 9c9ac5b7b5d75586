#include "cli/load/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "formats/json_scan.h"
#include "formats/moment.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"
#define MINUS_SIGN "\xe2\x88\x92"

enum {
    DATE_BYTES_MIN = 6,
    DATE_BYTES_MAX = 60,
    SHORT_YEAR_PIVOT = 69, /* as in POSIX */
    SERIAL_OF_1970 = 25569,
    SERIAL_OF_2100 = 73051,
};

static void advance(struct bytes *text, size_t size)
{
    *text = bytes_make(text->data + size, text->size - size);
}

static inline bool take(struct bytes *text, const char *start)
{
    size_t size = strlen(start);
    if (text->size < size || memcmp(text->data, start, size) != 0)
        return false;
    advance(text, size);
    return true;
}

static inline bool take_end(struct bytes *text, const char *end)
{
    size_t size = strlen(end);
    if (text->size < size || memcmp(text->data + text->size - size, end, size) != 0)
        return false;
    text->size -= size;
    return true;
}

static bool take_word(struct bytes *text, const char *word)
{
    size_t size = strlen(word);
    if (text->size < size || !text_is(bytes_make(text->data, size), word))
        return false;
    advance(text, size);
    return true;
}

static inline struct bytes take_digits(struct bytes *text)
{
    struct bytes digits = bytes_make(text->data, 0);
    while (digits.size < text->size && json_is_digit(text->data[digits.size]))
        digits.size++;
    advance(text, digits.size);
    return digits;
}

struct bytes text_trim(struct bytes text)
{
    while (take(&text, " ") || take(&text, "\t") || take(&text, NO_BREAK_SPACE))
        continue;
    while (take_end(&text, " ") || take_end(&text, "\t") || take_end(&text, NO_BREAK_SPACE))
        continue;
    return text;
}

bool text_is(struct bytes text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

/* ---- Numbers ---- */

static void take_sign(struct bytes *text, struct numeral *out)
{
    if (take(text, "-") || take(text, MINUS_SIGN)) {
        out->negative = true;
    } else if (take(text, "+")) {
        out->is_weak = true;
    } else if (take_end(text, "-")) {
        out->negative = out->is_weak = true;
    } else if (text->size > 2 && text->data[0] == '(' && take_end(text, ")")) {
        advance(text, 1);
        out->negative = out->is_weak = true;
    }
}

static bool take_thousands(struct bytes *text, enum decimal_mark mark, struct numeral *out)
{
    const char *const marks[] = {
        mark == MARK_POINT ? "," : ".", " ", NO_BREAK_SPACE, NARROW_SPACE, "'", "\xe2\x80\x99"};
    size_t used = 0;
    while (used < ARRAY_COUNT(marks) && !take(text, marks[used]))
        used++;
    if (used == ARRAY_COUNT(marks))
        return true;
    if (out->digit_count < 1 || out->digit_count > 3 || out->whole.data[0] == '0')
        return false;
    size_t groups = 0;
    do {
        TRY(take_digits(text).size == 3);
        groups++;
    } while (take(text, marks[used]));
    out->digit_count += 3 * groups;
    out->has_mark = used == 0;
    bool may_be_address = used == 0 && mark == MARK_COMMA && groups == 3; /* 192.168.100.200 */
    out->is_weak |= used == 1 || may_be_address;
    return true;
}

bool numeral_parse(struct bytes text, enum decimal_mark mark, struct numeral *out)
{
    *out = (struct numeral){0};
    take_sign(&text, out);
    out->whole = take_digits(&text);
    out->digit_count = out->whole.size;
    if (out->digit_count > 1 && out->whole.data[0] == '0')
        return false;
    if (text.size == 0)
        return out->digit_count > 0;
    uint8_t point = mark == MARK_POINT ? '.' : ',';
    TRY(text.data[0] == point || take_thousands(&text, mark, out));
    out->whole.size = (size_t)(text.data - out->whole.data);
    if (text.size > 0 && text.data[0] == point) {
        advance(&text, 1);
        out->fraction = take_digits(&text);
        out->has_mark = true;
        out->is_weak = false;
        TRY(out->fraction.size > 0);
    }
    if (text.size > 0 && (text.data[0] | 0x20) == 'e') {
        out->exponent = text;
        advance(&text, 1);
        bool has_sign = take(&text, "+") || take(&text, "-");
        size_t digit_count = take_digits(&text).size;
        out->is_weak |= !has_sign && out->fraction.size == 0;
        TRY(digit_count > 0 && digit_count <= (out->is_weak ? 2 : 3));
    }
    return text.size == 0 && out->digit_count + out->fraction.size > 0;
}

void numeral_format(const struct numeral *numeral, struct buffer *out)
{
    if (numeral->negative)
        buffer_byte(out, '-');
    if (numeral->digit_count == 0)
        buffer_byte(out, '0');
    uint8_t *digit = buffer_extend(out, numeral->digit_count);
    for (size_t i = 0; i < numeral->whole.size; i++)
        if (json_is_digit(numeral->whole.data[i]))
            *digit++ = numeral->whole.data[i];
    if (numeral->fraction.size > 0)
        buffer_byte(out, '.');
    buffer_append(out, numeral->fraction.data, numeral->fraction.size);
    buffer_append(out, numeral->exponent.data, numeral->exponent.size);
}

/* ---- Dates and times ---- */

static int value_of(struct bytes digits)
{
    int value = 0;
    for (size_t i = 0; i < digits.size && i < 9; i++)
        value = value * 10 + (digits.data[i] - '0');
    return value;
}

static char *put_digits(char *out, int value, int count, char after)
{
    for (int i = count - 1; i >= 0; i--, value /= 10)
        out[i] = (char)('0' + value % 10);
    out[count] = after;
    return out + count + (after != '\0');
}

static bool take_spaces(struct bytes *text)
{
    size_t before = text->size;
    while (take(text, " ") || take(text, NO_BREAK_SPACE) || take(text, NARROW_SPACE))
        continue;
    return text->size < before;
}

/* Takes one of `names`, whole or cut to three letters or more. Returns its place from 1, or 0. */
static int take_name(struct bytes *text, const char *const *names, int count)
{
    size_t size = 0;
    while (size < text->size && (uint8_t)((text->data[size] | 0x20) - 'a') < 26)
        size++;
    for (int i = 0; size >= 3 && i < count; i++) {
        if ((text->data[0] | 0x20) == names[i][0] &&
            strncasecmp((const char *)text->data, names[i], size) == 0) {
            advance(text, size);
            take(text, ".");
            return i + 1;
        }
    }
    return 0;
}

/* Writes "HH:MM:SS" and any fraction, and returns the end; or NULL. */
static char *take_time(struct bytes *text, char *out)
{
    struct bytes hours = take_digits(text);
    struct bytes minutes = take(text, ":") ? take_digits(text) : bytes_make(NULL, 0);
    struct bytes seconds = take(text, ":") ? take_digits(text) : bytes_of("00");
    struct bytes fraction = take(text, ".") || take(text, ",") ? take_digits(text) : bytes_of("");
    take_spaces(text);
    bool is_am = take_word(text, "am") || take_word(text, "a.m.");
    bool is_pm = !is_am && (take_word(text, "pm") || take_word(text, "p.m."));
    int hour = value_of(hours);
    if (hours.size < 1 || hours.size > 2 || seconds.size != 2 || fraction.size > 9 ||
        (minutes.data ? minutes.size != 2 : !is_am && !is_pm))
        return NULL;
    if (is_am || is_pm) {
        if (hour < 1 || hour > 12)
            return NULL;
        hour = hour % 12 + (is_pm ? 12 : 0);
    }
    out = put_digits(out, hour, 2, ':');
    out = put_digits(out, value_of(minutes), 2, ':');
    out = put_digits(out, value_of(seconds), 2, fraction.size ? '.' : '\0');
    out = mempcpy(out, fraction.data, fraction.size);
    *out = '\0';
    return out;
}

bool time_parse(struct bytes text, char out[ISO_BYTES_MAX])
{
    int64_t micros;
    return take_time(&text, out) && text.size == 0 && moment_parse_time(bytes_of(out), &micros);
}

struct date_part {
    int value;
    size_t digit_count; /* 0 for a month's name */
};

static bool take_part(struct bytes *text, struct date_part *out)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    struct bytes digits = take_digits(text);
    out->digit_count = digits.size;
    out->value = digits.size ? value_of(digits) : take_name(text, months, ARRAY_COUNT(months));
    if (digits.size && text->size > 2 && text->data[0] > '9')
        (void)(take(text, "st") || take(text, "nd") || take(text, "rd") || take(text, "th"));
    return digits.size ? digits.size <= 2 || digits.size == 4 : out->value > 0;
}

/* Returns the mark between two parts, a space for none but spaces, or 0. */
static char take_divider(struct bytes *text)
{
    char mark = text->size > 0 ? (char)text->data[0] : '\0';
    if (take(text, "/") || take(text, "-") || take(text, ".") || take(text, ",")) {
        take_spaces(text);
        return mark;
    }
    return take_spaces(text) ? ' ' : '\0';
}

/* Writes "YYYY-MM-DD". */
static bool take_date(struct bytes *text, enum date_order order, struct spelled_date *out)
{
    static const uint8_t places[][3] = {
        [ORDER_DMY] = {2, 1, 0}, [ORDER_MDY] = {2, 0, 1}, [ORDER_YMD] = {0, 1, 2}};
    struct date_part parts[3];
    char marks[2];
    for (size_t i = 0; i < 2; i++)
        TRY(take_part(text, &parts[i]) && (marks[i] = take_divider(text)));
    TRY(take_part(text, &parts[2]));

    bool has_name = parts[0].digit_count == 0 || parts[1].digit_count == 0;
    out->needs_order = !has_name && parts[0].digit_count != 4;
    if (!out->needs_order)
        order = parts[0].digit_count == 4 ? ORDER_YMD
                : parts[0].digit_count    ? ORDER_DMY
                                          : ORDER_MDY;
    struct date_part year = parts[places[order][0]];
    struct date_part month = parts[places[order][1]];
    struct date_part day = parts[places[order][2]];
    TRY(year.digit_count >= 2 && month.digit_count <= 2 && day.digit_count - 1 < 2);
    TRY(has_name || (marks[0] == marks[1] && strchr("/-.", marks[0])));
    out->has_short_year = year.digit_count == 2;
    /* 1.2.24 and 2024.1.2 are more often versions. */
    bool is_padded = month.digit_count == 2 && day.digit_count == 2;
    bool is_doubtful = out->has_short_year || (order == ORDER_YMD && marks[0] == '.');
    TRY(has_name || marks[0] == '/' || is_padded || !is_doubtful || text->size > 0);
    if (out->has_short_year)
        year.value += year.value < SHORT_YEAR_PIVOT ? 2000 : 1900;
    char *at = put_digits(out->iso, year.value, 4, '-');
    put_digits(put_digits(at, month.value, 2, '-'), day.value, 2, '\0');
    return true;
}

bool date_parse(struct bytes text, enum date_order order, struct spelled_date *out)
{
    static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                           "friday", "saturday", "sunday"};
    TRY(text.size >= DATE_BYTES_MIN && text.size <= DATE_BYTES_MAX);
    if (take_name(&text, weekdays, ARRAY_COUNT(weekdays)))
        take_divider(&text);
    TRY(take_date(&text, order, out));
    if (text.size > 0) {
        TRY(take(&text, "T") || take(&text, " at ") || take_divider(&text));
        char *at = take_time(&text, stpcpy(out->iso + strlen(out->iso), "T"));
        take_spaces(&text);
        if ((take(&text, "UTC") || take(&text, "GMT")) && text.size == 0)
            text = bytes_of("Z");
        TRY(at && text.size <= strlen("+00:00"));
        *(char *)mempcpy(at, text.data, text.size) = '\0';
    }
    int64_t micros;
    return moment_parse(bytes_of(out->iso), &micros) != MOMENT_NONE;
}

bool serial_parse(const struct numeral *numeral, char out[ISO_BYTES_MAX])
{
    int serial = value_of(numeral->whole);
    TRY(numeral->whole.size == 5 && numeral->digit_count == 5 && !numeral->negative &&
        numeral->exponent.size == 0 && serial >= SERIAL_OF_1970 && serial < SERIAL_OF_2100);
    double part = 0;
    for (size_t i = numeral->fraction.size; i > 0; i--)
        part = (part + (numeral->fraction.data[i - 1] - '0')) / 10;
    time_t seconds = (time_t)(serial - SERIAL_OF_1970) * 86400 + (time_t)(part * 86400 + 0.5);
    struct tm fields;
    return gmtime_r(&seconds, &fields) && strftime(out, ISO_BYTES_MAX, "%FT%T", &fields) > 0;
}
