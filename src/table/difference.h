/* difference.h: how a keyed table's changelog comes to report an edit. Calls block.
 *
 * Uncommitted records apply on top of an edit, and their changes are in the changelog already. So
 * before the edit, the row that each key concerned has after those records is stored. After it the
 * writer takes the same records again, in silence, and reports each row that has come out another
 * way. All this is a function of what is stored, so a restart repeats and omits nothing.
 *
 * Until the table commits past it, the WRITER STATE of commit.h has one more member:
 *
 *   "edit": {"position": 7, "ordinal": 0, "ms": 1717200000123, "folder": URI, "count": 1}
 *
 * `position` is the end of those records, and `ordinal` counts the keys of earlier edits there. The
 * last two go once all is reported. Until then the folder has `count` objects, named from 0.
 *
 * DIFFERENCE OBJECT, version 1. After the 8 bytes "TARNDIF1" and a little-endian CRC-32C of the
 * rest come, for each key: its digest as two little-endian halves, high first; one byte, 1 if the
 * row was cut; and the key and the row as the changelog spells them, each after a varint size. */
#pragma once

#include "table/draft.h"

/* The last edit, as a topic's writer state has it. `{0}` is none. */
struct difference {
    struct stream_mark floor; /* the changelog has all that records make up to here */
    int64_t made_ms;
    char *folder; /* NULL once all is reported */
    size_t object_count;

    /* How far the report has come. */
    size_t next_object;
    struct buffer object;
    size_t offset;
    uint64_t key_count;
};

void difference_read(const struct topic *topic, struct difference *out);
void difference_free(struct difference *difference); /* leaves none */
/* The topic's writer state with this edit, for the caller to free. */
char *difference_format_state(const struct topic *topic, const struct difference *difference);

/* Begins one for an edit that comes after `position`, when the changelog has reached `mark`. */
void difference_begin(struct difference *difference, const struct topic *topic, struct store *store,
                      struct position position, struct stream_mark mark, int64_t now_ms);
/* Notes the rows that these keys have in `draft`, or that they have none if that is NULL. No key
 * may come twice. Objects are added to `written`. */
bool difference_add(struct difference *difference, struct draft *draft, const struct digest *keys,
                    size_t count, struct store *store, struct object_list *written,
                    struct error *err);
bool difference_finish(struct difference *difference, struct store *store,
                       struct object_list *written, struct error *err);

/* With `draft` at the edit's position: reports some keys, and sets `*done` if none was left. */
bool difference_report(struct difference *difference, struct draft *draft, struct store *store,
                       struct outbox *changelog, bool *done, struct error *err);
/* Once the last edit is settled: deletes its objects, and any that a crash left of earlier ones. */
bool difference_delete_all(const struct topic *topic, struct store *store, struct error *err);
