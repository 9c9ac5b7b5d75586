/* What a job's definition makes of a source's table: its topic, key, columns and settings. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/utf8.h"
#include "catalog/names.h"
#include "iceberg/partition.h"
#include "jobs/cdc/engine.h"

enum { PARTITION_ROWS_MIN = 1000000, PARTITIONS_WANTED_MAX = 100 };

/* Consumers read the changelog, so the records themselves are not kept long. */
#define RETENTION_MS "3600000"

bool cdc_matches(struct bytes glob, const char *schema, const char *name)
{
    char *pattern = mem_copy(glob.data, glob.size);
    char *whole = mem_printf("%s.%s", schema, name);
    bool is_match =
        fnmatch(pattern, strchr(pattern, '.') ? whole : name, 0) == 0 || strcmp(pattern, name) == 0;
    free(pattern);
    free(whole);
    return is_match;
}

/* What follows the last `joint` of a rule whose glob takes in the table; or NULL. */
static const char *apply_rule(const char *rule, char joint, const char *schema, const char *name)
{
    const char *end = strrchr(rule, joint);
    if (!cdc_matches(bytes_make(rule, (size_t)(end - rule)), schema, name))
        return NULL;
    return joint ? end + 1 : end;
}

/* The same for the next such rule of that list, from `*index` on. */
static const char *next_rule(const struct cdc_run *run, const char *list, char joint, size_t *index,
                             const char *schema, const char *name)
{
    const json_t *rules = json_object_get(run->definition, list);
    const char *rest = NULL;
    while (!rest && *index < json_array_size(rules))
        rest =
            apply_rule(json_string_value(json_array_get(rules, (*index)++)), joint, schema, name);
    return rest;
}

static const char *find_rule(const struct cdc_run *run, const char *list, char joint,
                             const char *schema, const char *name)
{
    return next_rule(run, list, joint, &(size_t){0}, schema, name);
}

/* Its tables keep their bare names. */
static bool is_main_schema(const struct cdc_server *server, const char *schema)
{
    const char *main = server->url.system == CDC_POSTGRES ? "public" : server->url.database;
    return main && strcmp(main, schema) == 0;
}

bool cdc_wants(void *context, const char *schema, const char *name)
{
    const struct cdc_server *server = context;
    const struct cdc_run *run = server->run;
    TRY(server->url.system != CDC_MYSQL || !server->url.database || is_main_schema(server, schema));
    TRY(utf8_valid(bytes_of(schema)) && utf8_valid(bytes_of(name)));
    return (json_array_size(json_object_get(run->definition, "tables")) == 0 ||
            find_rule(run, "tables", '\0', schema, name)) &&
           !find_rule(run, "exclude", '\0', schema, name);
}

char *cdc_topic_of(const struct cdc_server *server, const char *schema, const char *name)
{
    const char *space = json_text_at(server->run->definition, "namespace");
    const char *merged = find_rule(server->run, "merge", '=', schema, name);
    char *table = merged || is_main_schema(server, schema) ? mem_strdup(merged ? merged : name)
                                                           : mem_printf("%s_%s", schema, name);
    char topic[NAME_BYTES];
    names_topic((struct identifier){space, table}, topic);
    free(table);
    return mem_strdup(topic);
}

char *cdc_name_of(const struct cdc_server *server, const char *schema, const char *name)
{
    return server->run->server_count > 1 ? mem_printf("%zu:%s.%s", server->index + 1, schema, name)
                                         : mem_printf("%s.%s", schema, name);
}

