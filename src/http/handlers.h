/* handlers.h: the functions that the route table names. */
#pragma once

#include "http/request.h"

/* The Iceberg REST catalog. */
void rest_config(struct http_request *request);
void rest_list_namespaces(struct http_request *request);
void rest_check_namespace(struct http_request *request);
void rest_load_namespace(struct http_request *request);
void rest_create_namespace(struct http_request *request);
void rest_update_namespace(struct http_request *request);
void rest_drop_namespace(struct http_request *request);
void rest_list_tables(struct http_request *request);
void rest_check_table(struct http_request *request);
void rest_rename_table(struct http_request *request);
void rest_drop_table(struct http_request *request);
void rest_load_table(struct http_request *request);
void rest_create_table(struct http_request *request);
void rest_register_table(struct http_request *request);
void rest_commit_table(struct http_request *request);
void rest_commit_transaction(struct http_request *request);
void rest_report_metrics(struct http_request *request);
void rest_sign_request(struct http_request *request);
void rest_list_views(struct http_request *request);
void rest_check_view(struct http_request *request);
void rest_load_view(struct http_request *request);
void rest_create_view(struct http_request *request);
void rest_register_view(struct http_request *request);
void rest_commit_view(struct http_request *request);
void rest_rename_view(struct http_request *request);
void rest_drop_view(struct http_request *request);

/* /api/v1 */
void api_outline(struct http_request *request);
void api_list_tables(struct http_request *request);
void api_describe_table(struct http_request *request);
void api_create_table(struct http_request *request);
void api_alter_table(struct http_request *request);
void api_drop_table(struct http_request *request);
void api_list_dropped(struct http_request *request);
void api_undrop_table(struct http_request *request);
void api_purge_dropped(struct http_request *request);
void api_erase(struct http_request *request);
void api_commit_redaction(struct http_request *request);
void api_sift_journal(struct http_request *request);
void api_scrub_journal(struct http_request *request);
void api_redrive(struct http_request *request);
void api_begin_redrive_session(struct http_request *request);
void api_store_redrive_shipment(struct http_request *request);
void api_flush_table(struct http_request *request);
void api_hold_table(struct http_request *request);
void api_move_watermarks(struct http_request *request);
void api_forget_source(struct http_request *request);
void api_read_watermark(struct http_request *request);
void api_wait(struct http_request *request);
void api_commit_rewrite(struct http_request *request);
void api_lull_table(struct http_request *request);
void api_read_rescues(struct http_request *request);
void api_look_up(struct http_request *request);
void api_append_records(struct http_request *request);
void api_begin_load(struct http_request *request);
void api_commit_load(struct http_request *request);
void api_abort_load(struct http_request *request);
void api_read_records(struct http_request *request);
void api_read_ends(struct http_request *request);
void api_read_batches(struct http_request *request);
void api_read_snapshot(struct http_request *request);
/* GET schemas/ID */
void api_find_schema(struct http_request *request);

/* Plain views and macros, under /api/v1. */
void api_list_views(struct http_request *request);
void api_define_view(struct http_request *request);
void api_describe_view(struct http_request *request);
void api_list_materialized(struct http_request *request);
void api_list_macros(struct http_request *request);
void api_define_macro(struct http_request *request);
void api_drop_macro(struct http_request *request);

/* Jobs, under /api/v1. */
void api_list_jobs(struct http_request *request);
void api_show_job(struct http_request *request);
void api_pause_job(struct http_request *request);
void api_resume_job(struct http_request *request);
void api_rerun_job(struct http_request *request);
void api_drop_job(struct http_request *request);
/* `kind` is one of flows/definition.h. */
void api_define_flow(struct http_request *request, const char *kind);
void api_define_pipeline(struct http_request *request);
void api_define_route(struct http_request *request);
void api_define_check(struct http_request *request);
void api_release_check(struct http_request *request);
void api_define_materialized(struct http_request *request);
/* `since`, or NULL, must last as long as the request. */
void api_rerun_flow(struct http_request *request, const char *since, bool is_dry_run);
void api_begin_flow_session(struct http_request *request);
void api_store_flow_shipment(struct http_request *request);
void api_add_flow_target(struct http_request *request);
void api_report_flow(struct http_request *request);
void api_adopt_table(struct http_request *request);
void api_compact_table(struct http_request *request);
void api_tidy_table(struct http_request *request);

/* Jobs that follow databases, under /api/v1. All but the first two are for their workers. */
void api_define_cdc(struct http_request *request);
void api_reload_cdc_table(struct http_request *request);
void api_verify_cdc(struct http_request *request);
void api_repair_cdc_table(struct http_request *request);
void api_read_cdc_progress(struct http_request *request);
void api_list_cdc_tables(struct http_request *request);
void api_begin_cdc_session(struct http_request *request);
void api_end_cdc_sessions(struct http_request *request);
void api_store_cdc_shipment(struct http_request *request);
void api_report_cdc(struct http_request *request);

/* Mirrors, under /api/v1. All but the first two are for their workers. */
void api_define_mirror(struct http_request *request);
void api_promote_mirror(struct http_request *request);
void api_list_mirrored(struct http_request *request);
void api_list_backlogged(struct http_request *request);
void api_show_mirrored(struct http_request *request);
void api_grow_mirrored(struct http_request *request);
void api_store_shipment(struct http_request *request);
void api_carry_positions(struct http_request *request);
void api_report_mirror(struct http_request *request);

/* The node's stored files, under /api/v1. */
void api_describe_stored(struct http_request *request);
void api_cut_stored(struct http_request *request);
void api_read_stored(struct http_request *request);
void api_checksum_stored(struct http_request *request);
void api_list_stored(struct http_request *request);

/* About the node itself. */
void site_health(struct http_request *request);
void site_metrics(struct http_request *request);
void site_openapi(struct http_request *request);
