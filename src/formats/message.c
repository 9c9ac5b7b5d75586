#include "formats/message.h"

#include <stdlib.h>

void message_reset(struct message *message)
{
    message->edit_count = 0;
    message->carried = NULL;
    message->key_names.size = 0;
    message->key_count = 0;
    message->unavailable.size = 0;
    if (message->cache.count)
        carried_cache_trim(&message->cache);
}

void message_free(struct message *message)
{
    json_walk_free(&message->walk);
    carried_cache_free(&message->cache);
    buffer_free(&message->key_text);
    buffer_free(&message->image_text);
    free(message->edits);
    buffer_free(&message->key_names);
    buffer_free(&message->unavailable);
}

bool message_add_edit(struct message *message, struct edit edit)
{
    if (UNLIKELY(message->edit_count == message->edit_capacity)) {
        message->edit_capacity = 2 * message->edit_capacity + 1;
        message->edits = mem_resize(message->edits, message->edit_capacity, sizeof edit);
    }
    message->edits[message->edit_count++] = edit;
    return message->edit_count <= MESSAGE_EDITS_MAX ||
           reject(message->rejection, "too_large",
                  "The message has over %d rows. Send fewer in each.", MESSAGE_EDITS_MAX);
}

bool message_open(struct message *message, const struct record *record)
{
    struct bytes text;
    if (!json_object_text(record->value, &text))
        return reject_non_object(message->rejection, record->value);
    json_walk_start(&message->walk, text);
    return true;
}

bool message_close(struct message *message, const struct record *record)
{
    return json_walk_end(&message->walk) ||
           reject_malformed(message->rejection, record->value, &message->walk.scan);
}

bool message_set_types(struct message *message, carried_parser *parse, struct bytes text)
{
    if (text.size > CARRIED_TEXT_BYTES_MAX)
        return reject(message->rejection, "too_large",
                      "The message's schema is over %d MiB. Capture fewer columns.",
                      CARRIED_TEXT_BYTES_MAX >> 20);
    if (text.data)
        message->carried = carried_cache_get(&message->cache, message->shape, parse, text);
    return true;
}

bool message_delete_key(struct message *message, struct bytes key)
{
    if (!key.data)
        return reject(message->rejection, "missing_key",
                      "The value is null, which deletes a row, but the record has no key. "
                      "Send the row's key as the record's.");
    if (!key_to_object(message->finder, key, &message->key_text))
        return reject(message->rejection, "invalid_key",
                      "The record's key names no row. Send a JSON object of the key's columns or, "
                      "for a key of one column, its value as text.");
    return message_add_edit(
        message, (struct edit){.op = CHANGE_DELETE, .image = buffer_bytes(&message->key_text)});
}

void message_add_key_name(struct message *message, struct bytes name)
{
    if (++message->key_count > KEY_COLUMNS_MAX)
        return;
    if (shape_can_name(name)) /* Otherwise the name is empty, and is refused. */
        buffer_append(&message->key_names, name.data, name.size);
    buffer_byte(&message->key_names, 0);
}

void message_add_key_names(struct message *message, struct bytes names)
{
    if (!names.data || !message->wants_key)
        return;
    struct json_walk *walk = &message->walk;
    struct json_token name;
    struct json_token value;
    json_walk_start(walk, names);
    if (names.data[0] == '{') {
        for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++)
            message_add_key_name(message, name.text);
    } else if (names.data[0] == '[') {
        for (size_t i = 0; json_walk_element(walk, i) && json_walk_value(walk, &name); i++)
            message_add_key_name(message, name.kind == JSON_KIND_STRING ? name.text : bytes_of(""));
    }
}

bool plain_decode(struct message *message, const struct record *record)
{
    struct edit edit = {.op = CHANGE_UPSERT};
    if (!record->value.data)
        return message_delete_key(message, record->key);
    if (UNLIKELY(!json_object_text(record->value, &edit.image)))
        return reject_non_object(message->rejection, record->value);
    return message_add_edit(message, edit);
}
