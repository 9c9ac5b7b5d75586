#include "base/file.h"

bool file_replace(struct io *io, const char *path, const char *draft, struct bytes contents,
                  struct error *err)
{
    struct io_file *file = NULL;
    /* Always a new file: one whose sync once failed can never be trusted. */
    bool ok = (io->remove(io, draft, err) || err->code == ERROR_NOT_FOUND) &&
              io->open(io, draft, IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &file, err) &&
              io->write(io, file, 0, contents, err) && io->sync(io, file, err) &&
              io->rename(io, draft, path, err) && io_sync_parent(io, path, err);
    if (file)
        io->close(io, file);
    return ok;
}
