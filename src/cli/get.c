/* Keys and rows stay text throughout, since a JSON library would round their numbers. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "client/client.h"
#include "formats/json_scan.h"

struct getter {
    const struct invocation *call;
    struct client *client;
    json_t *table;       /* its description, if a word may be NAME=VALUE */
    struct buffer *keys; /* each as JSON */
    size_t key_count;
    unsigned named; /* a bit for each column that pairs have given the last key */
    struct buffer answer;
};

static const json_t *key_columns(const struct getter *getter)
{
    return json_object_get(getter->table, "key");
}

/* The index of the key's column if `text` starts with its name and "=", or else -1. */
static int column_at(const struct getter *getter, const char *text)
{
    for (size_t i = 0; i < json_array_size(key_columns(getter)); i++) {
        const char *name = json_string_value(json_array_get(key_columns(getter), i));
        if (name && strncasecmp(text, name, strlen(name)) == 0 && text[strlen(name)] == '=')
            return (int)i;
    }
    return -1;
}

static struct buffer *begin_key(struct getter *getter)
{
    getter->named = 0;
    return ARRAY_PUSH(getter->keys, getter->key_count);
}

/* Adds the pair at the start of `text`, and gives the next one or NULL. Values go as strings,
 * which convert to any type of key. */
static const char *add_pair(struct getter *getter, const char *text)
{
    int column = column_at(getter, text);
    const char *name = json_string_value(json_array_get(key_columns(getter), (size_t)column));
    const char *value = text + strlen(name) + 1;
    const char *end = strchrnul(value, ',');
    while (*end && column_at(getter, end + 1) < 0)
        end = strchrnul(end + 1, ',');

    if (!getter->named || getter->named & 1U << column)
        buffer_byte(begin_key(getter), '{');
    struct buffer *key = &getter->keys[getter->key_count - 1];
    if (getter->named)
        key->data[key->size - 1] = ',';
    getter->named |= 1U << column;
    buffer_json_string(key, bytes_of(name));
    buffer_byte(key, ':');
    buffer_json_string(key, bytes_make(value, (size_t)(end - value)));
    buffer_byte(key, '}');
    return *end ? end + 1 : NULL;
}

static bool is_json(struct buffer *text)
{
    struct buffer scratch = {0};
    struct json_token token;
    buffer_byte(text, '}'); /* what json_read needs to end the text */
    struct json_scan scan = {.end = text->data + text->size--};
    const uint8_t *after = json_read(&scan, text->data, &scratch, &token);
    buffer_free(&scratch);
    return after && json_skip_space(after) == scan.end - 1;
}

static bool add_word(struct getter *getter, const char *word, struct error *err)
{
    if (!utf8_valid(bytes_of(word)))
        return error_set(err, ERROR_INVALID, "a key is not UTF-8");
    if (column_at(getter, word) >= 0) {
        while (word)
            word = add_pair(getter, word);
        return true;
    }
    struct buffer *key = begin_key(getter);
    if (word[0] != '{') {
        buffer_json_string(key, bytes_of(word));
        return true;
    }
    buffer_text(key, word);
    if (is_json(key))
        return true;
    error_set(err, ERROR_INVALID, "the key %.200s is not a JSON object", word);
    return error_hint(err, "Give a value that starts with { as NAME=VALUE.");
}

static bool read_keys(struct getter *getter, struct error *err)
{
    for (size_t i = 1; i < getter->call->operand_count; i++)
        TRY(add_word(getter, getter->call->operands[i], err));
    return true;
}

/* Only the columns' names can tell a pair from a value with "=" in it. */
static bool learn_columns(struct getter *getter, struct error *err)
{
    const struct invocation *call = getter->call;
    bool may_have_pairs = false;
    for (size_t i = 1; i < call->operand_count; i++)
        may_have_pairs |= strchr(call->operands[i], '=') != NULL;
    char *path = client_table_path(call->operands[0], "");
    bool ok =
        !may_have_pairs || client_call(getter->client, "GET", path, NULL, &getter->table, err);
    free(path);
    return ok;
}