bool cdc_omits(const struct cdc_run *run, const struct cdc_table *table, const char *column)
{
    size_t index = 0;
    for (const char *glob;
         (glob = next_rule(run, "omit", '.', &index, table->schema, table->name));)
        if (fnmatch(glob, column, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool rule_has_effect(const char *rule, char joint, const struct cdc_table *table)
{
    const char *rest = apply_rule(rule, joint, table->schema, table->name);
    for (size_t i = 0; rest && joint == '.' && i < table->column_count; i++)
        if (fnmatch(rest, table->columns[i].name, FNM_CASEFOLD) == 0)
            return true;
    return rest && joint != '.';
}

static bool is_idle(const struct cdc_run *run, const char *rule, char joint)
{
    for (const struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++)
        for (size_t i = 0; i < at->listed.count; i++)
            TRY(!rule_has_effect(rule, joint, at->listed.items[i]));
    return true;
}

json_t *cdc_idle_rules(const struct cdc_run *run)
{
    static const struct {
        const char *name;
        char joint;
    } lists[] = {{"tables", '\0'}, {"merge", '='}, {"key", '='}, {"omit", '.'}, {"partition", '='}};
    json_t *idle = json_array();
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
        size_t index;
        json_t *rule;
        json_array_foreach(json_object_get(run->definition, lists[i].name), index, rule)
            if (is_idle(run, json_string_value(rule), lists[i].joint))
                json_array_append_new(
                    idle, json_pack("{s:s, s:O}", "option", lists[i].name, "rule", rule));
    }
    return idle;
}

const char *cdc_shard_column(const struct cdc_run *run, const struct cdc_table *table)
{
    bool is_shared =
        run->server_count > 1 || find_rule(run, "merge", '=', table->schema, table->name);
    return is_shared ? json_text_at(run->definition, "shard_column") : NULL;
}

bool cdc_check_sharing(const struct cdc_server *server, const struct cdc_table *table,
                       const struct cdc_server *other, const char *schema, const char *name,
                       struct error *err)
{
    const struct cdc_run *run = server->run;
    bool are_merged = find_rule(run, "merge", '=', table->schema, table->name) &&
                      find_rule(run, "merge", '=', schema, name);
    if (are_merged || (server != other && strcmp(table->name, name) == 0))
        return true;
    error_set(err, ERROR_EXISTS, "its name here is that of %s.%s", schema, name);
    return error_hint(err, "Give it another with --merge '%s.%s=NAME'.", table->schema,
                      table->name);
}

/* ---- The key ---- */

static bool add_to_key(struct cdc_key *key, size_t index, struct error *err)
{
    if (key->count == KEY_COLUMNS_MAX) {
        error_set(err, ERROR_LIMIT, "its key has over %d columns", KEY_COLUMNS_MAX);
        return error_hint(err, "Choose a shorter one with --key.");
    }
    key->columns[key->count++] = index;
    return true;
}

static bool read_business_key(const struct cdc_table *table, const char *names, struct cdc_key *out,
                              struct error *err)
{
    do {
        names += strspn(names, " ");
        size_t size = strcspn(names, ",");
        size_t index = 0;
        while (index < table->column_count &&
               (strncasecmp(table->columns[index].name, names, size) != 0 ||
                table->columns[index].name[size]))
            index++;
        if (index == table->column_count) {
            error_set(err, ERROR_INVALID, "it has no column \"%.*s\"", (int)size, names);
            return error_hint(err, "Give --key the columns that it has now, with --replace.");
        }
        TRY(add_to_key(out, index, err));
        names += size;
    } while (*names++);
    return true;
}

static bool check_key_column(const struct cdc_run *run, const struct cdc_table *table,
                             const struct cdc_column *column, struct error *err)
{
    if (!type_can_be_key(column->type) || cdc_omits(run, table, column->name)) {
        error_set(err, ERROR_UNSUPPORTED, "\"%s\" is in its key, and is %s", column->name,
                  type_can_be_key(column->type) ? "left out" : "a float or a list");
        return error_hint(err, "Choose other columns with --key '%s=COLUMN'.", table->name);
    }
    if (column->is_in_old_rows)
        return true;
    error_set(err, ERROR_UNSUPPORTED, "the log has no old values of \"%s\", which is in its key",
              column->name);
    return error_hint(err, "%s", table->old_rows_remedy ? table->old_rows_remedy : "");
}

bool cdc_choose_key(const struct cdc_run *run, const struct cdc_table *table, struct cdc_key *out,
                    struct error *err)
{
    const char *names = find_rule(run, "key", '=', table->schema, table->name);
    *out = (struct cdc_key){0};
    if (!names && table->key_flaw) {
        error_set(err, ERROR_UNSUPPORTED, "its primary key %s", table->key_flaw);
        return error_hint(err, "Name unique columns with --key '%s=COLUMN'.", table->name);
    }
    if (!names && table->key_count == 0) {
        error_set(err, ERROR_UNSUPPORTED, "it has no primary key");
        return error_hint(err, "Add one%s%s%s, or name unique columns with --key '%s=COLUMN'.",
                          table->key_remedy ? " (" : "", table->key_remedy ? table->key_remedy : "",
                          table->key_remedy ? ")" : "", table->name);
    }
    if (table->obstacle.code) {
        *err = table->obstacle;
        return false;
    }
    TRY(!names || read_business_key(table, names, out, err));
    for (size_t i = 0; !names && i < table->key_count; i++)
        TRY(add_to_key(out, table->key[i], err));
    for (size_t i = 0; i < out->count; i++)
        TRY(check_key_column(run, table, &table->columns[out->columns[i]], err));
    return true;
}

/* ---- Settings ---- */

struct field *cdc_declare(struct schema *list, const char *name, struct type type,
                          struct type element)
{
    struct field *field =
        schema_add(list, &list->root, list->root.child_count, bytes_of(name), type);
    if (type.id == TYPE_LIST)
        schema_add(list, field, 0, bytes_of("element"), element);
    return field;
}

static void add_quoted(const char *name, struct buffer *out)
{
    bool is_bare = !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                      "0123456789_")];
    buffer_text(out, is_bare ? "" : "\"");
    for (; *name; name++)
        buffer_printf(out, *name == '"' ? "\"%c" : "%c", *name);
    buffer_text(out, is_bare ? "" : "\"");
}

