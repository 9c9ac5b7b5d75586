#include "jobs/flow/pipeline/target.h"

#include "catalog/keying.h"
#include "iceberg/json.h"

static bool check_names(const struct schema *schema, struct error *err)
{
    struct buffer text = {0};
    struct schema *parsed = NULL;
    schema_format(schema, &text);
    bool ok = schema_parse(buffer_string(&text), &parsed, err) ||
              error_wrap(err, "no table can have the query's columns");
    if (!ok && err->code == ERROR_INVALID)
        error_format_hint(err, "Give the column another name with AS, or another type with CAST.");
    schema_free(parsed);
    buffer_free(&text);
    return ok;
}

static bool mark_key(struct schema *schema, const char *const *names, size_t count,
                     struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct field *field = field_find_child(&schema->root, bytes_of(names[i]));
        if (!field) {
            error_set(err, ERROR_INVALID, "the query has no column \"%s\" for the key", names[i]);
            return error_hint(err, "Select it, or give another --key.");
        }
        field->is_key = true;
    }
    return true;
}

static size_t count_key(const struct schema *schema)
{
    size_t count = 0;
    for (size_t i = 0; i < schema->root.child_count; i++)
        count += schema->root.children[i]->is_key;
    return count;
}

static bool choose_key(const struct flow *flow, struct schema *schema, const char *const *carried,
                       size_t count, struct error *err)
{
    const char *given = json_text_at(flow->definition, "key");
    if (!given)
        given = json_text_at(json_object_get(flow->definition, "settings"), "tarn.key");
    struct settings settings = {.key = given ? given : "", .sequence = "", .aggregate = ""};
    struct keying keying;
    bool ok = keying_parse(&settings, &keying, err) &&
              mark_key(schema, keying.key.names, keying.key.count, err) &&
              mark_key(schema, carried, count, err);
    if (ok && count > 0 && given && (keying.key.count != count || count_key(schema) != count)) {
        error_format(err, ERROR_INVALID, "the target of a keyed source has that source's key");
        ok = error_hint(err, "Leave --key out. To group by other columns, use "
                             "`tarn view NAME --materialized`.");
    }
    keying_free(&keying);
    return ok;
}

bool target_plan(struct flow *flow, struct flow_query *query, const char *const *carried,
                 size_t count, struct error *err)
{
    struct schema *schema = query->result.schema;
    TRY(check_names(schema, err) && choose_key(flow, schema, carried, count, err));
    json_object_del(flow->plan, "targets");
    flow_plan_target(flow, json_text_at(flow->definition, "into"), schema);
    return true;
}

bool target_open(struct flow *flow, struct flow_query *query, struct sink_target **out,
                 struct error *err)
{
    return sink_open(flow->sink, json_text_at(flow->definition, "into"), query->result.schema, NULL,
                     out, err) &&
           flow_query_bind(query, sink_schema(*out), err);
}
