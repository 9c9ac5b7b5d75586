/* resolver.h: applies a keyed table's changes: finds each key's row, decides which version stands,
 * and deletes the other by its position. Calls block; one thread at a time.
 *
 * Records are decoded into the build's buffer a few hundred at a time and then resolved together,
 * so that their look-ups overlap. A row that is replaced while still in the buffer is never
 * written. A resolver lasts as long as its build. After a failure both can only be freed. */
#pragma once

#include "formats/changes.h"
#include "formats/tally.h"
#include "table/build.h"
#include "table/changelog.h"
#include "table/keystore.h"
#include "table/outbox.h"
#include "table/rivals.h"
#include "table/tombstones.h"

struct resolver;

/* All three must outlive it. */
struct resolver *resolver_new(const struct topic *topic, struct keystore *keystore,
                              struct build *build, struct store *store);
void resolver_free(struct resolver *resolver); /* takes NULL */
size_t resolver_allocated(const struct resolver *resolver);

/* Where row_maker_add_changes adds. */
struct changes *resolver_changes(struct resolver *resolver);
/* Call after each record that may have added some. `mark` is the record's. */
void resolver_note_record(struct resolver *resolver, struct stream_mark mark,
                          const struct origin *origin);
/* Those of the transaction that the next changes belong to, or NULL. */
void resolver_set_rivals(struct resolver *resolver, struct rivals *rivals);
/* Whether enough changes wait, or one that must be the last. */
bool resolver_is_full(const struct resolver *resolver);
bool resolver_has_waiting(const struct resolver *resolver);
/* Forgets the waiting changes. */
void resolver_skip(struct resolver *resolver);
/* Applies the waiting changes, or stops early when `changelog` is full. */
bool resolver_run(struct resolver *resolver, struct workbench *bench, struct outbox *changelog,
                  struct mishaps *mishaps, struct error *err);

/* In place of build_make_run, when no changes wait: also moves the buffer's keys to the index. */
bool resolver_make_run(struct resolver *resolver, struct workbench *bench, bool is_last,
                       struct error *err);
/* Call after build_release_buffer. */
void resolver_release_buffer(struct resolver *resolver);

/* What has been done since the last commit. */
struct resolved {
    uint64_t change_count; /* of those that had an effect */
    int64_t row_count;     /* of the table, after them */
    bool truncated;
    uint32_t last_stored_s; /* when the journal stored the last record */
    struct tombstones tombstones;
};

const struct resolved *resolver_result(const struct resolver *resolver);
/* It spells rows under the build's schema. */
struct changelog *resolver_changelog(struct resolver *resolver);

/* Appends the packed row of each key to `rows`, and sets `ends[i]` to the size that has then been
 * reached: a key with no row adds nothing. No changes may wait. ERROR_LIMIT past `bytes_max`. */
bool resolver_look_up(struct resolver *resolver, const struct digest *keys, size_t count,
                      size_t bytes_max, struct buffer *rows, size_t *ends, struct error *err);
/* Fills `err` as that does past `bytes_max`. Returns false. */
bool resolver_refuse_size(size_t bytes_max, struct error *err);
