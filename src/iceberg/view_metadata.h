/* view_metadata.h: the metadata of an Iceberg view, format 1, as its JSON. Unknown fields are kept.
 * Any thread; nothing blocks. Each `out` is a new object. Bad input is ERROR_INVALID. */
#pragma once

#include <jansson.h>

#include "base/io.h"

enum {
    VIEW_BYTES_MAX = 16 << 20,
    VIEW_UPDATES_MAX = 100,     /* in one commit */
    VIEW_VERSIONS_DEFAULT = 10, /* unless version.history.num-entries is set */
    VIEW_LOG_MAX = 1000,
};

bool view_metadata_parse(struct bytes text, json_t **out, struct error *err);
/* Appends the text. ERROR_LIMIT past VIEW_BYTES_MAX. */
bool view_metadata_format(const json_t *view, struct buffer *out, struct error *err);

/* From the REST catalog's CreateViewRequest, but for the location, which the caller then sets. */
bool view_metadata_create(const json_t *request, struct io *io, json_t **out, struct error *err);
/* Checks the requirements of a CommitViewRequest, or fails with ERROR_CONFLICT, and applies its
 * updates in order. Old versions, and the schemas that only they used, are then dropped. */
bool view_metadata_commit(const json_t *base, const json_t *request, struct io *io, json_t **out,
                          struct error *err);

const json_t *view_metadata_version(const json_t *view); /* the current one */
const char *view_metadata_location(const json_t *view);
void view_metadata_set_location(json_t *view, const char *location);
const char *view_metadata_property(const json_t *view, const char *name, const char *otherwise);
/* A new URI for the file that follows `previous`, which may be NULL. The caller frees it. */
char *view_metadata_next_file(const json_t *view, const char *previous, struct io *io);
