/* The task that applies tarn.ttl. A file whose rows are all old leaves the table unread. One that
 * may have both kinds gets position deletes, which compaction later folds in. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/table_reader.h"
#include "jobs/upkeep/due.h"
#include "jobs/upkeep/row_clock.h"
#include "jobs/upkeep/tidying.h"
#include "table/tidy.h"

struct ageing {
    const struct upkeep *upkeep;
    struct row_clock clock;
    int64_t cutoff_us;  /* older rows go */
    int64_t oldest_us;  /* of the rows that stay, or earlier */
    const char **mixed; /* the files that must be read */
    size_t mixed_count;
    struct arena arena;

    json_t *removals; /* as table/tidy.h has them */
    size_t removals_bytes;
    bool is_cut; /* for lack of room in those */
    int64_t file_count;
    int64_t row_count; /* in files that stay */
};

static bool has_room(struct ageing *ageing)
{
    ageing->is_cut = ageing->removals_bytes >= TIDYING_BYTES_MAX && !ageing->upkeep->is_dry_run;
    return !ageing->is_cut;
}

/* Takes over `rows`. */
static void add_removal(struct ageing *ageing, const char *uri, json_t *rows)
{
    ageing->removals_bytes += strlen(uri) + json_string_length(rows) + sizeof "\"\":null,";
    ageing->file_count += json_is_null(rows);
    json_object_set_new(ageing->removals, uri, rows);
}

static bool sort_file(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct ageing *ageing = context;
    struct time_range range = row_clock_range(&ageing->clock, &entry->file);
    if (range.oldest >= ageing->cutoff_us)
        ageing->oldest_us = MIN(ageing->oldest_us, range.oldest);
    else if (range.newest >= ageing->cutoff_us)
        *ARRAY_PUSH(ageing->mixed, ageing->mixed_count) =
            arena_strdup(&ageing->arena, entry->file.path);
    else if (has_room(ageing))
        add_removal(ageing, entry->file.path, json_null());
    return true;
}

static bool sort_files(struct ageing *ageing, const struct snapshot *head, struct error *err)
{
    struct store *store = ageing->upkeep->site->store;
    struct stats_choice choice = {ageing->clock.field_ids, ageing->clock.count};
    struct manifest_list list = {0};
    bool ok = manifest_list_read(store, head->manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        struct partition_spec spec = {.id = list.items[i].spec_id};
        ok = list.items[i].content != MANIFEST_DATA ||
             manifest_skim(store, &list.items[i], &spec, &choice, sort_file, ageing, err);
    }
    manifest_list_free(&list);
    return ok;
}

/* Gives how many of the positions it had room for. */
static uint64_t format_runs(const roaring_bitmap_t *positions, size_t size_max, struct buffer *out)
{
    roaring_uint32_iterator_t at;
    uint64_t end = 0;
    uint64_t count = 0;
    for (roaring_init_iterator(positions, &at); at.has_value && out->size < size_max;) {
        uint64_t start = at.current_value;
        buffer_printf(out, "%s%" PRIu64, out->size ? " " : "", start - end);
        for (end = start; at.has_value && at.current_value == end; end++)
            roaring_advance_uint32_iterator(&at);
        buffer_printf(out, " %" PRIu64, end - start);
        count += end - start;
    }
    return count;
}

static bool thin_file(struct ageing *ageing, const struct source_file *file, roaring_bitmap_t *old,
                      struct error *err)
{
    const struct upkeep *upkeep = ageing->upkeep;
    /* Readers take a vector in place of the delete files of format 2, so it needs all of theirs. */
    bool absorbs =
        metadata_format_version(upkeep->metadata) >= 3 && file->deleted && !file->has_vector;
    uint64_t old_count = roaring_bitmap_get_cardinality(old);
    if (absorbs)
        roaring_bitmap_or_inplace(old, file->deleted);
    struct buffer runs = {0};
    uint64_t count = format_runs(
        old, upkeep->is_dry_run ? SIZE_MAX : TIDYING_BYTES_MAX - ageing->removals_bytes, &runs);
    ageing->is_cut = count < roaring_bitmap_get_cardinality(old);
    if (!absorbs || !ageing->is_cut) {
        ageing->row_count += (int64_t)MIN(count, old_count);
        add_removal(ageing, file->uri, json_string(buffer_string(&runs)));
    }
    buffer_free(&runs);
    if (ageing->removals_bytes > 0)
        return true;
    error_set(err, ERROR_LIMIT, "\"%s\" has too many deletes of format 2", file->uri);
    return error_hint(err, "Compaction folds them in, and tarn.ttl then goes on.");
}

