/* ipc.h: from Arrow's C data interface to the messages of its IPC stream format, version 5.
 * Nothing is compressed or dictionary-encoded. */
#pragma once

#include "base/buffer.h"

/* These two are the interface, and so are laid out as Arrow specifies. */
struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *schema);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *array);
    void *private_data;
};

/* `schema` is a struct of the columns. ERROR_UNSUPPORTED for a type that is not written here. */
bool ipc_write_schema(const struct ArrowSchema *schema, struct buffer *out, struct error *err);
/* The arrays must have no offset. */
void ipc_write_batch(const struct ArrowSchema *schema, const struct ArrowArray *array,
                     struct buffer *out);
void ipc_write_end(struct buffer *out);
