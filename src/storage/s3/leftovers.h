/* leftovers.h: multipart uploads that were begun and never finished, which S3 keeps and charges
 * for.
 *
 * A writer first notes the objects' names in a local file, and holds its lock. So a note that
 * nobody holds stands for uploads to abort, and tarn never touches one of another program. */
#pragma once

#include "storage/s3/internal.h"

struct note {
    char *path;
    struct io_file *file;
};

bool note_write(struct s3_client *client, const char *const *names, size_t count, struct note *out,
                struct error *err);
/* Unless it is settled, s3_sweep takes it over. */
void note_close(struct s3_client *client, struct note *note, bool is_settled);

/* Aborts every open upload of the object. */
bool leftovers_clear(struct s3_client *client, const char *name, struct error *err);
