/* notes.h: a job's progress, as named values that change with the commit of a transaction. Unlike a
 * group's offsets they belong to no topic, and Kafka's clients cannot see or delete them. As in
 * stream.h, call on the loop. */
#pragma once

#include "base/map.h"
#include "stream/stream.h"

enum { NOTES_BYTES_MAX = 64 << 20 }; /* of memory, for all owners together */

/* Appends to what a commit's `notes` takes. An empty value removes the note. Any thread. */
void notes_add(struct buffer *changes, struct bytes name, struct bytes value);
/* Whether the changes are well formed. Any thread. */
bool notes_are_valid(struct bytes changes);

/* The notes of a transactional id, from name to `struct buffer`; NULL if it has none. They outlast
 * the id. Valid until the caller returns to the loop. */
const struct map *stream_notes(struct stream *stream, struct bytes owner);
void stream_forget_notes(struct stream *stream, struct bytes owner, struct stream_request *request);
