/* schemas.h: copies a source's Schema Registry into the node's, with the same ids and versions.
 * Calls block. Each takes NULL, for a mirror with no registry, and then does nothing. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

struct client;
struct schemas;

/* A dry run changes nothing, but still meets a clash. Close `*out` after a failure too. */
bool schemas_open(struct client *node, const char *url, const json_t *credentials, bool is_dry_run,
                  struct schemas **out, struct error *err);
void schemas_close(struct schemas *schemas);

/* Copies all versions, and leaves the node's registry in IMPORT mode, so that it gives out no id
 * of its own. ERROR_EXISTS if an id or a version means another schema there. */
bool schemas_copy_all(struct schemas *schemas, struct error *err);
/* Notes the id that a key or value starts with, if it has that form. */
void schemas_notice(struct schemas *schemas, struct bytes framed);
/* Copies what those need. */
bool schemas_copy_noticed(struct schemas *schemas, struct error *err);
/* Gives each subject that has been copied its compatibility level. */
bool schemas_copy_levels(struct schemas *schemas, struct error *err);
/* Appends strings to `notes`: the count of versions, and each that the node could not take. */
void schemas_describe(const struct schemas *schemas, json_t *notes);

/* Lets the node's registry give out ids again. */
bool schemas_end_import(struct client *node, struct error *err);