/* Rows then arrive, and mostly change, in the last partition. */
static void propose_partitioning(const struct cdc_table *table, const struct cdc_key *key,
                                 struct buffer *out)
{
    const struct cdc_column *column = &table->columns[key->columns[0]];
    enum type_id type = column->type.id;
    if (!column->is_auto_increment ||
        (type != TYPE_INT && type != TYPE_LONG && type != TYPE_DECIMAL))
        return;
    int64_t width = PARTITION_ROWS_MIN;
    while (table->row_estimate / width > PARTITIONS_WANTED_MAX && width * 10 <= INT32_MAX)
        width *= 10;
    buffer_printf(out, "truncate(%" PRId64 ", ", width);
    add_quoted(column->name, out);
    buffer_byte(out, ')');
}

static bool choose_partitioning(const struct cdc_run *run, const struct cdc_table *table,
                                const struct cdc_key *key, const char *columns, struct buffer *out,
                                struct error *err)
{
    const char *text = find_rule(run, "partition", '=', table->schema, table->name);
    if (!text)
        propose_partitioning(table, key, out);
    if (!text || strcmp(text, "none") == 0)
        return true;
    buffer_text(out, text);
    struct schema *schema = NULL;
    struct partition_terms terms = {0};
    bool ok = schema_parse(columns, &schema, err) && partition_terms_parse(text, &terms, err) &&
              partition_terms_check(&terms, schema, err);
    struct partition_spec spec;
    if (ok)
        partition_spec_bind(&terms, schema, &spec);
    if (ok && spec.count < terms.count)
        ok = error_set(err, ERROR_INVALID, "\"%.200s\" names a column that it lacks", text);
    partition_terms_free(&terms);
    schema_free(schema);
    return ok || error_wrap(err, "--partition");
}

static bool list_columns(const struct cdc_run *run, const struct cdc_table *table,
                         struct buffer *out, struct error *err)
{
    struct schema *list = schema_new();
    for (const struct cdc_column *at = table->columns; at < table->columns + table->column_count;
         at++)
        if (!cdc_omits(run, table, at->name))
            cdc_declare(list, at->name, at->type, at->element);
    if (cdc_shard_column(run, table))
        cdc_declare(list, cdc_shard_column(run, table), (struct type){.id = TYPE_STRING},
                    (struct type){0});
    schema_format(list, out);
    schema_free(list);
    list = NULL;
    bool ok = schema_parse(buffer_string(out), &list, err);
    schema_free(list);
    return ok || error_hint(err, "Leave the column out with --omit '%s.COLUMN'.", table->name);
}

bool cdc_new_settings(const struct cdc_run *run, const struct cdc_table *table,
                      const struct cdc_key *key, json_t **out, struct error *err)
{
    struct buffer columns = {0}, names = {0}, partitioning = {0};
    for (size_t i = 0; i < key->count; i++) {
        buffer_text(&names, i ? ", " : "");
        add_quoted(table->columns[key->columns[i]].name, &names);
    }
    if (cdc_shard_column(run, table)) {
        buffer_text(&names, ", ");
        add_quoted(cdc_shard_column(run, table), &names);
    }
    bool ok = list_columns(run, table, &columns, err) &&
              choose_partitioning(run, table, key, buffer_string(&columns), &partitioning, err);
    if (ok) {
        json_t *given = json_object_get(run->definition, "settings");
        *out = json_pack(
            "{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s}", SETTING_CDC, run->name,
            SETTING_LOADING, json_object_get(given, "tarn.changelog") ? "true" : "first",
            SETTING_TABLE, "true", "tarn.format", "auto", "tarn.merge", "replace", "tarn.columns",
            buffer_string(&columns), "tarn.key", buffer_string(&names), "tarn.partition-by",
            buffer_string(&partitioning), "retention.ms", RETENTION_MS);
        json_object_update(*out, given);
    }
    buffer_free(&columns);
    buffer_free(&names);
    buffer_free(&partitioning);
    return ok;
}
