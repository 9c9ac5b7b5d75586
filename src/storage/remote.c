#include "storage/remote.h"

bool remote_get(struct store *store, const char *name, size_t size_max, struct buffer *out,
                struct error *err)
{
    return store->s3->get(store->s3, name, size_max, out, err);
}

bool remote_read(struct store *store, const struct s3_range *ranges, size_t count,
                 struct error *err)
{
    return store->s3->read(store->s3, ranges, count, err);
}

bool remote_publish(struct store *store, const struct s3_write *writes, size_t count,
                    struct error *err)
{
    return store->s3->write(store->s3, writes, count, err);
}

bool remote_delete(struct store *store, const char *const *names, size_t count, struct error *err)
{
    return store->s3->remove(store->s3, names, count, err);
}
