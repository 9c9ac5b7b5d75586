/* decoder.h: a value that a schema wrote, into a table's columns or as plain JSON.
 *
 * A top-level field whose column has its type goes straight there. Any other takes a detour: into a
 * scratch column, and from there as JSON to the shredder, which converts or rescues it as it would
 * any record's. One thread at a time. */
#pragma once

#include "formats/typed/layouts.h"
#include "formats/typed/reading.h"

struct typed_decoder {
    struct layouts layouts;
    struct reading reading;
    struct buffer texts[ROLE_EVENT + 1];
    size_t scratch_bytes; /* put in scratch columns since they were last freed */
    struct error error;   /* after TYPED_UNAVAILABLE */
};

/* The first two must outlive the decoder. */
void typed_init(struct typed_decoder *decoder, struct shape *shape,
                const struct settings *settings);
void typed_free(struct typed_decoder *decoder);

/* A value and its layout. JSON_PADDING_BYTES are readable after its bytes and its texts. */
struct typed_value {
    struct layout *layout;
    struct bytes bytes;
    struct bytes body;
    /* Once it is read. */
    struct bytes text;  /* JSON, of what is not in the columns; lasts until the next of its role */
    struct bytes nanos; /* of struct cut_nanos; lasts until the next value is read */
    size_t element_bytes;
    bool is_inexact; /* a row cannot give the same data back */
    bool has_unknown;
};

enum typed_outcome {
    TYPED_OK,
    TYPED_BAD, /* these two set the rejection */
    TYPED_TOO_LARGE,
    TYPED_UNAVAILABLE,
};

/* Whether a schema wrote it, or under the table's format should have. */
static inline bool typed_takes(enum table_format format, struct bytes value)
{
    return format_has_schema(format) ? value.data != NULL : value_is_framed(value);
}

/* Call before each record. It may forget every layout. */
void typed_begin(struct typed_decoder *decoder);
enum typed_outcome typed_open(struct typed_decoder *decoder, enum form_role role,
                              struct bytes bytes, struct typed_value *out,
                              struct rejection *rejection);

/* Makes `text` of all of it. A key that is not a record becomes a bare value. */
enum typed_outcome typed_read_text(struct typed_decoder *decoder, struct typed_value *value,
                                   struct rejection *rejection);
/* Fills slot `rows->count` with what goes there directly, if the shape has been told of the layout,
 * and makes `text` of the rest; that is NULL if there is none. A failure leaves the slot empty.
 * `rows` is the same in every call. */
enum typed_outcome typed_read_row(struct typed_decoder *decoder, struct typed_value *value,
                                  struct rows *rows, struct rejection *rejection);
/* As shredder_mark_given, for what the last typed_read_row put in columns. */
void typed_mark_given(const struct layout *layout, const struct rows *rows, uint64_t *given);