static bool keep_answer(void *answer, struct bytes data, struct error *err)
{
    (void)err;
    buffer_append(answer, data.data, data.size);
    return true;
}

static bool look_up(struct getter *getter, struct error *err)
{
    struct buffer body = {0};
    for (size_t i = 0; i < getter->key_count; i++)
        buffer_printf(&body, "%c%s", i ? ',' : '[', buffer_string(&getter->keys[i]));
    buffer_byte(&body, ']');
    char *path = client_table_path(getter->call->operands[0], "/lookup");
    struct client_request request = {.method = "POST",
                                     .path = path,
                                     .content_type = "application/json",
                                     .body = buffer_bytes(&body),
                                     .on_data = keep_answer,
                                     .context = &getter->answer};
    bool ok = client_stream(getter->client, &request, err);
    free(path);
    buffer_free(&body);
    TRY(ok);
    struct buffer *answer = &getter->answer;
    if (answer->size > 2 && answer->data[0] == '[' &&
        memcmp(answer->data + answer->size - 2, "]\n", 2) == 0)
        return true;
    return error_set(err, ERROR_PROTOCOL, "%s gave an answer that is not tarn's",
                     client_url(getter->client));
}

static void print_line(struct bytes json)
{
    struct buffer line = {0};
    display_escape(json, &line);
    puts(buffer_string(&line));
    buffer_free(&line);
}

static enum exit_status print_rows(struct getter *getter)
{
    const struct invocation *call = getter->call;
    getter->answer.data[getter->answer.size - 1] =
        '}'; /* for json_read, in place of the line feed */
    const uint8_t *at = getter->answer.data;
    struct json_scan scan = {.end = at + getter->answer.size};
    struct buffer scratch = {0};
    struct json_token row;
    enum exit_status status = EXIT_OK;
    if (call->json)
        print_line(bytes_make(at, getter->answer.size - 1));
    for (size_t i = 0; at && i < getter->key_count && json_next(&at); i++) {
        at = json_read(&scan, at, &scratch, &row);
        if (!at || row.kind != JSON_KIND_OBJECT) {
            struct error err;
            error_format(&err, ERROR_NOT_FOUND, "\"%s\" has no row with the key %s",
                         call->operands[0], buffer_string(&getter->keys[i]));
            status = command_fail(call, &err);
        } else if (!call->json) {
            print_line(row.source);
        }
    }
    buffer_free(&scratch);
    return status;
}

static enum exit_status get(struct getter *getter)
{
    const struct invocation *call = getter->call;
    struct error err;
    if (!client_open(call->server, &getter->client, &err))
        return command_misuse(call, &err);
    if (!learn_columns(getter, &err))
        return command_fail(call, &err);
    if (!read_keys(getter, &err))
        return command_misuse(call, &err);
    return look_up(getter, &err) ? print_rows(getter) : command_fail(call, &err);
}

static enum exit_status run(const struct invocation *call)
{
    struct getter getter = {.call = call};
    enum exit_status status = get(&getter);
    client_close(getter.client);
    json_decref(getter.table);
    for (size_t i = 0; i < getter.key_count; i++)
        buffer_free(&getter.keys[i]);
    free(getter.keys);
    buffer_free(&getter.answer);
    return status;
}

const struct command command_get = {
    .name = "get",
    .operands = "TOPIC KEY...",
    .operands_min = 2,
    .operands_max = OPERANDS_ANY,
    .summary = "Print the rows that have these keys",
    .details = "A KEY is the value of a single key column, NAME=VALUE for each column, or a JSON\n"
               "object. Prints a row a line, and fails if a key has no row.",
    .example = "tarn get shop.orders 7 8\ntarn get shop.stock store=oslo,item=12",
    .run = run,
};
