/* Debezium's change events, as Kafka Connect's JsonConverter writes them:
 *
 *   {"before": row, "after": row, "op": "c" | "r" | "u" | "d" | "t", "source": {...}, ...}
 *
 * Value and key may each be wrapped as {"schema": ..., "payload": ...}. */
#include "formats/connect_schema.h"
#include "formats/message.h"
#include "formats/number.h"

#define PLACEHOLDER "__debezium_unavailable_value"
#define SPELLING(text)                                                                             \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

/* What stands for a large value that an update left alone, in each type that can be large. */
static const struct bytes placeholders[] = {
    SPELLING("\"" PLACEHOLDER "\""),
    /* Bytes, in base64 and in hexadecimal. */
    SPELLING("\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\""),
    SPELLING("\"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565\""),
    /* Arrays of text, bytes and UUIDs. */
    SPELLING("[\"" PLACEHOLDER "\"]"),
    SPELLING("[\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"]"),
    SPELLING("[\"b68a35a7-17ad-35b3-af2a-ae46edb4545a\"]"),
    /* An hstore, as a map and as JSON text. */
    SPELLING("{\"" PLACEHOLDER "\":\"" PLACEHOLDER "\"}"),
    SPELLING("\"{\\\"" PLACEHOLDER "\\\":\\\"" PLACEHOLDER "\\\"}\""),
};

/* What PostgreSQL's connector puts in a column that a delete did not log, if that has no default.
 * See also is_zero. */
static const struct bytes fillers[] = {
    SPELLING("null"),
    SPELLING("false"),
    SPELLING("[]"),
    SPELLING("{}"),
    SPELLING("\"{}\""),
    SPELLING("\"AA==\""),
    SPELLING("{\"scale\":0,\"value\":\"AA==\"}"),
};

static bool is_spelled(struct bytes source, struct bytes spelling)
{
    if (source.data[0] == '"')
        return bytes_equal(source, spelling);
    size_t matched = 0;
    for (size_t i = 0; i < source.size; i++)
        if (!json_is_space(source.data[i]))
            TRY(matched < spelling.size && source.data[i] == spelling.data[matched++]);
    return matched == spelling.size;
}

static bool is_among(struct bytes source, const struct bytes *spellings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_spelled(source, spellings[i]))
            return true;
    return false;
}

/* An array of numbers has an element for each byte. How a decimal is written depends on its scale,
 * so there it is enough that elements repeat where the bytes do. */
static bool is_byte_array(struct bytes source)
{
    static const char bytes[] = PLACEHOLDER;
    struct bytes elements[sizeof bytes];
    struct json_walk walk = {0};
    struct json_token token;
    size_t count = 0;
    bool matches = true;
    for (json_walk_start(&walk, source);
         matches && json_walk_element(&walk, count) && json_walk_value(&walk, &token); count++) {
        struct number number;
        int64_t value;
        elements[count] = token.source;
        matches = bytes[count] != '\0';
        if (token.kind == JSON_KIND_NUMBER)
            matches &= number_parse(token.text, &number) && number_to_long(&number, &value) &&
                       value == bytes[count];
        for (size_t i = 0; i < count; i++)
            matches &= (bytes[i] == bytes[count]) == bytes_equal(elements[i], token.source);
    }
    json_walk_free(&walk);
    return matches && count == strlen(bytes);
}

static bool is_placeholder(struct bytes source)
{
    return source.size > strlen(PLACEHOLDER) &&
           (is_among(source, placeholders, ARRAY_COUNT(placeholders)) ||
            (source.data[0] == '[' && is_byte_array(source)));
}

struct event {
    struct bytes schema;
    struct bytes before; /* these two are NULL unless they are objects */
    struct bytes after;
    struct bytes source;
    uint8_t op; /* 0 if there is none */
    bool has_placeholder;
    bool is_tombstone;
    bool is_notice;
    bool has_time;
    bool has_others;
};

static void read_after(struct json_walk *walk, struct event *event)
{
    const uint8_t *start = walk->at;
    struct json_token name;
    struct json_token value;
    for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++)
        event->has_placeholder |= is_placeholder(value.source);
    if (walk->at)
        event->after = bytes_make(start, (size_t)(walk->at - start));
}

