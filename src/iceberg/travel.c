#include "iceberg/travel.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/nearest.h"
#include "iceberg/calendar.h"
#include "iceberg/metadata_private.h"

#define HISTORY_HINT "`tarn history` lists the snapshots and tags that the table keeps."

enum { MS_PER_DAY = 24 * 3600 * 1000 };

const char *travel_format_time(int64_t unix_ms, char out[TRAVEL_TIME_BYTES])
{
    struct civil_date date = civil_date_of(floor_divide(unix_ms, MS_PER_DAY));
    int ms = (int)floor_remainder(unix_ms, MS_PER_DAY);
    snprintf(out, TRAVEL_TIME_BYTES, "%04" PRId64 "-%02d-%02dT%02d:%02d:%02d.%03dZ", date.year,
             date.month, date.day, ms / 3600000, ms / 60000 % 60, ms / 1000 % 60, ms % 1000);
    return out;
}

bool travel_find_id(const struct metadata *metadata, int64_t id, struct snapshot *out,
                    struct error *err)
{
    if (metadata_find_snapshot(metadata, id, out))
        return true;
    error_set(err, ERROR_NOT_FOUND, "there is no snapshot %" PRId64 ": it expired, or never was",
              id);
    return error_hint(err, HISTORY_HINT);
}

bool travel_find_ref(const struct metadata *metadata, const char *name, struct snapshot *out,
                     struct error *err)
{
    json_t *refs = json_object_get(metadata->json, "refs");
    const json_t *ref = json_object_get(refs, name);
    if (ref)
        return travel_find_id(metadata, json_integer_at(ref, "snapshot-id", -1), out, err);
    struct nearest nearest = {.typed = name};
    for (void *at = json_object_iter(refs); at; at = json_object_iter_next(refs, at))
        nearest_offer(&nearest, json_object_iter_key(at));
    error_set(err, ERROR_NOT_FOUND, "there is no tag or branch \"%s\"", name);
    if (nearest.best)
        return error_hint(err, "The nearest is \"%s\". " HISTORY_HINT, nearest.best);
    return error_hint(err, HISTORY_HINT);
}

static bool fail_before_history(const json_t *log, int64_t unix_ms, struct error *err)
{
    char asked[TRAVEL_TIME_BYTES];
    char first[TRAVEL_TIME_BYTES];
    if (json_array_size(log) == 0)
        error_format(err, ERROR_NOT_FOUND, "nothing had been committed by %s, nor has since",
                     travel_format_time(unix_ms, asked));
    else
        error_format(
            err, ERROR_NOT_FOUND, "no snapshot is kept for %s: the history starts at %s",
            travel_format_time(unix_ms, asked),
            travel_format_time(json_integer_at(json_array_get(log, 0), "timestamp-ms", 0), first));
    return error_hint(err, HISTORY_HINT);
}

bool travel_find_time(const struct metadata *metadata, int64_t unix_ms, struct snapshot *out,
                      struct error *err)
{
    const json_t *log = json_object_get(metadata->json, "snapshot-log");
    for (size_t i = json_array_size(log); i-- > 0;) {
        const json_t *entry = json_array_get(log, i);
        if (json_integer_at(entry, "timestamp-ms", INT64_MAX) > unix_ms)
            continue;
        int64_t id = json_integer_at(entry, "snapshot-id", -1);
        if (metadata_find_snapshot(metadata, id, out))
            return true;
        char asked[TRAVEL_TIME_BYTES];
        error_set(err, ERROR_NOT_FOUND,
                  "snapshot %" PRId64 ", which was current at %s, has expired", id,
                  travel_format_time(unix_ms, asked));
        return error_hint(err, HISTORY_HINT);
    }
    return fail_before_history(log, unix_ms, err);
}

bool travel_to(const struct metadata *metadata, const struct snapshot *snapshot,
               enum travel_schema schema, struct metadata **out, struct error *err)
{
    struct schema *then = NULL;
    if (schema == TRAVEL_SCHEMA_THEN && snapshot->schema_id >= 0)
        TRY(metadata_find_schema(metadata, snapshot->schema_id, &then, err));
    struct metadata *copy = *out = metadata_copy(metadata);
    json_set_integer(copy->json, "current-snapshot-id", snapshot->id);
    if (then) {
        json_set_integer(copy->json, "current-schema-id", snapshot->schema_id);
        schema_free(copy->schema);
        copy->schema = then;
    }
    return true;
}

bool travel_has_rows_of(const struct metadata *metadata, struct snapshot snapshot, int64_t id)
{
    while (snapshot.id != id) {
        const char *operation = snapshot_text(&snapshot, "operation");
        TRY(operation && strcmp(operation, "replace") == 0);
        if (snapshot.parent_id == id)
            return true;
        TRY(metadata_find_snapshot(metadata, snapshot.parent_id, &snapshot));
    }
    return true;
}
