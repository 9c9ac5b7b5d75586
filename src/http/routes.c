#include "http/routes.h"

#include "http/api_history.h"
#include "http/handlers.h"
#include "http/registry.h"
#include "http/sql.h"

#define NAMESPACES "/v1/{prefix}/namespaces"
#define NAMESPACE NAMESPACES "/{namespace}"
#define REGISTRY_ROUTE(method, path, body, call)                                                   \
    {method, REGISTRY_PATH path, HTTP_BODY_##body, serve_##call},

/* The catalog's patterns are spelt as in Iceberg's specification, because /v1/config lists them as
 * its endpoints. */
const struct http_route http_routes[] = {
    {"GET", "/v1/config", HTTP_BODY_NONE, rest_config},
    {"GET", NAMESPACES, HTTP_BODY_NONE, rest_list_namespaces},
    {"HEAD", NAMESPACE, HTTP_BODY_NONE, rest_check_namespace},
    {"GET", NAMESPACE, HTTP_BODY_NONE, rest_load_namespace},
    {"GET", NAMESPACE "/tables", HTTP_BODY_NONE, rest_list_tables},
    {"HEAD", NAMESPACE "/tables/{table}", HTTP_BODY_NONE, rest_check_table},
    {"GET", NAMESPACE "/tables/{table}", HTTP_BODY_NONE, rest_load_table},
    {"POST", NAMESPACE "/tables/{table}/metrics", HTTP_BODY_JSON, rest_report_metrics},
    {"POST", NAMESPACE "/tables/{table}/sign", HTTP_BODY_JSON, rest_sign_request},
    {"GET", NAMESPACE "/views", HTTP_BODY_NONE, rest_list_views},
    {"HEAD", NAMESPACE "/views/{view}", HTTP_BODY_NONE, rest_check_view},
    {"GET", NAMESPACE "/views/{view}", HTTP_BODY_NONE, rest_load_view},

    {"POST", NAMESPACES, HTTP_BODY_JSON, rest_create_namespace},
    {"DELETE", NAMESPACE, HTTP_BODY_NONE, rest_drop_namespace},
    {"POST", NAMESPACE "/properties", HTTP_BODY_JSON, rest_update_namespace},
    {"POST", NAMESPACE "/register", HTTP_BODY_JSON, rest_register_table},
    {"POST", NAMESPACE "/tables", HTTP_BODY_JSON, rest_create_table},
    {"POST", NAMESPACE "/tables/{table}", HTTP_BODY_JSON, rest_commit_table},
    {"DELETE", NAMESPACE "/tables/{table}", HTTP_BODY_NONE, rest_drop_table},
    {"POST", NAMESPACE "/views", HTTP_BODY_JSON, rest_create_view},
    {"POST", NAMESPACE "/views/{view}", HTTP_BODY_JSON, rest_commit_view},
    {"DELETE", NAMESPACE "/views/{view}", HTTP_BODY_NONE, rest_drop_view},
    {"POST", NAMESPACE "/register-view", HTTP_BODY_JSON, rest_register_view},
    {"POST", "/v1/{prefix}/views/rename", HTTP_BODY_JSON, rest_rename_view},
    {"POST", "/v1/{prefix}/tables/rename", HTTP_BODY_JSON, rest_rename_table},
    {"POST", "/v1/{prefix}/transactions/commit", HTTP_BODY_JSON, rest_commit_transaction},

    {"GET", "/api/v1/openapi.json", HTTP_BODY_NONE, site_openapi},
    {"GET", "/api/v1/tables", HTTP_BODY_NONE, api_list_tables},
    {"POST", "/api/v1/tables", HTTP_BODY_JSON, api_create_table},
    {"GET", "/api/v1/tables/{topic}", HTTP_BODY_NONE, api_describe_table},
    {"PATCH", "/api/v1/tables/{topic}", HTTP_BODY_JSON, api_alter_table},
    {"DELETE", "/api/v1/tables/{topic}", HTTP_BODY_NONE, api_drop_table},
    {"POST", "/api/v1/tables/{topic}/adopt", HTTP_BODY_JSON, api_adopt_table},
    {"POST", "/api/v1/tables/{topic}/flush", HTTP_BODY_NONE, api_flush_table},
    {"POST", "/api/v1/tables/{topic}/hold", HTTP_BODY_JSON, api_hold_table},
    {"POST", "/api/v1/tables/{topic}/rewrites", HTTP_BODY_JSON, api_commit_rewrite},
    {"POST", "/api/v1/tables/{topic}/lull", HTTP_BODY_JSON, api_lull_table},
    {"GET", "/api/v1/tables/{topic}/rescues", HTTP_BODY_NONE, api_read_rescues},
    {"GET", "/api/v1/tables/{topic}/history", HTTP_BODY_NONE, api_read_history},
    {"POST", "/api/v1/tables/{topic}/tags", HTTP_BODY_JSON, api_create_tag},
    {"DELETE", "/api/v1/tables/{topic}/tags", HTTP_BODY_NONE, api_drop_tag},
    {"POST", "/api/v1/tables/{topic}/rollback", HTTP_BODY_JSON, api_roll_back},
    {"POST", "/api/v1/tables/{topic}/into", HTTP_BODY_JSON, api_write_into},
    {"POST", "/api/v1/tables/{topic}/lookup", HTTP_BODY_JSON, api_look_up},
    {"POST", "/api/v1/tables/{topic}/records", HTTP_BODY_LINES, api_append_records},
    {"GET", "/api/v1/tables/{topic}/records", HTTP_BODY_NONE, api_read_records},
    {"POST", "/api/v1/tables/{topic}/loads", HTTP_BODY_JSON, api_begin_load},
    {"POST", "/api/v1/tables/{topic}/loads/{load}/commit", HTTP_BODY_JSON, api_commit_load},
    {"DELETE", "/api/v1/tables/{topic}/loads/{load}", HTTP_BODY_NONE, api_abort_load},
    {"GET", "/api/v1/tables/{topic}/snapshot", HTTP_BODY_NONE, api_read_snapshot},
    {"POST", "/api/v1/watermarks/{source}", HTTP_BODY_JSON, api_move_watermarks},
    {"DELETE", "/api/v1/watermarks/{source}", HTTP_BODY_NONE, api_forget_source},
    {"POST", "/api/v1/wait", HTTP_BODY_JSON, api_wait},
    {"GET", "/api/v1/schemas/{id}", HTTP_BODY_NONE, api_find_schema},
    {"POST", "/api/v1/sql", HTTP_BODY_JSON, sql_handle},
    {"POST", "/api/v1/tables/{topic}/compact", HTTP_BODY_JSON, api_compact_table},
    {"POST", "/api/v1/tables/{topic}/tidyings", HTTP_BODY_JSON, api_tidy_table},
    {"PUT", "/api/v1/cdc/{name}", HTTP_BODY_JSON, api_define_cdc},
    {"GET", "/api/v1/cdc/{name}/tables", HTTP_BODY_NONE, api_list_cdc_tables},
    {"POST", "/api/v1/cdc/{name}/tables/{topic}/reload", HTTP_BODY_NONE, api_reload_cdc_table},
    {"POST", "/api/v1/cdc/{name}/tables/{topic}/repair", HTTP_BODY_JSON, api_repair_cdc_table},
    {"POST", "/api/v1/cdc/{name}/verify", HTTP_BODY_JSON, api_verify_cdc},
    {"GET", "/api/v1/cdc/{name}/progress", HTTP_BODY_NONE, api_read_cdc_progress},
    {"POST", "/api/v1/cdc/{name}/sessions", HTTP_BODY_NONE, api_begin_cdc_session},
    {"DELETE", "/api/v1/cdc/{name}/sessions", HTTP_BODY_NONE, api_end_cdc_sessions},
    {"POST", "/api/v1/cdc/{name}/shipments", HTTP_BODY_LINES, api_store_cdc_shipment},
    {"POST", "/api/v1/cdc/{name}/status", HTTP_BODY_JSON, api_report_cdc},
    {"PUT", "/api/v1/mirrors/{name}", HTTP_BODY_JSON, api_define_mirror},
    {"POST", "/api/v1/mirrors/{name}/promote", HTTP_BODY_JSON, api_promote_mirror},
    {"GET", "/api/v1/mirrors/{name}/topics", HTTP_BODY_NONE, api_list_mirrored},
    {"GET", "/api/v1/mirrors/{name}/topics/{source}", HTTP_BODY_NONE, api_show_mirrored},
    {"PATCH", "/api/v1/mirrors/{name}/topics/{source}", HTTP_BODY_NONE, api_grow_mirrored},
    {"GET", "/api/v1/mirrors/{name}/backlogged", HTTP_BODY_NONE, api_list_backlogged},
    {"POST", "/api/v1/mirrors/{name}/shipments", HTTP_BODY_LINES, api_store_shipment},
    {"POST", "/api/v1/mirrors/{name}/positions", HTTP_BODY_JSON, api_carry_positions},
    {"POST", "/api/v1/mirrors/{name}/status", HTTP_BODY_JSON, api_report_mirror},
    {"GET", "/api/v1/jobs", HTTP_BODY_NONE, api_list_jobs},
    {"GET", "/api/v1/jobs/{name}", HTTP_BODY_NONE, api_show_job},
    {"DELETE", "/api/v1/jobs/{name}", HTTP_BODY_NONE, api_drop_job},
    {"POST", "/api/v1/jobs/{name}/pause", HTTP_BODY_NONE, api_pause_job},
    {"POST", "/api/v1/jobs/{name}/resume", HTTP_BODY_NONE, api_resume_job},
    {"POST", "/api/v1/jobs/{name}/rerun", HTTP_BODY_NONE, api_rerun_job},

    REGISTRY_ROUTES(REGISTRY_ROUTE)

        {"GET", "/", HTTP_BODY_NONE, site_home},
    {"GET", "/healthz", HTTP_BODY_NONE, site_health},
    {"GET", "/metrics", HTTP_BODY_NONE, site_metrics},
};

const size_t http_route_count = ARRAY_COUNT(http_routes);