static void take_member(struct event *event, const struct json_token *name,
                        const struct json_token *value)
{
    if (json_token_is(name, "before") && value->kind == JSON_KIND_OBJECT)
        event->before = value->source;
    else if (json_token_is(name, "source"))
        event->source = value->source;
    else if (json_token_is(name, "op"))
        event->op = value->text.size == 1 && value->text.data[0] ? value->text.data[0] : '?';
    else if (json_token_is(name, "ts_ms"))
        event->has_time = true;
    else if (json_token_is(name, "payload") && value->kind == JSON_KIND_NULL)
        event->is_tombstone = true;
    else if (json_token_is(name, "ddl") || json_token_is(name, "tableChanges") ||
             (json_token_is(name, "status") &&
              (json_token_is(value, "BEGIN") || json_token_is(value, "END"))))
        event->is_notice = true;
    else
        event->has_others = true;
}

static void read_event(struct message *message, bool is_outermost, struct event *event)
{
    struct json_walk *walk = &message->walk;
    struct json_token name;
    struct json_token value;
    for (size_t i = 0; json_walk_member(walk, i, &name); i++) {
        bool is_object = *walk->at == '{';
        if (is_object && json_token_is(&name, "after"))
            read_after(walk, event);
        else if (is_outermost && is_object && json_token_is(&name, "payload"))
            read_event(message, false, event);
        else if (is_outermost && json_token_is(&name, "schema"))
            (void)carried_cache_skip(&message->cache, walk, &event->schema);
        else if (json_walk_value(walk, &value))
            take_member(event, &name, &value);
    }
}

struct event_key {
    struct bytes schema;
    struct bytes payload; /* the whole key if it has no schema */
    struct bytes object;  /* the payload, if it is a JSON object */
};

static struct event_key read_key(struct message *message, struct bytes bytes)
{
    struct json_walk *walk = &message->walk;
    struct event_key bare = {.payload = bytes};
    struct event_key wrapped = {0};
    struct bytes text;
    if (!json_object_text(bytes, &text))
        return bare;
    struct json_token name;
    struct json_token value;
    size_t count = 0;
    bool has_schema = false;
    for (json_walk_start(walk, text); json_walk_member(walk, count, &name); count++) {
        if (json_token_is(&name, "schema") && (*walk->at == '{' || *walk->at == 'n'))
            has_schema = carried_cache_skip(&message->cache, walk, &wrapped.schema);
        else if (json_walk_value(walk, &value) && json_token_is(&name, "payload"))
            wrapped.payload = value.source;
    }
    if (!json_walk_end(walk))
        return bare;
    bare.object = text;
    if (count != 2 || !has_schema || !wrapped.payload.data)
        return bare;
    if (wrapped.payload.data[0] == '{')
        wrapped.object = wrapped.payload;
    return wrapped;
}

/* Takes the key's names, and its types if the value brought none. */
static bool take_key(struct message *message, struct event_key key)
{
    message_add_key_names(message, key.object);
    return message->carried || message_set_types(message, connect_parse_key, key.schema);
}

static bool decode_tombstone(struct message *message, const struct record *record)
{
    /* It has no sequence, so it would remove a row that outlived the late delete before it. */
    if (message->has_sequence)
        return true;
    struct event_key key = read_key(message, record->key);
    return take_key(message, key) && message_delete_key(message, key.payload);
}

static struct bytes strip_placeholders(struct message *message, struct bytes image)
{
    struct json_walk *walk = &message->walk;
    struct buffer *out = &message->image_text;
    struct json_token name;
    struct json_token value;
    out->size = 0;
    buffer_byte(out, '{');
    json_walk_start(walk, image);
    for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++) {
        if (is_placeholder(value.source) && shape_can_name(name.text)) {
            buffer_append(&message->unavailable, name.text.data, name.text.size);
            buffer_byte(&message->unavailable, 0);
            continue;
        }
        if (out->size > 1)
            buffer_byte(out, ',');
        buffer_append(out, name.source.data,
                      (size_t)(value.source.data - name.source.data) + value.source.size);
    }
    buffer_byte(out, '}');
    return buffer_bytes(out);
}

