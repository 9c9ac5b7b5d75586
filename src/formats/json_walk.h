/* json_walk.h: steps through an object's text, checking it, and into the parts that the caller
 * chooses. After a fault every step is false. `{0}` is ready to start. One thread at a time.
 *
 *     for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++) */
#pragma once

#include "formats/json_scan.h"

struct json_walk {
    struct json_scan scan;
    const uint8_t *at; /* NULL after a fault */
    struct buffer name;
    struct buffer value;
};

/* `text` is an object from json_object_text, or any value of a text that has been checked. */
void json_walk_start(struct json_walk *walk, struct bytes text);
void json_walk_free(struct json_walk *walk);

/* Moves to the value of member `index`, or past the object's end, where it is false. Index 0 opens
 * the object that the walk is at. `*name` lasts until the next member. */
bool json_walk_member(struct json_walk *walk, size_t index, struct json_token *name);
/* The same for an array. */
bool json_walk_element(struct json_walk *walk, size_t index);
/* Moves past a value. Its `text` lasts until the next. */
bool json_walk_value(struct json_walk *walk, struct json_token *out);
/* Whether the walk has passed the object that it started at, and nothing followed. */
bool json_walk_end(struct json_walk *walk);

static inline bool json_token_is(const struct json_token *token, const char *text)
{
    return token->kind == JSON_KIND_STRING && bytes_equal(token->text, bytes_of(text));
}
