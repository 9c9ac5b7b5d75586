/* layouts.h: the writers' schemas that a table has met, each laid out against its columns.
 *
 * FRAMING, as Confluent's serializers write it: a zero byte, the schema's id in four big-endian
 * bytes, and the value. For Protobuf the value starts with the path to its message in the schema's
 * file: a count and that many indexes as zigzag varints, or a lone zero for the first message.
 *
 * They serve one shape, while that is unchanged. One thread at a time. */
#pragma once

#include "formats/carried.h"
#include "formats/rejection.h"
#include "formats/schema_finder.h"
#include "formats/typed/form.h"
#include "formats/typed/row_json.h"

enum { FRAME_BYTES = 5, LAYOUT_NO_ID = -1 };

enum layout_aim { AIM_NONE, AIM_SCRATCH, AIM_TABLE };

struct layout {
    enum schema_type type;
    enum form_role role;
    int32_t id;          /* LAYOUT_NO_ID for tarn.protobuf.descriptor */
    const char *message; /* what a row must say of its Protobuf message; NULL if the id is enough */
    struct bytes framing;    /* what its values start with */
    struct carried carried;  /* the types of its rows */
    struct schema *schema;   /* the fields of its forms; for ROLE_ROW, `carried.types` */
    struct json_note *notes; /* by the ids of those */
    bool matches;            /* the table has its columns, with its types */
    bool has_misfits;        /* a column that the table has is of another type */
    bool is_bare;            /* see form_builder */

    /* Not for JSON. */
    struct form *root;
    struct rows scratch;
    enum layout_aim aim;
    /* With AIM_TABLE, the top-level scratch columns that forms are aimed at all the same. */
    struct column **detours;
    size_t detour_count;
};

/* Fill the first three, and zero the rest. */
struct layouts {
    struct shape *shape;
    const struct settings *settings;
    struct schema_finder finder;

    struct map sources; /* by id */
    struct layout **all;
    size_t count;
    size_t size_bytes;
    struct layout *last[ROLE_EVENT + 1];
    struct arena arena;
};

void layouts_clear(struct layouts *layouts); /* leaves them ready */
/* Call between records: it may forget every layout. */
void layouts_trim(struct layouts *layouts);

static inline bool value_is_framed(struct bytes value)
{
    return value.size >= FRAME_BYTES && value.data[0] == 0 &&
           (int32_t)load_be32(value.data + 1) > 0;
}

/* The layout of a framed value, and what follows its framing; any other value is the descriptor's.
 *   ERROR_NOT_FOUND  the id is no schema's
 *   ERROR_INVALID    its schema cannot be used
 *   ERROR_CORRUPT    its path names no message
 *   any other        the finder's; ask again later */
bool layouts_find(struct layouts *layouts, enum form_role role, struct bytes value,
                  struct layout **out, struct bytes *body, struct error *err);
/* The same by a row's `id` and `message`, which may be NULL. */
bool layouts_get(struct layouts *layouts, enum form_role role, int32_t id, const char *message,
                 struct layout **out, struct error *err);

/* Whether such a failure would be the same at any later time. */
static inline bool layout_error_lasts(const struct error *err)
{
    return err->code == ERROR_NOT_FOUND || err->code == ERROR_INVALID || err->code == ERROR_CORRUPT;
}
