/* Asks the source's live table for the places of the view's rows. */
#include "jobs/slice/decide.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "catalog/catalog.h"
#include "iceberg/view_metadata.h"
#include "jobs/slice/filter.h"
#include "slices/order.h"
#include "sql/dialect.h"
#include "sql/tree.h"
#include "storage/store.h"

#define REPLACE_HINT "Define it again with `tarn view --replace`."

enum { QUERIES_MAX = 256 };

struct target {
    struct slice_range range; /* empty for a partition that is not asked about */
    size_t bits_at;           /* in the answer */
};

struct decision {
    const char *view, *location;
    json_int_t after;
    struct target *targets; /* by partition */
    int32_t target_count;
    int64_t low, high; /* of all ranges */
    bool has_no_records;
    struct buffer answer;
};

static bool read_order(struct decision *decision, json_t *order, struct error *err)
{
    json_t *ranges = NULL;
    bool ok = json_unpack(order, "{s:s, s:s, s:I, s:o}", "view", &decision->view, "source",
                          &decision->location, "after", &decision->after, "ranges", &ranges) == 0;
    decision->targets = mem_zalloc(TOPIC_PARTITIONS_MAX, sizeof *decision->targets);
    decision->low = INT64_MAX;
    size_t size = SLICE_ANSWER_HEAD_BYTES;
    for (size_t i = 0; ok && i < json_array_size(ranges); i++) {
        int partition = 0;
        json_int_t first = 0, end = 0;
        ok = json_unpack(json_array_get(ranges, i), "[iII]", &partition, &first, &end) == 0 &&
             partition >= 0 && partition < TOPIC_PARTITIONS_MAX && first < end;
        if (!ok)
            break;
        decision->targets[partition] = (struct target){{partition, first, end}, size};
        decision->target_count = MAX(decision->target_count, partition + 1);
        decision->low = MIN(decision->low, first);
        decision->high = MAX(decision->high, end);
        size += slice_bits_size(decision->targets[partition].range);
    }
    memset(buffer_extend(&decision->answer, size), 0, size);
    return ok || error_set(err, ERROR_PROTOCOL, "the order for a view's topic cannot be read");
}

static bool find_sql(const json_t *view, const char **out, struct error *err)
{
    const json_t *texts = json_object_get(view_metadata_version(view), "representations");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        *out = tree_text(json_array_get(texts, i), "sql");
        if (tree_is(json_array_get(texts, i), "dialect", DIALECT_OWN))
            return true;
    }
    error_set(err, ERROR_INVALID, "another engine has replaced its query");
    return error_hint(err, REPLACE_HINT);
}

static bool make_query(const struct job_site *site, const char *view, struct buffer *out,
                       struct error *err)
{
    struct buffer text = {0};
    json_t *metadata = NULL;
    const char *sql = NULL;
    struct duck_session session = {0};
    bool ok = store_get(site->store, view, VIEW_BYTES_MAX, &text, err) &&
              view_metadata_parse(buffer_bytes(&text), &metadata, err) &&
              find_sql(metadata, &sql, err) && duck_open(&session, err) &&
              slice_format_places(&session, sql, out, err);
    duck_close(&session);
    json_decref(metadata);
    buffer_free(&text);
    return ok;
}

static const char *find_query(const struct job_site *site, struct map *queries, const char *view,
                              struct error *err)
{
    struct buffer query = {0};
    if (!map_get(queries, bytes_of(view)) && make_query(site, view, &query, err)) {
        if (queries->count >= QUERIES_MAX)
            map_free(queries, free);
        map_put(queries, bytes_of(view), mem_strdup(buffer_string(&query)));
    }
    buffer_free(&query);
    return map_get(queries, bytes_of(view));
}

static bool wants_file(void *context, const struct manifest_entry *entry)
{
    return entry->sequence_number > ((struct decision *)context)->after;
}

static bool narrow(void *context, struct source *source, struct error *err)
{
    struct decision *decision = context;
    if (strcmp(metadata_location(source->metadata), decision->location) != 0) {
        error_set(err, ERROR_INVALID, "the view no longer reads its topic's source");
        return error_hint(err, REPLACE_HINT);
    }
    /* The last number may be the live tail's, which the next commit takes again. */
    const json_t *last = json_object_get(metadata_json(source->metadata), "last-sequence-number");
    store_le64(decision->answer.data, (uint64_t)MAX(json_integer_value(last) - 1, 0));
    source->wants = decision->after ? wants_file : NULL;
    source->context = decision;
    decision->has_no_records = !schema_find_path(metadata_schema(source->metadata), COLUMN_KAFKA);
    return !decision->has_no_records || error_set(err, ERROR_NOT_FOUND, "it has no records");
}

static void take_places(void *context, duckdb_data_chunk chunk)
{
    struct decision *decision = context;
    const int32_t *partitions = duck_column(chunk, 0);
    const int64_t *offsets = duck_column(chunk, 1);
    for (idx_t row = 0, count = duck.data_chunk_get_size(chunk); row < count; row++) {
        const struct target *target = &decision->targets[partitions[row]];
        if (offsets[row] < target->range.first || offsets[row] >= target->range.end)
            continue;
        size_t bit = (size_t)(offsets[row] - target->range.first);
        decision->answer.data[target->bits_at + bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

static bool consume(void *context, struct duck_session *session, const char *sql, struct error *err)
{
    return duck_each(session, sql, take_places, context, err);
}

static bool decide(struct decision *decision, struct sql_engine *engine, const char *places,
                   struct error *err)
{
    char *sql = mem_printf("SELECT " FILTER_PARTITION "::INTEGER, " FILTER_OFFSET "::BIGINT "
                           "FROM (%s\n) WHERE " FILTER_PARTITION " BETWEEN 0 AND %d "
                           "AND " FILTER_OFFSET " >= %" PRId64 " AND " FILTER_OFFSET " < %" PRId64,
                           places, decision->target_count - 1, decision->low, decision->high);
    struct sql_request request = {
        .query = sql, .narrow = narrow, .consume = consume, .context = decision};
    bool ok = sql_engine_run(engine, &request, err) || decision->has_no_records;
    free(sql);
    return ok;
}

bool job_slice(const struct job_site *site, struct sql_engine *engine, struct map *queries,
               struct bytes input, struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    struct decision decision = {0};
    const char *places =
        read_order(&decision, order, err) ? find_query(site, queries, decision.view, err) : NULL;
    bool ok = places && decide(&decision, engine, places, err) &&
              site->write(buffer_bytes(&decision.answer), err);
    buffer_free(&decision.answer);
    free(decision.targets);
    json_decref(order);
    return ok;
}
