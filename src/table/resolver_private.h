/* What resolver.c, which keeps the keys, shares with apply.c, which decides each change. */
#pragma once

#include "table/key.h"
#include "table/merge.h"
#include "table/overlay.h"
#include "table/resolver.h"

/* What is known of a waiting change beside itself. */
struct waiting {
    struct stream_mark mark;
    struct origin origin;
    struct digest key;
    size_t hit; /* in `hits`, if the overlay did not have the key */
};

/* What moves from the overlay to the index. Kept from run to run, since fresh pages are costly. */
struct harvest {
    struct buffer rows;
    struct buffer offsets;
    struct buffer places;
    struct buffer entries;
};

struct resolver {
    const struct topic *topic;
    struct keystore *keystore;
    struct build *build;
    struct store *store;
    struct rows *rows;
    uint32_t first_file; /* the ledger's number for the build's first partition */
    struct key_hasher hasher;
    struct overlay overlay;
    struct harvest harvest;
    struct resolved result;

    struct merger *merger;
    const struct field *sequence; /* NULL without tarn.sequence, and until its column exists */
    size_t sequence_index;
    const struct field *row_id; /* NULL before format 3 */
    const struct column *kafka;
    bool is_keyed_by_columns;
    bool has_changelog;
    bool needs_rows; /* every change has to be compared with the row before it */
    struct changelog changelog;

    struct rivals *rivals; /* of the waiting changes, or NULL */
    struct changes changes;
    struct waiting *waiting;
    struct digest *missed;
    struct index_hit *hits;
    size_t capacity; /* of those three */
    size_t noted_count;
    size_t applied_count;

    uint64_t truncated_count; /* rows that the truncate in hand has put in the changelog */
    struct digest truncated_key;

    struct buffer old;
    struct buffer given;
    struct buffer merged;
    struct buffer inherited; /* what a CHANGE_RECALL has found for the change after it */
};

/* The latest version of a key. */
struct version {
    enum { VERSION_NONE, VERSION_BUFFERED, VERSION_PLACED, VERSION_DELETED } state;
    struct overlay_slot *slot;   /* the key's, used or not */
    const struct index_hit *hit; /* NULL if the overlay has the key */
    uint32_t until_s;            /* for VERSION_DELETED: when it may be forgotten */
};

struct version resolver_version(const struct resolver *resolver, struct digest key,
                                const struct index_hit *hit);
/* Appends the version's packed row or, for a deleted key, what remains of it. */
bool resolver_read(struct resolver *resolver, const struct version *version, struct buffer *out,
                   struct error *err);

/* Applies any change but a truncate. */
bool apply_change(struct resolver *resolver, const struct change *change,
                  const struct waiting *waiting, struct outbox *changelog, struct mishaps *mishaps,
                  struct error *err);
/* `ordinal` counts the changelog records of the waiting change's record. */
void apply_emit(struct resolver *resolver, const struct waiting *waiting, uint64_t ordinal,
                struct bytes before, struct bytes after, struct outbox *changelog);
