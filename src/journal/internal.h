/* internal.h: what the journal's files share. */
#pragma once

#include <pthread.h>

#include "journal/format.h"
#include "journal/index.h"
#include "journal/ring.h"
#include "journal/shelves.h"

#define SEGMENT_SUFFIX ".log"
#define INDEX_SUFFIX ".index"
#define TORN_SUFFIX ".torn"

struct segment {
    struct segment_id id;
    int64_t first_ms, last_ms;
    int64_t time_max_ms;  /* the greatest of its keys' */
    struct filter filter; /* empty while it is active */
    struct index *index;  /* always there while it is active; afterwards a cache */
    uint64_t last_use;
    /* It has had its last direct write, so the page cache cannot hold stale bytes of it. */
    bool is_cached;
};

/* A frame that is not yet durable. Its memory mirrors whole blocks of the file. */
struct frame {
    struct chunk *chunk;
    uint8_t *data; /* its header, as far into a block as it will be in the file */
    size_t size;
    uint64_t position;
    uint32_t entries_crc;
    bool starts_segment;
    bool wants_cache;
    struct frame *next;
};

enum flush_outcome { FLUSH_DURABLE, FLUSH_REFUSED, FLUSH_BROKEN };

/* One write and sync. The journal's thread owns it between the two posts of its task. */
struct flush {
    struct task task;
    struct frame *frames;
    struct segment_id segment; /* ends where the frames begin */
    struct segment_id sealed;  /* the segment before, if `sealed_index` is not empty */
    struct buffer sealed_index;
    bool is_cached; /* as its segment */
    enum flush_outcome outcome;
    struct error error;
    uint64_t free_bytes;

    /* These last from one flush to the next. */
    struct io_file *file;
    uint64_t file_start;
    bool file_is_cached;
    bool name_synced;
    uint8_t last_block[IO_BLOCK_BYTES]; /* the durable bytes of the block where the file ends */
};

/* Where the next append goes. */
struct tail {
    uint64_t end;
    uint64_t segment_start;
    size_t entry_count;   /* indexed ones, in that segment */
    struct frame *frames; /* waiting for a flush */
    struct frame *open;   /* the last of them */
    size_t added_bytes;   /* after the open frame's size, by the append in the making */
};

struct journal {
    const struct runtime *runtime;
    struct io *io;
    char *folder;
    uint64_t segment_bytes;
    struct journal_hooks hooks;

    /* Guards this block. Only the loop adds and removes segments or moves their ends, so it reads
     * those without the lock. */
    pthread_mutex_t lock;
    struct segment **segments;
    size_t segment_count;
    size_t cached_index_bytes;
    uint64_t use_clock;
    struct ring ring;

    struct shelves shelves;
    _Atomic uint64_t disk_read_bytes;

    /* The rest is the loop's. */
    struct tail tail;
    struct journal_append *first_append, *last_append;
    struct task step;
    bool step_posted;
    bool flushing;
    bool unconfirmed; /* no frame says yet that the last entries were synced */
    bool refusing;    /* the last write failed */
    struct error failure;
    int64_t last_flush_ms;
    uint64_t sealed_bytes; /* discarded segments count until their files go */
    uint64_t discarded_bytes;
    uint64_t free_bytes;
    uint64_t sync_count;
    struct segment_id *discarded;
    size_t discarded_count;
    struct flush flush;
};

static inline void journal_lock(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
}

static inline void journal_unlock(struct journal *journal)
{
    pthread_mutex_unlock(&journal->lock);
}

static inline struct segment *journal_active(const struct journal *journal)
{
    return journal->segments[journal->segment_count - 1];
}

static inline bool query_matches(const struct journal_query *query, const struct journal_key *key)
{
    return (query->partition == JOURNAL_ANY_PARTITION || query->partition == key->partition) &&
           journal_key_next_offset(key) > query->offset_min && key->time_ms >= query->time_min_ms;
}

/* Where a query's offset lies, seen from one segment or parcel. */
enum probe { PROBE_ABSENT, PROBE_EARLIER, PROBE_HERE, PROBE_LATER };

/* Takes its keys from the last to the first. True at the one that settles the matter. */
static inline bool probe_key(const struct journal_query *query, const struct journal_key *key,
                             enum probe *probe)
{
    if (key->partition != query->partition)
        return false;
    if (key->base_offset > query->offset_min) {
        *probe = PROBE_EARLIER;
        return false;
    }
    bool passed = journal_key_next_offset(key) <= query->offset_min;
    *probe = passed && *probe == PROBE_ABSENT ? PROBE_LATER : PROBE_HERE;
    return true;
}

/* reader.c: steps to the first of `count` items. Call it for each in turn. */
void reader_step_to(struct journal_reader *reader, struct segment_id segment,
                    const struct index_item *items, size_t count);

