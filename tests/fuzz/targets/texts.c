/* What people type: columns, partitioning, settings, the config file, addresses and SQL. */
#include <stdlib.h>

#include "catalog/settings.h"
#include "catalog/units.h"
#include "cdc/url.h"
#include "iceberg/schema_json.h"
#include "iceberg/sort_order.h"
#include "jobs/compact/label.h"
#include "node/endpoint.h"
#include "outside/target.h"
#include "sql/dialect.h"
#include "sql/text.h"
#include "targets/disk.h"

static void check_schema(const struct schema *schema, struct buffer *text)
{
    struct schema *again = NULL;
    struct error err;
    schema_format(schema, text);
    fuzz_require_ok(schema_parse(buffer_string(text), &again, &err), &err);
    fuzz_require(schema_equal(schema, again));
    schema_free(again);
    json_t *json = schema_to_json(schema, 0);
    fuzz_require_ok(schema_from_json(json, &again, &err), &err);
    fuzz_require(schema_equal(schema, again));
    schema_free(again);
    json_decref(json);
}

static bool bind_spec(const char *text, const struct schema *schema, struct partition_spec *out)
{
    struct partition_terms terms;
    struct error err;
    TRY(partition_terms_parse(text, &terms, &err));
    partition_spec_bind(&terms, schema, out);
    bool ok = partition_terms_check(&terms, schema, &err);
    partition_terms_free(&terms);
    return ok;
}

static bool check_partitioning(const char *typed, const struct schema *schema, struct buffer *text)
{
    struct partition_spec spec, again;
    TRY(bind_spec(typed, schema, &spec));
    text->size = 0;
    partition_spec_format(&spec, schema, text);
    fuzz_require(bind_spec(buffer_string(text), schema, &again) &&
                 partition_spec_equivalent(&spec, &again));
    return true;
}

static bool check_order(const char *typed, const struct schema *schema, struct buffer *text)
{
    struct sort_order order, again;
    struct error err;
    TRY(sort_by_check(typed, schema, &err));
    sort_order_bind(typed, schema, &order);
    text->size = 0;
    sort_order_format(&order, schema, text);
    sort_order_bind(buffer_string(text), schema, &again);
    fuzz_require(sort_order_equal(&order, &again));
    return true;
}

/* Columns, a partitioning and a sort order. Each reads back as it is written out. */
static bool run_layout(struct fuzz_input *input)
{
    struct schema *schema = NULL;
    struct buffer text = {0};
    struct error err;
    TRY(schema_parse(fuzz_text(input), &schema, &err));
    check_schema(schema, &text);
    bool ok = check_partitioning(fuzz_text(input), schema, &text);
    ok &= check_order(fuzz_text(input), schema, &text);
    buffer_free(&text);
    schema_free(schema);
    return ok;
}

FUZZ_TARGET(layout, run_layout, NULL)

/* Names and values in turn. Settings that pass can be stored and read again. */
static bool run_settings(struct fuzz_input *input)
{
    json_t *changes = json_object(), *explicit = NULL;
    json_array_append_new(input->held, changes);
    while (!input->is_used_up) {
        const char *name = fuzz_text(input);
        json_object_set_new(changes, name, json_string(fuzz_text(input)));
    }
    struct settings settings;
    struct schema *schema = NULL;
    struct partition_spec spec;
    struct error err;
    size_t count;
    settings_check_namespace(changes, &err);
    TRY(settings_for_new_topic("t", changes, NULL, &explicit, &err));
    fuzz_require_ok(settings_parse(explicit, NULL, &settings, &err) &&
                        settings_read(explicit, NULL, &settings, &err) &&
                        settings_layout(&settings, &schema, &spec, &err),
                    &err);
    free(settings_describe(explicit, NULL, &count));
    json_decref(settings_properties(explicit, NULL));
    schema_free(schema);
    json_decref(explicit);
    return true;
}

FUZZ_TARGET(settings, run_settings, NULL)

static bool run_config(struct fuzz_input *input)
{
    /* config_init would take most of the time, since it parses each default. */
    struct node_config config = {
        .catalogs = json_object(), .table_defaults = json_object(), .memory_bytes = 1 << 30};
    struct error err;
    bool ok = config_read_file(&config, memory_file(fuzz_bytes(input)), &err) &&
              config_check(&config, &err);
    config_free(&config);
    return ok;
}

FUZZ_TARGET(config, run_config, NULL)

static bool check_unit(const char *text, bool (*parse)(const char *, int64_t *, struct error *),
                       void (*format)(int64_t, struct buffer *))
{
    int64_t amount, again;
    struct buffer spelled = {0};
    struct error err;
    TRY(parse(text, &amount, &err));
    format(amount, &spelled);
    fuzz_require(parse(buffer_string(&spelled), &again, &err) && again == amount);
    buffer_free(&spelled);
    return true;
}

static bool check_endpoint(const char *text)
{
    struct endpoint endpoint;
    char spelled[ENDPOINT_TEXT_BYTES];
    struct error err;
    TRY(endpoint_parse(text, true, &endpoint, &err));
    endpoint_format(&endpoint, spelled);
    fuzz_require_ok(endpoint_parse(spelled, true, &endpoint, &err), &err);
    return true;
}

static bool check_root(const char *text)
{
    char *root = NULL, *again = NULL;
    struct error err;
    TRY(store_spell_root(text, &root, &err));
    fuzz_require(store_spell_root(root, &again, &err) && strcmp(root, again) == 0);
    free(root);
    free(again);
    return true;
}

/* One short text, for each parser of quantities, addresses and names. None is looked up. */
static bool run_words(struct fuzz_input *input)
{
    const char *text = fuzz_text(input);
    struct cdc_url url;
    struct target target;
    struct label label;
    struct error err;
    fuzz_touch(cdc_url_find_password(text));
    int accepted = check_unit(text, units_parse_size, units_format_size);
    accepted += check_unit(text, units_parse_duration, units_format_duration);
    accepted += check_endpoint(text);
    accepted += check_root(text);
    accepted += cdc_url_parse(text, &input->arena, &url, &err);
    accepted += target_resolve(text, NULL, &input->arena, &target, &err);
    accepted += label_parse(text, &label);
    return accepted > 0;
}

FUZZ_TARGET(words, run_words, NULL)

static bool run_sql_text(struct fuzz_input *input)
{
    const char *text = fuzz_text(input);
    const char *end = text + strlen(text);
    for (const char *at = text;; at++) {
        const char *start = text_skip_blank(at);
        at = text_statement_end(start);
        fuzz_require(start <= at && at <= end && (!*at || *at == ';'));
        text_take_words(&start, "create or replace macro");
        if (!*at)
            break;
    }
    const char *bracket = strpbrk(text, "([{");
    const char *closed = bracket ? text_group_end(bracket) : NULL;
    fuzz_require(!closed || (bracket < closed && closed <= end));
    text_find_word(text, "pivot");
    struct buffer quoted = {0};
    text_quote_default(text, &quoted);
    buffer_free(&quoted);
    return *dialect_respell(DIALECT_SPARK, text, &input->arena) != '\0';
}

FUZZ_TARGET(sql_text, run_sql_text, NULL)
