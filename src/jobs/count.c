/* Counts a snapshot's rows, which takes reading its delete files. */
#include <stdlib.h>

#include "jobs/table_reader.h"

bool job_count(const struct job_site *site, struct bytes input, struct error *err)
{
    char *location = mem_copy(input.data, input.size);
    struct metadata *metadata = NULL;
    struct table_reader reader = {0};
    bool ok = metadata_load(site->store, location, &metadata, err) &&
              table_reader_open(&reader, site, metadata, false, err);
    int64_t count = 0;
    for (size_t i = 0; ok && i < reader.source.file_count; i++) {
        const struct source_file *file = reader.source.files[i];
        count += file->row_count;
        if (file->deleted)
            count -= (int64_t)roaring_bitmap_range_cardinality(file->deleted, 0,
                                                               (uint64_t)file->row_count);
    }
    struct buffer answer = {0};
    buffer_integer(&answer, count);
    ok = ok && site->write(buffer_bytes(&answer), err);
    buffer_free(&answer);
    table_reader_close(&reader);
    free(location);
    return ok;
}