enum { JOURNAL_ANY_TOPIC = 0 }; /* for segment_next */

/* segments.c. Those that change the list or an index need the lock. */

/* The caller frees it. */
char *segment_path(const struct journal *journal, struct segment_id id, const char *suffix);
/* Gives the suffix, or NULL if `name` belongs to no segment. */
const char *segment_parse_name(const char *name, struct segment_id *out);
/* ERROR_CORRUPT, with the file, the offset and the remedy. */
bool segment_damaged(const struct journal *journal, struct segment_id id, uint64_t offset,
                     struct error *err);
/* Adds a segment with no index at the end of the list. */
struct segment *segment_push(struct journal *journal, struct segment_id id);
/* Adds an empty active segment. */
void segment_start(struct journal *journal, uint64_t start, uint32_t salt);
uint32_t segment_new_salt(struct journal *journal);
void segment_free(struct segment *segment);
/* Adds an intact frame to the active segment. */
void segment_add_frame(struct journal *journal, struct bytes frame);
/* Seals the active segment, which must be followed by another, and gives its index file. */
void segment_seal(struct journal *journal, struct buffer *index_file);
/* Blocks, and needs no lock. A failure is harmless. */
void segment_save_index(struct journal *journal, struct segment_id id, struct bytes index_file);
/* The place in the list of the first segment that ends after `position`, or the count. */
size_t segment_find(const struct journal *journal, uint64_t position);
/* The first segment that overlaps the query's range and may hold a match, with its index loaded.
 * Gives up the lock meanwhile if it must block. */
enum journal_status segment_next(struct journal *journal, const struct journal_query *query,
                                 struct segment **out, struct error *err);

/* scan.c: one pass over a segment's file. Blocks. */

struct scan {
    struct journal *journal;
    struct segment_id id; /* its end is that of the last frame given */
    uint64_t synced;      /* what that frame says was synced before it */
    struct io_file *file;
    uint64_t file_size;
    uint8_t *window;
    uint64_t window_offset;
    size_t window_size, window_capacity;
};

/* Call scan_close whether or not this succeeds. */
bool scan_open(struct scan *scan, struct journal *journal, struct segment_id id, struct error *err);
void scan_close(struct scan *scan);
/* Gives the next frame, header included, or no bytes if no intact one follows. */
bool scan_next(struct scan *scan, struct bytes *frame, struct error *err);
/* At least `size` bytes from `offset`, or all that the file has. They last until the next call. */
bool scan_view(struct scan *scan, uint64_t offset, size_t size, struct bytes *out,
               struct error *err);
/* Whether a later frame says that the bytes where the scan stopped had been synced. */
bool scan_stopped_below_sync(struct scan *scan, bool *out, struct error *err);

/* Steps through the entries of an intact frame at `position`. Start `*at` at 0. */
static inline bool frame_next_entry(struct bytes frame, uint64_t position, size_t *at,
                                    struct journal_entry *out)
{
    size_t offset = FRAME_HEADER_BYTES + *at;
    if (offset >= frame.size)
        return false;
    *out = entry_load(frame.data + offset, position + offset);
    *at += JOURNAL_ENTRY_HEADER_BYTES + out->payload.size;
    return true;
}

/* sift.c. None needs the lock. */

struct sifting;

struct sifted_segment {
    struct segment_id id;     /* with none left, it is empty and ends where the range does */
    struct index_item *items; /* those in the range, for the caller to free */
    size_t count;
};

/* Blocks. The next segment that may have some of the range. */
bool sift_list_segment(struct journal *journal, const struct sifting *sifting,
                       struct sifted_segment *out, struct error *err);
/* The next parcel that does, for parcel_close; or NULL. */
struct parcel *sift_hold_parcel(struct journal *journal, const struct sifting *sifting);
void sift_pass(struct sifting *sifting, uint64_t position);

/* flush.c. Blocks. */

void flush_run(struct journal *journal, struct flush *flush);
/* Leaves the first `size` bytes of the file, then zeros to the end of a block, durably. */
bool flush_cut_file(struct io *io, struct io_file *file, uint64_t size, struct error *err);

/* append.c */

/* Forgets all frames that wait for a flush, so that the next append follows the durable end. */
void tail_reset(struct journal *journal);

/* checkpoint.c. Blocks. Fills the list with the sealed segments and calls the restore hook. */

struct restart {
    uint64_t segment_start; /* of the first segment to replay */
    uint64_t position;      /* entries up to here are in the restored state */
};

/* Whether `name` is an edition of the list of parcels that the checkpoint does not name. */
bool checkpoint_outdates(const struct journal *journal, const char *name);
bool checkpoint_load(struct journal *journal, struct restart *out, struct error *err);
