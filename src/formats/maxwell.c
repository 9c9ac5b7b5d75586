/* Maxwell's messages:
 *
 *   {"type": "insert" | "update" | "delete" | "bootstrap-insert", "data": row,
 *    "old": earlier values, "primary_key_columns": ["id"]}
 *
 * The record's key is {"database": ..., "table": ..., "pk.id": 1}, or [database, table, [{"id":
 * 1}]].
 */
#include "formats/message.h"

#define KEY_PREFIX "pk."

enum maxwell_type {
    MAXWELL_UNKNOWN,
    MAXWELL_INSERT,
    MAXWELL_UPDATE,
    MAXWELL_DELETE,
    MAXWELL_NOTICE
};

static bool starts_with(struct bytes text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static enum maxwell_type find_type(const struct json_token *token)
{
    if (json_token_is(token, "insert") || json_token_is(token, "bootstrap-insert"))
        return MAXWELL_INSERT;
    if (json_token_is(token, "update"))
        return MAXWELL_UPDATE;
    if (json_token_is(token, "delete"))
        return MAXWELL_DELETE;
    bool is_notice = starts_with(token->text, "bootstrap-") || starts_with(token->text, "table-") ||
                     starts_with(token->text, "database-") || json_token_is(token, "ddl") ||
                     json_token_is(token, "heartbeat");
    return is_notice ? MAXWELL_NOTICE : MAXWELL_UNKNOWN;
}

/* Copies those members of the walk's object whose names have the prefix, without it. */
static void copy_members(struct json_walk *walk, const char *prefix, struct buffer *out)
{
    size_t skip = strlen(prefix);
    struct json_token name;
    struct json_token value;
    for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++) {
        if (!starts_with(name.text, prefix))
            continue;
        if (out->size > 1)
            buffer_byte(out, ',');
        buffer_json_string(out, bytes_make(name.text.data + skip, name.text.size - skip));
        buffer_byte(out, ':');
        buffer_append(out, value.source.data, value.source.size);
    }
}

static void copy_array_key(struct json_walk *walk, struct buffer *out)
{
    struct json_token ignored;
    for (size_t i = 0; json_walk_element(walk, i); i++) {
        if (*walk->at != '[') {
            (void)json_walk_value(walk, &ignored);
            continue;
        }
        for (size_t j = 0; json_walk_element(walk, j); j++) {
            if (*walk->at == '{')
                copy_members(walk, "", out);
            else
                (void)json_walk_value(walk, &ignored);
        }
    }
}

/* The columns in the record's key, as an object in `image_text`; NULL if it has none. */
static struct bytes read_key(struct message *message, struct bytes key)
{
    struct json_walk *walk = &message->walk;
    struct buffer *out = &message->image_text;
    struct bytes text;
    out->size = 0;
    buffer_byte(out, '{');
    if (json_object_text(key, &text)) {
        json_walk_start(walk, text);
        copy_members(walk, KEY_PREFIX, out);
    } else if (starts_with(key, "[")) {
        message->key_text.size = 0;
        buffer_append(&message->key_text, key.data, key.size);
        buffer_byte(&message->key_text, '}'); /* The scanner needs one after any text. */
        json_walk_start(walk, bytes_make(message->key_text.data, key.size));
        copy_array_key(walk, out);
    }
    if (out->size == 1 || !walk->at)
        return (struct bytes){0};
    buffer_byte(out, '}');
    return buffer_bytes(out);
}

static bool decode_tombstone(struct message *message, const struct record *record)
{
    if (message->has_sequence) /* as for Debezium's */
        return true;
    struct bytes key = read_key(message, record->key);
    message_add_key_names(message, key);
    return message_delete_key(message, key.data ? key : record->key);
}

bool maxwell_decode(struct message *message, const struct record *record)
{
    if (!record->value.data)
        return decode_tombstone(message, record);
    struct json_walk *walk = &message->walk;
    struct json_token name;
    struct json_token value;
    enum maxwell_type type = MAXWELL_UNKNOWN;
    struct edit edit = {0};
    struct bytes key_names = {0};
    TRY(message_open(message, record));
    for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++) {
        if (json_token_is(&name, "type"))
            type = find_type(&value);
        else if (json_token_is(&name, "data") && value.kind == JSON_KIND_OBJECT)
            edit.image = value.source;
        else if (json_token_is(&name, "old") && value.kind == JSON_KIND_OBJECT)
            edit.other = value.source;
        else if (json_token_is(&name, "primary_key_columns") && value.kind == JSON_KIND_ARRAY)
            key_names = value.source;
    }
    TRY(message_close(message, record));
    if (type == MAXWELL_NOTICE)
        return true;
    if (type == MAXWELL_UNKNOWN || !edit.image.data)
        return reject(message->rejection, "invalid_change",
                      "The message lacks a row in \"data\", or a \"type\" such as insert, update "
                      "or delete. Send Maxwell's messages.");
    if (message->wants_key)
        message_add_key_names(message, key_names.data ? key_names : read_key(message, record->key));
    edit.op = type == MAXWELL_DELETE ? CHANGE_DELETE : CHANGE_UPSERT;
    if (type != MAXWELL_UPDATE)
        edit.other = (struct bytes){0};
    return message_add_edit(message, edit);
}
