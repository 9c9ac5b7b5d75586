/* relocate.h: rewrites the files that name other files, for a table that goes to another place.
 * All else in them is kept, also what tarn does not know. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

enum reference_kind {
    REFERENCE_NAME,  /* a folder, or a file that need not exist */
    REFERENCE_PLAIN, /* a file that names no other */
    REFERENCE_POSITIONS,
    REFERENCE_VECTORS,
    REFERENCE_MANIFEST,
    REFERENCE_LIST,
    REFERENCE_VERSION, /* an earlier metadata file, which need not exist */
    REFERENCE_METADATA,
};

struct reference {
    enum reference_kind kind;
    const char *uri;
    int64_t sequence_number; /* of the commit that added the file, or INT64_MAX if unknown */
};

/* What became of a file. */
struct relocated {
    const char *uri;      /* NULL if it stays where it is */
    int64_t size_bytes;   /* 0 if that is as it was */
    int64_t growth_bytes; /* of the data and delete files that it lists */
};

struct relocator {
    /* `out` starts zeroed, and its URI must last as long as the relocator. */
    bool (*follow)(struct relocator *relocator, const struct reference *reference,
                   struct relocated *out, struct error *err);
    bool has_changed;     /* set once a name has */
    int64_t growth_bytes; /* the sum so far */
};

bool relocator_follow(struct relocator *relocator, struct reference reference,
                      struct relocated *out, struct error *err);

/* These append the new file to `out`. ERROR_CORRUPT. */
bool relocate_manifest_list(struct relocator *relocator, struct bytes file, struct buffer *out,
                            struct error *err);
bool relocate_manifest(struct relocator *relocator, struct bytes file, struct buffer *out,
                       struct error *err);
/* Of a Puffin file. Its vectors keep their offsets. */
bool relocate_vectors(struct relocator *relocator, struct bytes file, struct buffer *out,
                      struct error *err);

/* These change JSON in place. */
/* A string, if `object` has one of that name. */
bool relocate_member(struct relocator *relocator, json_t *object, const char *name,
                     enum reference_kind kind, struct error *err);
/* Those of Iceberg's properties that name a folder. */
bool relocate_properties(struct relocator *relocator, json_t *properties, struct error *err);
/* A table's or a view's. */
bool relocate_metadata(struct relocator *relocator, json_t *metadata, struct error *err);
