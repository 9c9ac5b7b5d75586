#include "targets/disk.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct disk disk_open(void)
{
    struct disk disk = {.sim = sim_new(1)};
    struct error err;
    disk.io = sim_io(disk.sim);
    fuzz_require_ok(store_open_local(disk.io, "/store", "/staging", &disk.store, &err), &err);
    return disk;
}

void disk_close(struct disk *disk)
{
    store_close(disk->store);
    sim_free(disk->sim);
}

void disk_write(struct disk *disk, const char *path, struct bytes contents)
{
    struct io *io = disk->io;
    struct io_file *file = NULL;
    struct error err;
    char *folder = mem_copy(path, (size_t)(strrchr(path, '/') - path));
    fuzz_require_ok(io_make_folders(io, folder, &err) &&
                        io->open(io, path, IO_WRITE | IO_CREATE, &file, &err) &&
                        io->truncate(io, file, 0, &err) &&
                        (contents.size == 0 || io->write(io, file, 0, contents, &err)),
                    &err);
    io->close(io, file);
    free(folder);
}

struct saving {
    struct disk *disk;
    const char *folder;
    struct saved_files *out;
};

static void save_name(void *context, const char *name, bool is_folder)
{
    struct saving *saving = context;
    char *path = mem_printf("%s/%s", saving->folder, name);
    if (is_folder) {
        disk_save(saving->disk, path, saving->out);
        free(path);
        return;
    }
    struct saved_file *file = ARRAY_PUSH(saving->out->items, saving->out->count);
    struct error err;
    file->path = path;
    fuzz_require_ok(io_read_file(saving->disk->io, path, SIZE_MAX, &file->contents, &err), &err);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct saved_file *)a)->path, ((const struct saved_file *)b)->path);
}

void disk_save(struct disk *disk, const char *folder, struct saved_files *out)
{
    struct error err;
    struct saving saving = {disk, folder, out};
    fuzz_require_ok(disk->io->list(disk->io, folder, save_name, &saving, &err), &err);
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, compare_paths);
}

void disk_restore(struct disk *disk, const struct saved_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        disk_write(disk, files->items[i].path, buffer_bytes(&files->items[i].contents));
}

const char *memory_file(struct bytes contents)
{
    static int file;
    static char path[64];
    if (!file) {
        file = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    fuzz_require(ftruncate(file, 0) == 0 &&
                 pwrite(file, contents.data, contents.size, 0) == (ssize_t)contents.size);
    return path;
}
