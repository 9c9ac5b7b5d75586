/* message.h: one record of a keyed table, taken apart by its format's decoder.
 * `{0}` with a shape, a finder and a rejection is ready. One thread at a time. */
#pragma once

#include "formats/carried.h"
#include "formats/changes.h"
#include "formats/key_finder.h"
#include "formats/rejection.h"
#include "records/record.h"

enum { MESSAGE_EDITS_MAX = 50000 };

/* Images are JSON objects, with JSON_PADDING_BYTES after them. */
struct edit {
    enum change_op op;
    struct bytes image;
    /* For an upsert, earlier values, which may hold another key. For a delete, where else its key
     * may be. NULL if there is none. */
    struct bytes other;
    bool lacks_sequence; /* whatever the image says */
    bool is_half;        /* of a change of key, whose delete and upsert each have a message */
};

struct message {
    /* For the decoder's use. */
    struct shape *shape;
    struct key_finder *finder;
    struct rejection *rejection;
    struct json_walk walk;
    struct carried_cache cache;
    struct buffer key_text;
    struct buffer image_text;
    bool wants_key; /* there is no tarn.key */
    bool has_sequence;

    /* What it found. */
    struct edit *edits;
    size_t edit_count;
    size_t edit_capacity;
    struct carried *carried; /* or NULL */
    struct buffer key_names; /* if `wants_key`: each with a NUL after it */
    size_t key_count;
    struct buffer unavailable; /* likewise: columns that its upsert leaves as they are */
};

void message_reset(struct message *message);
void message_free(struct message *message);

/* These and the decoders are false, with the rejection set, if the record is a dead letter. */
bool message_add_edit(struct message *message, struct edit edit);
/* Starts the walk on the record's value, and checks where it ended. */
bool message_open(struct message *message, const struct record *record);
bool message_close(struct message *message, const struct record *record);
/* Takes a NULL text. */
bool message_set_types(struct message *message, carried_parser *parse, struct bytes text);
/* Adds a delete of the row that a record's key names. */
bool message_delete_key(struct message *message, struct bytes key);

void message_add_key_name(struct message *message, struct bytes name);
/* Adds the strings of a checked array, or the members' names of a checked object. Takes NULL. */
void message_add_key_names(struct message *message, struct bytes names);

typedef bool message_decoder(struct message *message, const struct record *record);

/* Leaves a value unchecked, since the shredder reads all of it anyway. */
message_decoder plain_decode;
message_decoder debezium_decode;
message_decoder canal_decode;
message_decoder maxwell_decode;
