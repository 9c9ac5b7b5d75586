/* Canal's flat messages, which TiCDC also writes. Every value is a string or null.
 *
 *   {"type": "INSERT" | "UPDATE" | "DELETE", "isDdl": false, "pkNames": ["id"],
 *    "mysqlType": {"id": "bigint(20)"}, "data": [row, ...], "old": [earlier values, ...]} */
#include "formats/message.h"
#include "formats/mysql_types.h"

enum canal_type {
    CANAL_UNKNOWN,
    CANAL_INSERT,
    CANAL_UPDATE,
    CANAL_DELETE,
    CANAL_TRUNCATE,
    CANAL_NOTICE
};

static enum canal_type find_type(const struct json_token *token)
{
    static const struct {
        const char *name;
        enum canal_type type;
    } types[] = {
        {"INSERT", CANAL_INSERT},   {"UPDATE", CANAL_UPDATE},     {"DELETE", CANAL_DELETE},
        {"INIT", CANAL_INSERT},     {"TRUNCATE", CANAL_TRUNCATE}, {"TIDB_WATERMARK", CANAL_NOTICE},
        {"QUERY", CANAL_NOTICE},    {"MHEARTBEAT", CANAL_NOTICE}, {"GTID", CANAL_NOTICE},
        {"XACOMMIT", CANAL_NOTICE}, {"XAROLLBACK", CANAL_NOTICE},
    };
    for (size_t i = 0; i < ARRAY_COUNT(types); i++)
        if (json_token_is(token, types[i].name))
            return types[i].type;
    return CANAL_UNKNOWN;
}

struct flat {
    enum canal_type type;
    bool is_ddl;
    bool has_data;
    bool has_bad_row;
    struct bytes key_names;
    struct bytes types;
    struct bytes old;
    struct bytes extension;
};

/* The type may come later, so each row is an upsert for now. */
static bool read_rows(struct message *message, struct flat *flat)
{
    struct json_token row;
    flat->has_data = true;
    message->edit_count = 0;
    for (size_t i = 0;
         json_walk_element(&message->walk, i) && json_walk_value(&message->walk, &row); i++) {
        flat->has_bad_row |= row.kind != JSON_KIND_OBJECT;
        TRY(message_add_edit(message, (struct edit){.op = CHANGE_UPSERT, .image = row.source}));
    }
    return true;
}

static void take_member(struct flat *flat, const struct json_token *name,
                        const struct json_token *value)
{
    if (json_token_is(name, "type"))
        flat->type = find_type(value);
    else if (json_token_is(name, "isDdl"))
        flat->is_ddl = bytes_equal(value->text, bytes_of("true"));
    else if (json_token_is(name, "pkNames") && value->kind == JSON_KIND_ARRAY)
        flat->key_names = value->source;
    else if (json_token_is(name, "old") && value->kind == JSON_KIND_ARRAY)
        flat->old = value->source;
    else if (json_token_is(name, "_tidb") && value->kind == JSON_KIND_OBJECT)
        flat->extension = value->source;
}

static bool read_flat(struct message *message, struct flat *flat)
{
    struct json_walk *walk = &message->walk;
    struct json_token name;
    struct json_token value;
    for (size_t i = 0; json_walk_member(walk, i, &name); i++) {
        if (json_token_is(&name, "data") && *walk->at == '[')
            TRY(read_rows(message, flat));
        else if (json_token_is(&name, "mysqlType"))
            (void)carried_cache_skip(&message->cache, walk, &flat->types);
        else if (json_walk_value(walk, &value))
            take_member(flat, &name, &value);
    }
    return true;
}

static void pair_old_rows(struct message *message, struct bytes old)
{
    struct json_walk *walk = &message->walk;
    struct json_token row;
    json_walk_start(walk, old);
    for (size_t i = 0;
         i < message->edit_count && json_walk_element(walk, i) && json_walk_value(walk, &row); i++)
        if (row.kind == JSON_KIND_OBJECT)
            message->edits[i].other = row.source;
}

/* TiCDC can send the key alone in place of a large row. */
static bool is_abridged(struct json_walk *walk, struct bytes extension)
{
    TRY(extension.data);
    struct json_token name;
    struct json_token value;
    json_walk_start(walk, extension);
    for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++)
        if ((json_token_is(&name, "onlyHandleKey") && bytes_equal(value.text, bytes_of("true"))) ||
            (json_token_is(&name, "claimCheckLocation") && value.kind == JSON_KIND_STRING &&
             value.text.size > 0))
            return true;
    return false;
}

bool canal_decode(struct message *message, const struct record *record)
{
    struct flat flat = {0};
    TRY(message_open(message, record) && read_flat(message, &flat) &&
        message_close(message, record));
    if (flat.type == CANAL_TRUNCATE || flat.type == CANAL_NOTICE || flat.is_ddl) {
        message->edit_count = 0;
        return flat.type != CANAL_TRUNCATE ||
               message_add_edit(message, (struct edit){.op = CHANGE_TRUNCATE});
    }
    if (flat.type == CANAL_UNKNOWN)
        return reject(message->rejection, "invalid_change",
                      "The message is not DDL, and its \"type\" is none of INSERT, UPDATE and "
                      "DELETE. Send Canal's flat messages.");
    if (!flat.has_data || flat.has_bad_row)
        return reject(
            message->rejection, "invalid_change",
            "The message's \"data\" is not an array of rows. Send Canal's flat messages.");
    if (flat.type != CANAL_DELETE && is_abridged(&message->walk, flat.extension))
        return reject(message->rejection, "invalid_change",
                      "TiCDC left all but the key out of a large row. Raise max.message.bytes, and "
                      "the changefeed's max-message-bytes.");
    if (flat.type == CANAL_UPDATE && flat.old.data)
        pair_old_rows(message, flat.old);
    for (size_t i = 0; flat.type == CANAL_DELETE && i < message->edit_count; i++)
        message->edits[i].op = CHANGE_DELETE;
    message_add_key_names(message, flat.key_names);
    return message_set_types(message, mysql_parse_types, flat.types);
}
