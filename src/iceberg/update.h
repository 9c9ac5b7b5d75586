/* update.h: the requirements and updates of a commit to the REST catalog, as its specification
 * spells them. Any thread; nothing blocks.
 *
 * The JSON may be anything that a client sends. What passes leaves metadata that Iceberg's
 * libraries load, though tarn may be unable to read or write its rows: see metadata_check_readable.
 * The metadata shares values with the JSON, which must not change afterwards.
 *   ERROR_CONFLICT  the commit was built on another version, and may succeed if built again
 *   ERROR_INVALID   it is malformed, or makes no sense for this table
 *   ERROR_LIMIT     it is past a limit here, in metadata.h or in schema.h */
#pragma once

#include "iceberg/metadata.h"

enum {
    UPDATE_LAYOUT_FIELDS_MAX = 256,     /* of one partition spec or sort order */
    UPDATE_CLOCK_AHEAD_MS_MAX = 600000, /* by which a snapshot's time may pass the node's */
};

/* Whether one of the requirements is assert-create. */
bool update_asserts_create(const json_t *requirements);
/* `metadata` is NULL for a table that does not exist. ERROR_EXISTS if assert-create fails. */
bool update_check_requirements(const struct metadata *metadata, const json_t *requirements,
                               struct error *err);

/* Applies the list in order. After a failure the metadata can only be freed. */
bool update_apply(struct metadata *metadata, const json_t *updates, int64_t now_ms,
                  struct error *err);

/* A new table from the updates of a commit that asserts its creation, not yet written. Unless they
 * say otherwise, it has `format_version` and an empty location. */
bool update_make_table(struct io *io, int format_version, const json_t *updates,
                       struct metadata **out, struct error *err);
/* The updates that stand for the "schema", "partition-spec", "write-order" and "properties" of a
 * request to create a table, with fields numbered afresh. The caller releases `*out`. */
bool update_list_for_create(const json_t *request, json_t **out, struct error *err);