/* Adds the positions of the old rows that the reader has left, and counts the others. */
static bool find_old_rows(struct ageing *ageing, struct table_reader *reader, roaring_bitmap_t *old,
                          int64_t *young_count, struct error *err)
{
    for (;;) {
        TRY(table_reader_next(reader, err));
        if (reader->rows.count == 0)
            return true;
        const struct column *columns[ARRAY_COUNT(ageing->clock.field_ids)] = {0};
        for (size_t i = 0; i < ageing->clock.count; i++)
            columns[i] = rows_column(&reader->rows,
                                     schema_find_id(reader->schema, ageing->clock.field_ids[i]));
        for (uint32_t row = 0; row < reader->rows.count; row++) {
            int64_t time_us = row_clock_read(&ageing->clock, columns, row);
            if (time_us < ageing->cutoff_us && reader->positions[row] < UINT32_MAX) {
                roaring_bitmap_add(old, (uint32_t)reader->positions[row]);
            } else {
                ageing->oldest_us = MIN(ageing->oldest_us, time_us);
                ++*young_count;
            }
        }
    }
}

static bool read_file(struct ageing *ageing, struct table_reader *reader, size_t index,
                      struct error *err)
{
    const struct source_file *file = reader->source.files[index];
    roaring_bitmap_t *old = roaring_bitmap_create();
    int64_t young_count = 0;
    table_reader_seek(reader, index, 1, ageing->clock.field_ids, ageing->clock.count);
    bool ok = find_old_rows(ageing, reader, old, &young_count, err);
    if (ok && young_count == 0)
        add_removal(ageing, file->uri, json_null());
    else if (ok && !roaring_bitmap_is_empty(old))
        ok = thin_file(ageing, file, old, err);
    roaring_bitmap_free(old);
    return ok;
}

static bool read_mixed_files(struct ageing *ageing, struct error *err)
{
    const struct upkeep *upkeep = ageing->upkeep;
    if (ageing->mixed_count == 0 || !has_room(ageing))
        return true;
    struct table_reader reader = {0};
    bool ok = table_reader_open_files(&reader, upkeep->site, metadata_copy(upkeep->metadata),
                                      ageing->mixed, ageing->mixed_count, err);
    for (size_t i = 0; ok && i < ageing->mixed_count && !ageing->is_cut && has_room(ageing); i++)
        ok = read_file(ageing, &reader, i, err);
    table_reader_close(&reader);
    return ok;
}

static bool remove_old_rows(struct ageing *ageing, const struct snapshot *head,
                            struct upkeep_report *report, struct error *err)
{
    const struct upkeep *upkeep = ageing->upkeep;
    int64_t ttl_ms = upkeep->settings->ttl_ms;
    TRY(row_clock_init(&ageing->clock, metadata_schema(upkeep->metadata), upkeep->settings,
                       ageing->cutoff_us, err));
    if (ageing->clock.count == 0)
        return true;
    if (metadata_format_version(upkeep->metadata) < 2) {
        error_set(err, ERROR_UNSUPPORTED, "tarn.ttl cannot apply to a table of format 1");
        return error_hint(err, "Raise its format-version to 2.");
    }
    TRY(sort_files(ageing, head, err) && read_mixed_files(ageing, err));
    tidying_report(report, "files", ageing->file_count, "whole file", " removed");
    tidying_report(report, "rows", ageing->row_count, "row", " removed");
    report->has_more = ageing->is_cut;
    if (ageing->oldest_us != ROW_TIME_NONE)
        tidying_again(report, MAX(ageing->oldest_us / 1000 + 1 + ttl_ms,
                                  upkeep->now_ms + dues_slack_ms(ttl_ms)));
    return upkeep->is_dry_run || json_object_size(ageing->removals) == 0 ||
           tidying_send(upkeep, "remove",
                        json_pack("{s:O, s:I, s:o}", "files", ageing->removals, "base",
                                  (json_int_t)head->id, "terms",
                                  tidy_ttl_terms(upkeep->settings, upkeep->metadata)),
                        NULL, err);
}

bool upkeep_ttl(const struct upkeep *upkeep, struct upkeep_report *report, struct error *err)
{
    struct snapshot head;
    if (!metadata_current_snapshot(upkeep->metadata, &head))
        return true;
    struct ageing ageing = {.upkeep = upkeep,
                            .cutoff_us = (upkeep->now_ms - upkeep->settings->ttl_ms) * 1000,
                            .oldest_us = ROW_TIME_NONE,
                            .removals = json_object()};
    bool ok = remove_old_rows(&ageing, &head, report, err);
    json_decref(ageing.removals);
    free(ageing.mixed);
    arena_free(&ageing.arena);
    return ok;
}
