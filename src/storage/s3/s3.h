/* s3.h: objects in S3 and in stores that speak its protocol. An object's name is "bucket/key", with
 * nothing escaped. Calls block; threads may share one. A test may supply its own functions.
 *
 *   ERROR_NOT_FOUND    no such object, in a bucket that exists
 *   ERROR_UNAVAILABLE  no good answer after retries. A write or a removal may have happened.
 *   ERROR_IO           the service refused: the message has its reason, and the hint a remedy */
#pragma once

#include "base/io.h"

struct s3_stat {
    uint64_t size;
    int64_t changed_ms;
};

struct s3_range {
    const char *name;
    uint64_t offset;
    size_t size;
    void *out;
};

struct s3_write {
    const char *name;
    const char *path; /* of the local file that holds the bytes */
    uint64_t size;
};

/* `rest` is what follows the listed folder and its slash. `stat` is NULL for a folder. */
typedef void s3_visit(void *context, const char *rest, const struct s3_stat *stat);

struct s3 {
    /* Appends the whole object to `out`. ERROR_LIMIT past `size_max`. */
    bool (*get)(struct s3 *s3, const char *name, size_t size_max, struct buffer *out,
                struct error *err);
    /* Several at a time. ERROR_CORRUPT if an object ends before its range does. */
    bool (*read)(struct s3 *s3, const struct s3_range *ranges, size_t count, struct error *err);
    bool (*stat)(struct s3 *s3, const char *name, struct s3_stat *out, struct error *err);
    /* Several at a time. Each appears whole or not at all. */
    bool (*write)(struct s3 *s3, const struct s3_write *writes, size_t count, struct error *err);
    /* Writes a small object unless the name is taken, which is no error. Not every store can tell,
     * so look first, and read it afterwards. */
    bool (*create)(struct s3 *s3, const char *name, struct bytes data, struct error *err);
    /* Visits every object below `folder` + "/", or else the objects and folders directly in it. */
    bool (*list)(struct s3 *s3, const char *folder, bool is_deep, s3_visit *visit, void *context,
                 struct error *err);
    /* A missing object is no error. */
    bool (*remove)(struct s3 *s3, const char *const *names, size_t count, struct error *err);
    /* Has the calls under way that have moved no byte for `silence_ms` fail with
     * ERROR_UNAVAILABLE. Any thread; does not block. May be NULL. */
    void (*abandon)(struct s3 *s3, int64_t silence_ms);
};
