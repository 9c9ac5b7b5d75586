#include "http/advice.h"

#include <inttypes.h>
#include <stdlib.h>

#include "catalog/column_notes.h"
#include "catalog/keying.h"
#include "iceberg/sort_order.h"
#include "table/alter.h"
#include "table/misfits.h"

enum {
    IDS_IN_PARTITION = 1000000,
    WIDTH_MAX = 1000000000,
    TINY_PARTITIONS_MIN = 100,
    TINY_PARTITION_BYTES = 1 << 20,
    FEW_BUCKETS = 16,
    SKEW_PARTITIONS_MIN = 3,
    SKEW_RATIO = 10,
    SKEW_ROWS_MIN = 1000,
    SKEW_BUCKETS = 8,
    RESCUES_MIN = 10,
    ROWS_FOR_EACH_RESCUE = 100,
    COLUMN_ADVICE_MAX = 20,
    SMALL_FILES_MIN = 100,
    SMALL_FILE_SHARES = 16, /* of the target size */
};

static const double DELETE_RATIO_HIGH = 0.3;

struct adviser {
    const struct advice_subject *subject;
    const struct schema *schema;
    const struct partition_spec *spec;
    json_t *advice;
    json_t *notes;
    size_t column_count;
    struct arena arena;
};

/* As one word for a shell. */
static const char *quote(struct adviser *adviser, const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-=";
    if (*text && !text[strspn(text, plain)])
        return text;
    struct buffer word = {0};
    buffer_byte(&word, '\'');
    for (; *text; text++)
        buffer_append(&word, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    buffer_byte(&word, '\'');
    const char *quoted = arena_strdup(&adviser->arena, buffer_string(&word));
    buffer_free(&word);
    return quoted;
}

static const char *command(struct adviser *adviser, const char *verb, const char *options)
{
    return arena_printf(&adviser->arena, "tarn %s %s%s%s", verb,
                        quote(adviser, adviser->subject->topic->name), *options ? " " : "",
                        options);
}

PRINTF(4)
static void advise(struct adviser *adviser, const char *kind, const char *remedy,
                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *message = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(adviser->advice, json_pack("{s:s, s:o, s:s?}", "kind", kind, "message",
                                                     message, "command", remedy));
}

static const char *path_of(struct adviser *adviser, const struct field *field)
{
    struct buffer text = {0};
    field_format_path(field, &text);
    const char *path = arena_strdup(&adviser->arena, buffer_string(&text));
    buffer_free(&text);
    return path;
}

/* ---- Partitioning ---- */

static const char *repartition(struct adviser *adviser, const struct partition_spec *spec)
{
    struct buffer terms = {0};
    partition_spec_format(spec, adviser->schema, &terms);
    const char *options =
        arena_printf(&adviser->arena, "--partition-by %s", quote(adviser, buffer_string(&terms)));
    buffer_free(&terms);
    return command(adviser, "alter", spec->count ? options : "--unset tarn.partition-by");
}

static bool is_by_time(struct transform transform)
{
    return transform.id >= TRANSFORM_YEAR && transform.id <= TRANSFORM_HOUR;
}

/* Whether it cuts by anything but time and buckets, which then spread a large value's rows. */
static bool cuts_by_value(const struct partition_spec *spec)
{
    bool found = false;
    for (size_t i = 0; i < spec->count; i++)
        found |= spec->fields[i].transform.id == TRANSFORM_IDENTITY ||
                 spec->fields[i].transform.id == TRANSFORM_TRUNCATE;
    return found;
}

static void advise_on_buckets(struct adviser *adviser)
{
    for (size_t i = 0; i < adviser->spec->count && !cuts_by_value(adviser->spec); i++) {
        const struct partition_field *field = &adviser->spec->fields[i];
        const struct field *source = schema_find_id(adviser->schema, field->source_id);
        double growth = adviser->subject->census->growth[i];
        int64_t width = IDS_IN_PARTITION;
        while (width <= WIDTH_MAX && (double)width < growth * IDS_IN_PARTITION / 3)
            width *= 10;
        if (growth == 0 || width > WIDTH_MAX || !source || field->transform.parameter == 1)
            continue;
        struct partition_spec better = *adviser->spec;
        better.fields[i].transform = (struct transform){TRANSFORM_TRUNCATE, (int32_t)width};
        advise(adviser, "growing_bucket", repartition(adviser, &better),
               "%s grows with time, so every commit writes to all %d buckets and a range of it is "
               "read from all of them. With truncate in place of bucket, new rows stay together.",
               path_of(adviser, source), field->transform.parameter);
    }
}

/* False if the field is best left out. */
static bool coarsen(struct partition_field *field)
{
    struct transform *transform = &field->transform;
    struct transform bucket = {TRANSFORM_BUCKET, FEW_BUCKETS};
    bool is_text = field->source_type.id == TYPE_STRING || field->source_type.id == TYPE_BINARY;
    switch (transform->id) {
    case TRANSFORM_HOUR:
    case TRANSFORM_DAY:
    case TRANSFORM_MONTH:
        transform->id--;
        return true;
    case TRANSFORM_IDENTITY:
        *transform = (struct transform){TRANSFORM_MONTH, 0};
        if (!transform_accepts(*transform, field->source_type))
            *transform = bucket;
        return transform_accepts(*transform, field->source_type);
    case TRANSFORM_BUCKET:
        TRY(transform->parameter > FEW_BUCKETS);
        *transform = bucket;
        return true;
    case TRANSFORM_TRUNCATE:
        TRY(is_text ? transform->parameter > 1 : transform->parameter <= WIDTH_MAX / 100);
        transform->parameter = is_text ? transform->parameter / 2 : transform->parameter * 100;
        return true;
    case TRANSFORM_YEAR:
    case TRANSFORM_VOID:
        break;
    }
    return false;
}

static bool has_column(const struct partition_spec *spec, int32_t source_id)
{
    bool found = false;
    for (size_t i = 0; i < spec->count; i++)
        found |= spec->fields[i].source_id == source_id;
    return found;
}

static void advise_on_tiny_partitions(struct adviser *adviser)
{
    const struct spread *bytes = &adviser->subject->census->partition_bytes;
    if (bytes->count < TINY_PARTITIONS_MIN || bytes->median >= TINY_PARTITION_BYTES)
        return;
    struct partition_spec better = {0};
    for (size_t i = 0; i < adviser->spec->count; i++) {
        struct partition_field field = adviser->spec->fields[i];
        if (!has_column(&better, field.source_id) && coarsen(&field))
            better.fields[better.count++] = field;
    }
    advise(adviser, "tiny_partitions", repartition(adviser, &better),
           "Half of the %" PRId64 " partitions hold %" PRId64 " KiB or less, and each needs files "
           "of its own. Fewer, larger ones are faster to write and to read.",
           bytes->count, (bytes->median + 1023) / 1024);
}

/* A column whose hash spreads rows evenly: one of the key's, or else the record's offset. */
static const struct field *find_spreader(const struct adviser *adviser)
{
    int32_t ids[KEY_COLUMNS_MAX + 1];
    size_t count = keying_key_ids(adviser->subject->settings, adviser->schema, ids);
    const struct field *offset = schema_find_path(adviser->schema, COLUMN_KAFKA ".offset");
    if (offset)
        ids[count++] = offset->id;
    for (size_t i = 0; i < count; i++) {
        const struct field *field = schema_find_id(adviser->schema, ids[i]);
        if (!has_column(adviser->spec, ids[i]) &&
            transform_accepts((struct transform){TRANSFORM_BUCKET, SKEW_BUCKETS}, field->type))
            return field;
    }
    return NULL;
}

/* Days differ in size, and the latest is always small, so time alone gives no skew. */
static void advise_on_skew(struct adviser *adviser)
{
    const struct census *census = adviser->subject->census;
    const struct spread *rows = &census->partition_rows;
    struct partition_spec better = *adviser->spec;
    bool is_all_time = true;
    for (size_t i = 0; i < better.count; i++)
        is_all_time &= is_by_time(better.fields[i].transform);
    if (is_all_time || rows->count < SKEW_PARTITIONS_MIN || rows->most < SKEW_ROWS_MIN ||
        rows->most <= rows->total / 2 || rows->most / SKEW_RATIO < rows->median)
        return;
    const struct field *spreader =
        better.count < PARTITION_FIELDS_MAX ? find_spreader(adviser) : NULL;
    if (spreader)
        better.fields[better.count++] = (struct partition_field){
            .source_id = spreader->id, .transform = {TRANSFORM_BUCKET, SKEW_BUCKETS}};
    else
        better.count = 0;
    advise(adviser, "skewed_partition", repartition(adviser, &better),
           "Partition %s holds %.0f%% of the rows, so a query of it skips little and its work is "
           "hard to share out. Split it, or partition by another column.",
           census->largest_partition, 100.0 * (double)rows->most / (double)rows->total);
}

static void advise_on_files(struct adviser *adviser)
{
    const struct advice_subject *subject = adviser->subject;
    const struct census *census = subject->census;
    const char *compact = command(adviser, "compact", "");
    int64_t old = census->totals.old_spec_files;
    int64_t extra = census->totals.data_files - census->partition_rows.count;
    if (old > 0)
        advise(adviser, "old_partitioning", compact,
               "%" PRId64 " of %" PRId64 " files %s under an earlier partitioning, so queries "
               "cannot skip by the new one there.",
               old, census->totals.data_files, old == 1 ? "is" : "are");
    else if (!subject->is_maintained && extra >= SMALL_FILES_MIN &&
             census->file_bytes.median < subject->settings->target_file_bytes / SMALL_FILE_SHARES)
        advise(adviser, "small_files", compact,
               "Most of the %" PRId64 " files are small, and maintenance is not running.",
               census->totals.data_files);
    else if (!subject->is_maintained && subject->delete_ratio >= DELETE_RATIO_HIGH)
        advise(adviser, "deleted_rows", compact,
               "%.0f%% of the stored rows are deleted ones, and maintenance is not running.",
               100 * subject->delete_ratio);
}

/* ---- Columns ---- */

static bool check_retype(const struct adviser *adviser, const char *path, const char *type,
                         struct error *err)
{
    json_t *types = json_pack("{s:s}", path, type);
    struct altered altered;
    bool ok = alter_plan_rewrite(adviser->schema, adviser->subject->topic->explicit_settings, NULL,
                                 types, false, &altered, err);
    altered_free(&altered);
    json_decref(types);
    return ok;
}

static void advise_on_column(struct adviser *adviser, const struct field *field, int64_t count)
{
    const struct advice_subject *subject = adviser->subject;
    int64_t fractions = misfits_fractions(subject->fractions, field);
    bool is_repairable =
        fractions > 0 &&
        misfits_is_inferred_long(field, adviser->schema, subject->settings, adviser->notes);
    bool is_frequent = count >= RESCUES_MIN && count >= subject->rows / ROWS_FOR_EACH_RESCUE;
    if (!is_repairable && !is_frequent)
        return;
    const char *path = path_of(adviser, field);
    const char *type = is_repairable || 2 * fractions > count ? "double"
                       : field->type.id == TYPE_INT           ? "long"
                                                              : "string";
    struct error refusal;
    bool is_possible = check_retype(adviser, path, type, &refusal);
    struct snapshot head;
    bool is_large = metadata_current_snapshot(subject->metadata, &head) &&
                    snapshot_count(&head, "total-files-size") > subject->settings->retype_bytes_max;
    if (is_repairable && is_possible && subject->is_maintained && !is_large)
        return;
    adviser->column_count++;
    const char *fact =
        arena_printf(&adviser->arena, "%" PRId64 " value%s of %s went to " COLUMN_RESCUED, count,
                     count == 1 ? "" : "s", path);
    const char *remedy =
        command(adviser, "alter",
                arena_printf(&adviser->arena, "--retype %s %s", quote(adviser, path), type));
    if (!is_possible)
        advise(adviser, "rescued_column", NULL, "%s, and it cannot become a %s: %s.", fact, type,
               refusal.message);
    else if (is_repairable)
        advise(adviser, "retype", remedy,
               "%s, since it is a long and they have fractions. It would have become a double, but "
               "%s.",
               fact,
               is_large ? "the table is larger than tarn.auto-retype-bytes"
                        : "maintenance is not running");
    else
        advise(adviser, "rescued_column", remedy,
               "%s. Correct the producer, or give the column a type that holds them: they then "
               "come back.",
               fact);
}

static void advise_on_columns(struct adviser *adviser)
{
    const char *path;
    json_t *count;
    json_object_foreach((json_t *)adviser->subject->rescued, path, count) {
        const struct field *field = schema_find_path(adviser->schema, path);
        if (field && adviser->column_count < COLUMN_ADVICE_MAX)
            advise_on_column(adviser, field, json_integer_value(count));
    }
}

/* ---- Settings ---- */

static void advise_if_missing(struct adviser *adviser, const char *setting, const char *path)
{
    if (!schema_find_path(adviser->schema, path))
        advise(adviser, "missing_column", NULL,
               "%s names %s, which no committed row has. If the name is misspelt, correct it with "
               "tarn alter.",
               setting, path);
}

/* These settings may name a column that is yet to be inferred, so a slip is not refused. */
static void advise_on_missing_columns(struct adviser *adviser)
{
    const struct settings *settings = adviser->subject->settings;
    struct partition_terms partitioning = {0};
    struct sort_terms order = {0};
    struct error ignored;
    if (adviser->subject->census->totals.data_files == 0)
        return;
    if (partition_terms_parse(settings->partition_by, &partitioning, &ignored))
        for (size_t i = 0; i < partitioning.count; i++)
            advise_if_missing(adviser, "tarn.partition-by", partitioning.items[i].path);
    if (sort_terms_parse(settings->sort_by, &order, &ignored))
        for (size_t i = 0; i < order.count; i++)
            advise_if_missing(adviser, "tarn.sort-by", order.paths[i]);
    if (*settings->event_time)
        advise_if_missing(adviser, "tarn.event-time", settings->event_time);
    partition_terms_free(&partitioning);
    sort_terms_free(&order);
}

static void advise_on_retention(struct adviser *adviser)
{
    const struct advice_subject *subject = adviser->subject;
    int64_t retention_ms = subject->settings->retention_ms;
    if (!json_object_get(subject->topic->explicit_settings, "retention.ms") || retention_ms < 0 ||
        subject->settings->ttl_ms > 0 || *subject->settings->cdc ||
        json_object_get(subject->topic->explicit_settings, "tarn.ttl"))
        return;
    /* A short retention is how one stores data only once, and is no age at which to lose it. */
    enum { DAY_MS = 86400000, DAYS_DEFAULT = 30, DAYS_MAX = 36500 };
    int64_t days = retention_ms < DAY_MS ? DAYS_DEFAULT : (retention_ms - 1) / DAY_MS + 1;
    advise(
        adviser, "retention_without_ttl",
        command(adviser, "alter",
                arena_printf(&adviser->arena, "--set tarn.ttl=%" PRId64 "d",
                             days < DAYS_MAX ? days : DAYS_MAX)),
        "retention.ms limits how long consumers can read a record. It expires no rows: the table "
        "keeps them all. If old rows should be deleted, set tarn.ttl; if not, set it to none.");
}

json_t *advice_give(const struct advice_subject *subject)
{
    struct adviser adviser = {.subject = subject,
                              .schema = metadata_schema(subject->metadata),
                              .spec = metadata_default_spec(subject->metadata),
                              .advice = json_array(),
                              .notes = column_notes_read(subject->topic->explicit_settings)};
    advise_on_columns(&adviser);
    advise_on_buckets(&adviser);
    advise_on_tiny_partitions(&adviser);
    advise_on_skew(&adviser);
    advise_on_files(&adviser);
    advise_on_missing_columns(&adviser);
    advise_on_retention(&adviser);
    json_decref(adviser.notes);
    arena_free(&adviser.arena);
    return adviser.advice;
}
