#include "cli/demo_layers.h"

#include <stdlib.h>

#include "base/memory.h"
#include "cli/demo_clicks.h"
#include "cli/remote.h"
#include "client/client.h"

#define BY_DAY "day(event_time)"

static const unsigned char detail_sql[] = {
#include "detail.sql.inc"
};
static const unsigned char summary_sql[] = {
#include "summary.sql.inc"
};
static const unsigned char unknown_products_sql[] = {
#include "unknown_products.sql.inc"
};
static const unsigned char purchases_sql[] = {
#include "purchases.sql.inc"
};

bool demo_send(struct client *client, const char *topic, struct bytes lines, struct error *err)
{
    char *path = mem_printf("/api/v1/tables/%s/records", topic);
    struct client_request request = {"POST", path, "application/x-ndjson", .body = lines};
    bool ok = client_send(client, &request, NULL, err);
    free(path);
    return ok;
}

/* Takes `settings`. */
static bool create(struct client *client, const char *topic, json_t *settings, bool *is_new,
                   struct error *err)
{
    json_t *answer = NULL;
    json_t *body = json_pack("{s:s, s:o}", "name", topic, "settings", settings);
    bool ok = client_call(client, "POST", "/api/v1/tables", body, &answer, err) ||
              err->code == ERROR_EXISTS;
    *is_new = strcmp(answer_text(answer, "result"), "created") == 0;
    json_decref(answer);
    json_decref(body);
    return ok;
}

bool demo_make_sources(struct client *client, bool *is_new, struct error *err)
{
    struct buffer lines = {0};
    clicks_append_products(&lines);
    bool ok = create(client, PRODUCTS_TOPIC,
                     json_pack("{s:s, s:s}", "tarn.columns", "slug string, category string",
                               "tarn.key", "slug"),
                     is_new, err) &&
              (!*is_new || demo_send(client, PRODUCTS_TOPIC, buffer_bytes(&lines), err));
    buffer_free(&lines);
    return ok && create(client, CLICKS_TOPIC,
                        json_pack("{s:s, s:s, s:s}", "tarn.columns",
                                  "event_time timestamptz, event string, user_id long, "
                                  "country string, device struct<type: string>, product string, "
                                  "amount decimal(12,2)",
                                  "tarn.partition-by", BY_DAY, "tarn.event-time", "event_time"),
                        is_new, err);
}

/* Takes `body`. */
static bool define(struct client *client, const char *path, const unsigned char *sql, json_t *body,
                   struct error *err)
{
    json_object_set_new(body, "sql", json_string((const char *)sql));
    bool ok = client_call(client, "PUT", path, body, NULL, err) || err->code == ERROR_EXISTS;
    json_decref(body);
    return ok;
}

bool demo_define_layers(struct client *client, struct error *err)
{
    return define(client, "/api/v1/pipelines/detail", detail_sql,
                  json_pack("{s:s, s:s, s:{s:s}}", "from", CLICKS_TOPIC, "into", DETAIL_TOPIC,
                            "settings", "tarn.partition-by", BY_DAY),
                  err) &&
           define(client, "/api/v1/views/" SUMMARY_TOPIC, summary_sql,
                  json_pack("{s:b}", "materialized", true), err) &&
           define(client, "/api/v1/checks/unknown-products", unknown_products_sql,
                  json_pack("{s:s}", "on", DETAIL_TOPIC), err) &&
           define(client, "/api/v1/views/" PURCHASES_TOPIC, purchases_sql, json_object(), err);
}