/* An empty string, or a number, time or UUID of zeros, to any number of digits. */
static bool is_zero(const struct json_token *value)
{
    static const char epoch[] = "1970-01-01";
    static const char zeros[] = "0.:-TZ";
    TRY(value->kind == JSON_KIND_NUMBER || value->kind == JSON_KIND_STRING);
    struct bytes text = value->text;
    size_t at = strlen(epoch);
    if (text.size < at || memcmp(text.data, epoch, at) != 0)
        at = 0;
    while (at < text.size && text.data[at] && strchr(zeros, text.data[at]))
        at++;
    return at == text.size;
}

/* Whether the sequence in a delete's image is not the row's: it is a filler, or else no column
 * beside the key holds anything but a filler or its default. */
static bool feigns_sequence(struct message *message, const struct event *event)
{
    static const char connector[] = "\"postgresql\"";
    TRY(event->before.data && event->source.data &&
        memmem(event->source.data, event->source.size, connector, strlen(connector)));
    struct key_finder *finder = message->finder;
    struct json_walk *walk = &message->walk;
    struct json_token name;
    struct json_token value;
    bool is_only_key = true;
    json_walk_start(walk, event->before);
    for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++) {
        size_t index = key_finder_index(finder, name.text);
        bool is_filler = is_zero(&value) || is_among(value.source, fillers, ARRAY_COUNT(fillers));
        if (is_filler && index == finder->key_count)
            return true;
        is_only_key =
            is_only_key && (is_filler || index < finder->key_count ||
                            connect_is_default(message->carried, name.text, value.source));
    }
    return is_only_key;
}

/* Debezium sends a change of key as a delete and a create, each with the other's key in a header.
 */
static struct bytes find_header(const struct record *record, const char *name)
{
    struct record_headers headers = record->headers;
    for (struct record_header header; record_header_next(&headers, &header);)
        if (bytes_equal(header.key, bytes_of(name)))
            return header.value;
    return (struct bytes){0};
}

static bool decode_row(struct message *message, const struct record *record,
                       const struct event *event)
{
    struct event_key key = read_key(message, record->key);
    TRY(message_set_types(message, connect_parse_event, event->schema) && take_key(message, key));
    if (event->op == 'd') {
        struct edit removal = {
            .op = CHANGE_DELETE,
            .image = event->before.data ? event->before : key.object,
            .other = key.object,
            .lacks_sequence = message->has_sequence && feigns_sequence(message, event),
            .is_half = find_header(record, "__debezium.newkey").data != NULL,
        };
        return removal.image.data ? message_add_edit(message, removal)
                                  : message_delete_key(message, key.payload);
    }
    if (!event->after.data)
        return reject(message->rejection, "invalid_change",
                      "The event's \"after\" is not an object. Send events that hold the new row.");
    struct edit edit = {.op = CHANGE_UPSERT, .image = event->after};
    if (event->has_placeholder)
        edit.image = strip_placeholders(message, event->after);
    if (event->op == 'u') {
        edit.other = event->before;
    } else if (event->op == 'c' && record->headers.count) {
        edit.other = read_key(message, find_header(record, "__debezium.oldkey")).object;
        edit.is_half = true;
    }
    return message_add_edit(message, edit);
}

bool debezium_decode(struct message *message, const struct record *record)
{
    struct event event = {.is_tombstone = !record->value.data};
    if (record->value.data) {
        TRY(message_open(message, record));
        read_event(message, true, &event);
        TRY(message_close(message, record));
    }
    switch (event.op) {
    case 'c':
    case 'r':
    case 'u':
    case 'd':
        return decode_row(message, record, &event);
    case 't':
        return message_add_edit(message, (struct edit){.op = CHANGE_TRUNCATE});
    case 'm': /* A logical decoding message. */
        return true;
    case 0:
        break;
    default:
        return reject(message->rejection, "invalid_change",
                      "The event's \"op\" is none of c, r, u, d and t. Send Debezium's events.");
    }
    bool is_bare = !event.has_others && !event.before.data && !event.after.data;
    if (event.is_tombstone && is_bare)
        return decode_tombstone(message, record);
    bool is_heartbeat = event.has_time && is_bare;
    return event.is_notice || is_heartbeat ||
           reject(message->rejection, "invalid_change",
                  "The value has no \"op\". Send Debezium's events whole, or for flattened ones "
                  "use tarn.format=json with tarn.key.");
}
