/* part.h: the files of an index. Each is written once, from start to end, and goes when its last
 * holder releases it. A tiny one never becomes a file: it stays in memory, and versions carry it.
 */
#pragma once

#include "index/index.h"

enum { PART_INLINE_BYTES_MAX = 8192, PART_NAME_BYTES = 17 };

/* What the parts and runs of one index share. */
struct home {
    struct io *io;
    char *folder;
    bool rows_are_hot;
    bool keeps_files; /* releasing a part leaves its file */
    uint64_t next_id; /* starts at random, so that no name returns with other contents */
    uint64_t disk_bytes;

    struct index_budget *budget;
    size_t held_bytes;      /* this index's share of the budget */
    struct index_run *runs; /* all that exist, in no order */
};

enum part_state {
    PART_INLINE,
    PART_UNSYNCED,
    PART_SYNCED,
    PART_LOST, /* a sync failed */
};

enum part_route { PART_CACHED, PART_DIRECT, PART_ROUTE_COUNT };

struct part {
    struct home *home;
    uint64_t id;
    uint64_t size;
    unsigned holders;
    enum part_state state;
    uint8_t *contents;                       /* if inline */
    struct io_file *files[PART_ROUTE_COUNT]; /* opened on first use */
};

static inline uint64_t round_to_blocks(uint64_t size)
{
    return (size + IO_BLOCK_BYTES - 1) / IO_BLOCK_BYTES * IO_BLOCK_BYTES;
}

/* An empty one to append to. */
struct part *part_new(struct home *home);
/* One that a version names. `contents` is NULL for a file, and is otherwise copied. */
struct part *part_stored(struct home *home, uint64_t id, uint64_t size, const uint8_t *contents);
struct part *part_hold(struct part *part);
void part_release(struct part *part); /* takes NULL */

void part_name(uint64_t id, char out[PART_NAME_BYTES]);
/* Always ERROR_CORRUPT. */
bool part_damaged(const struct part *part, struct error *err);

/* Pads to whole blocks, in `data` itself, which must be aligned and have the room. */
bool part_append(struct part *part, enum part_route route, uint8_t *data, size_t size, bool is_last,
                 struct error *err);
bool part_sync(struct part *part, struct error *err);
/* Closes the descriptors that can be opened again. */
void part_rest(struct part *part);

/* ERROR_CORRUPT unless the file is there at its full size. */
bool part_check(struct part *part, struct error *err);
bool part_read(struct part *part, enum part_route route, uint64_t offset, void *out, size_t size,
               struct error *err);
/* As io's try_read. */
bool part_try_read(struct part *part, uint64_t offset, void *out, size_t size);
