/* metadata_private.h: what the files of this folder share about a table's metadata. */
#pragma once

#include "iceberg/json.h"
#include "iceberg/metadata.h"

enum { FORMAT_VERSION_MIN = 1, FORMAT_VERSION_MAX = 3, PARTITION_ID_FIRST = 1000 };

struct metadata {
    /* Only this object is the version's own. All below it may be shared with other versions on
     * other threads, so a child is replaced, or passed to json_unshare, before it changes. */
    json_t *json;
    char *file;
    int64_t file_updated_ms; /* the time stamped in `file` */
    struct schema *schema;
    struct partition_spec default_spec;
};

/* Format 1 metadata with no schema, spec or order yet, and so of no use until metadata_read. */
struct metadata *metadata_begin(struct io *io, const char *location, int64_t now_ms);
/* Checks the JSON, adds what the format lets a writer leave out, and fills the rest from it. */
bool metadata_read(struct metadata *metadata, struct error *err);
/* The current schema's JSON, or NULL. */
json_t *metadata_schema_json(const struct metadata *metadata);

/* Appends a schema, spec or order to its list under `new_id`, unless an equal one is there. Gives
 * the id either way. */
int32_t metadata_intern(json_t *list, const char *id_key, json_t *definition, int32_t new_id);

/* These do nothing to later formats. The first derives the members that format 1 may lack from
 * those that it alone has, and the second does the reverse. */
void metadata_complete_format_1(json_t *json);
void metadata_mirror_format_1(json_t *json);

void metadata_random_uuid(struct io *io, char out[UUID_TEXT_BYTES]);

/* Moves last-updated-ms forward to `now_ms`, never back, and returns it. */
int64_t metadata_stamp(struct metadata *metadata, int64_t now_ms);

/* Gives new names to partition fields that clash with columns of the current schema. */
void metadata_rename_partition_fields(struct metadata *metadata);
/* Fills `default_spec` from the JSON. */
bool metadata_read_default_spec(struct metadata *metadata, struct error *err);

/* Checks all that the accessors of snapshots rely on. */
bool metadata_check_snapshots(const struct metadata *metadata, struct error *err);
/* The id, parent, sequence number, schema and first row id of the snapshot that would come next. */
struct snapshot metadata_next_snapshot(const struct metadata *metadata, struct io *io);
/* Makes it the head of `main`, at `now_ms` or just after its parent. */
void metadata_add_snapshot(struct metadata *metadata, const struct snapshot *snapshot,
                           int64_t now_ms);
