/* scan.h: a snapshot as an engine reads it: from its metadata, by Iceberg's rules, out of the
 * stored bytes. What a file holds is decoded once, and known afterwards by its hash. */
#pragma once

#include <roaring/roaring.h>

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"
#include "parquet_file.h"

struct scanned_file {
    const struct manifest_entry *entry; /* without statistics; lasts for the whole seed */
    const struct parquet_file *contents;
    roaring_bitmap_t *deleted;
};

/* `{0}` is empty. */
struct scan {
    struct scanned_file *files;
    size_t file_count;
    const char **uris; /* of all that was read; each lasts for the whole seed */
    size_t uri_count;
};

/* Reads the current snapshot. Free the scan after a failure too. */
bool scan_read(struct scan *scan, struct store *store, const struct metadata *metadata,
               struct error *err);
void scan_free(struct scan *scan);

/* Fails the seed unless an object is there, with the bytes that it had when first read. */
void scan_check_object(struct store *store, const char *uri);
