/* Iceberg's JSON: metadata files, and the commits and views that clients send to the catalog. */
#include <stdlib.h>

#include "iceberg/expiry.h"
#include "iceberg/sort_order.h"
#include "iceberg/travel.h"
#include "iceberg/update.h"
#include "iceberg/view_metadata.h"
#include "table/tombstones.h"
#include "targets/disk.h"

#define NOW_MS INT64_C(1717200000000)
#define METADATA_URI "file:///store/t/metadata/00001-a.metadata.json"

static void read_history(const struct metadata *metadata)
{
    struct snapshot snapshot;
    struct error err;
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        struct metadata *then = NULL;
        snapshot = metadata_snapshot_at(metadata, i);
        snapshot_count(&snapshot, "total-records");
        travel_has_rows_of(metadata, snapshot, 1);
        travel_to(metadata, &snapshot, TRAVEL_SCHEMA_THEN, &then, &err);
        metadata_free(then);
    }
    travel_find_ref(metadata, "tag", &snapshot, &err);
    travel_find_time(metadata, NOW_MS, &snapshot, &err);
    struct expiry expiry;
    expiry_plan(metadata, &(struct expiry_policy){1000, 1, 100, 1000}, NOW_MS, &expiry);
    expiry_free(&expiry);
    json_decref(expiry_unused_schemas(metadata));
    struct object_list files = {0};
    tombstones_list_files(metadata, &files, &err);
    object_list_free(&files);
}

/* Does with it what a node does, and requires that its text loads again. */
static void use_metadata(const struct metadata *metadata)
{
    struct error err;
    struct sort_order order;
    struct partition_spec spec;
    struct buffer text = {0};
    struct metadata *copy = metadata_copy(metadata), *again = NULL;
    read_history(metadata);
    sort_order_read_default(metadata, &order);
    metadata_find_spec(metadata, 1, &spec, &err);
    if (metadata_check_writable(metadata, &err)) {
        metadata_set_schema(copy, metadata_schema(metadata));
        metadata_set_default_spec(copy, metadata_default_spec(metadata));
        sort_order_set_default(copy, "id desc");
    }
    metadata_format(copy, &text);
    fuzz_require_ok(metadata_parse(buffer_bytes(&text), METADATA_URI, &again, &err), &err);
    metadata_free(again);
    metadata_free(copy);
    buffer_free(&text);
}

/* A metadata file, and perhaps a commit's requirements and updates. */
static bool run_metadata(struct fuzz_input *input)
{
    struct metadata *metadata = NULL;
    struct error err;
    TRY(metadata_parse(fuzz_bytes(input), METADATA_URI, &metadata, &err));
    use_metadata(metadata);
    bool ok = input->is_used_up || (update_check_requirements(metadata, fuzz_json(input), &err) &&
                                    update_apply(metadata, fuzz_json(input), NOW_MS, &err));
    metadata_free(metadata);
    return ok;
}

FUZZ_TARGET(metadata, run_metadata, NULL)

/* A request to create a table, and then the updates of each commit. */
static bool run_commit(struct fuzz_input *input)
{
    json_t *request = fuzz_json(input), *updates = NULL;
    struct metadata *metadata = NULL;
    struct error err;
    TRY(json_is_object(request) && update_list_for_create(request, &updates, &err));
    json_array_append_new(input->held, updates);
    TRY(update_make_table(io_system(), 2, updates, &metadata, &err));
    metadata_set_location(metadata, "file:///store/t");
    bool ok = true;
    while (ok && !input->is_used_up)
        ok = update_apply(metadata, fuzz_json(input), NOW_MS, &err);
    if (ok)
        use_metadata(metadata);
    metadata_free(metadata);
    return ok;
}

FUZZ_TARGET(commit, run_commit, NULL)

static void check_view(const json_t *view)
{
    struct buffer text = {0};
    json_t *again = NULL;
    struct error err;
    fuzz_require_ok(view_metadata_format(view, &text, &err) &&
                        view_metadata_parse(buffer_bytes(&text), &again, &err),
                    &err);
    fuzz_require(view_metadata_version(again));
    free(view_metadata_next_file(again, METADATA_URI, io_system()));
    json_decref(again);
    buffer_free(&text);
}

/* A request to create a view or a view's file, and then a commit. Each result reads back. */
static bool run_view(struct fuzz_input *input)
{
    struct bytes text = fuzz_bytes(input);
    json_t *view = NULL, *next = NULL;
    struct error err;
    if (!view_metadata_parse(text, &view, &err)) {
        json_t *request = json_loadb((const char *)text.data, text.size, 0, NULL);
        json_array_append_new(input->held, request);
        TRY(json_is_object(request) && view_metadata_create(request, io_system(), &view, &err));
        view_metadata_set_location(view, "file:///store/v");
    }
    check_view(view);
    json_t *commit = fuzz_json(input);
    bool ok =
        json_is_object(commit) && view_metadata_commit(view, commit, io_system(), &next, &err);
    if (ok)
        check_view(next);
    json_decref(next);
    json_decref(view);
    return ok;
}

FUZZ_TARGET(view, run_view, NULL)
