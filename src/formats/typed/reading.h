/* reading.h: one value on its way into columns: what the readers of Avro and Protobuf share.
 *
 * JSON_PADDING_BYTES must be readable after the value. A reader so takes a number first, and looks
 * afterwards whether it has passed the end. */
#pragma once

#include "formats/convert.h"
#include "formats/padded.h"
#include "formats/shredder.h"
#include "formats/typed/form.h"

enum reading_fault {
    READING_OK,
    READING_MALFORMED,
    READING_NOT_UTF8,
    READING_TOO_DEEP,
    READING_TOO_WIDE,
};

/* What one value has come to. */
struct reading_report {
    enum reading_fault fault;
    bool is_inexact;  /* the columns cannot give the same data back */
    bool has_unknown; /* fields that the schema lacks */
    /* A value does not fit its column, or a map may have a key twice. Only JSON's rules say what
     * then goes into a table. */
    bool is_irregular;
    size_t element_bytes; /* as in shred_report */
    size_t values_left;   /* Avro's can take no bytes */
};

/* An entry of KAFKA_FIELD_NANOS. */
struct cut_nanos {
    int32_t field_id;
    int32_t nanos;
};

/* Ready once it has a converter. One thread at a time. */
struct reading {
    struct reading_report report;
    struct converter converter;
    struct map misfits;  /* a misfit_place, to the value as JSON text with a NUL after it */
    struct buffer nanos; /* of struct cut_nanos */
    struct buffer text;
    struct buffer table; /* for finding repeated keys */
};

struct misfit_place {
    const struct column *column;
    uint64_t slot;
};

void reading_begin(struct reading *reading, size_t value_bytes);
void reading_free(struct reading *reading);

/* Returns NULL. */
static inline const uint8_t *reading_fail(struct reading *reading, enum reading_fault fault)
{
    if (reading->report.fault == READING_OK)
        reading->report.fault = fault;
    return NULL;
}

/* Counts memory that the value's own size does not bound. False past the limit. */
static inline bool reading_charge(struct reading *reading, size_t bytes)
{
    reading->report.element_bytes += bytes;
    return LIKELY(reading->report.element_bytes <= SHRED_ELEMENTS_BYTES_MAX) ||
           reading_fail(reading, READING_TOO_WIDE);
}

/* Gives the position after it, or NULL if it has no end within 10 bytes. */
static inline const uint8_t *reading_varint(const uint8_t *at, uint64_t *out)
{
    if (LIKELY(*at < 0x80)) {
        *out = *at;
        return at + 1;
    }
    uint64_t word = load_le64(at);
    uint64_t ends = ~word & UINT64_C(0x8080808080808080);
    word &= (ends ^ (ends - 1)) & UINT64_C(0x7f7f7f7f7f7f7f7f);
    word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
    word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
    *out = (word & UINT64_C(0x0fffffff)) | (word >> 32) << 28;
    if (LIKELY(ends))
        return at + __builtin_ctzll(ends) / 8 + 1;
    *out |= (uint64_t)(at[8] & 0x7f) << 56;
    if (at[8] < 0x80)
        return at + 9;
    *out |= (uint64_t)at[9] << 63;
    return at[9] < 0x80 ? at + 10 : NULL;
}

static inline int64_t unzigzag(uint64_t bits)
{
    return (int64_t)(bits >> 1 ^ -(bits & 1));
}

/* These fill a slot of the form's column, by its cast. Bytes have BUFFER_SLACK_BYTES after them. */
void reading_put_other_integer(struct reading *reading, const struct form *form, uint32_t slot,
                               int128 value);
void reading_put_other_bytes(struct reading *reading, const struct form *form, uint32_t slot,
                             struct bytes value);
/* For a decimal with a scale of its own, in big-endian two's complement. */
void reading_put_scaled(struct reading *reading, const struct form *form, uint32_t slot,
                        struct bytes unscaled, int64_t scale);
/* For what is cut from a time to make it microseconds. */
void reading_keep_nanos(struct reading *reading, const struct form *form, int32_t nanos);
/* Leaves the slot null, and keeps `reading->text`, which is JSON, as its value. */
void reading_put_misfit(struct reading *reading, const struct form *form, uint32_t slot);

static inline void reading_put_integer(struct reading *reading, const struct form *form,
                                       uint32_t slot, int64_t value)
{
    if (UNLIKELY(value < form->low || value > form->high))
        reading_put_other_integer(reading, form, slot, value);
    else if (form->column->width == sizeof(int64_t))
        column_put_i64(form->column, slot, value * form->factor);
    else
        column_put_i32(form->column, slot, (int32_t)value);
}

static inline void reading_put_bytes(struct reading *reading, const struct form *form,
                                     uint32_t slot, struct bytes value)
{
    if (LIKELY(form->cast == CAST_TEXT && padded_is_ascii(value)))
        padded_put(form->column, slot, value);
    else
        reading_put_other_bytes(reading, form, slot, value);
}

static inline void reading_put_symbol(struct reading *reading, const struct form *form,
                                      uint32_t slot, const struct symbol *symbol)
{
    if (reading_charge(reading, symbol->name.size))
        padded_put(form->column, slot, symbol->name);
}

static inline void reading_put_boolean(const struct form *form, uint32_t slot, bool value)
{
    column_open(form->column, slot);
    ((uint8_t *)form->column->values)[slot] = value;
}

static inline void reading_put_float(const struct form *form, uint32_t slot, uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    if (LIKELY(form->column->width == sizeof value))
        column_put_i32(form->column, slot, (int32_t)bits);
    else
        column_put(form->column, slot, (struct value){.real = value});
}

static inline void reading_put_double(const struct form *form, uint32_t slot, uint64_t bits)
{
    column_put_i64(form->column, slot, (int64_t)bits);
}

/* Adds an element to the form's list or map, and gives its slot. False past the limit. */
static inline bool reading_add_element(struct reading *reading, const struct form *form,
                                       uint32_t *slot)
{
    size_t bytes = form->children[0]->slot_bytes;
    TRY(reading_charge(reading,
                       bytes + (form->child_count > 1 ? form->children[1]->slot_bytes : 0)));
    *slot = column_add_element(form->column);
    return true;
}

/* Looks for a repeated key in the map in `slot`. */
void reading_check_keys(struct reading *reading, const struct form *map, uint32_t slot);
