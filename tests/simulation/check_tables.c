#include "check_tables.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "machine.h"
#include "node.h"
#include "table/tombstones.h"

enum { OWN, DEAD_LETTERS, CHANGELOG };

static struct map snapshots; /* the scan of each one that was read, by its manifest list */

struct store *checker_store(void)
{
    static struct store *store;
    struct error err;
    if (!store)
        MUST(store_open(machine.disk, &(struct store_options){.root = node_store_root()}, &store,
                        &err),
             err);
    return store;
}

/* Walks the rows that are not deleted. Start with `{scan, .row = -1}`. */
struct walk {
    const struct scan *scan;
    size_t file;
    int64_t row;
};

static bool walk_next(struct walk *walk)
{
    while (walk->file < walk->scan->file_count) {
        const struct scanned_file *file = &walk->scan->files[walk->file];
        if (++walk->row == file->contents->row_count) {
            walk->file++;
            walk->row = -1;
        } else if (!roaring_bitmap_contains(file->deleted, (uint32_t)walk->row)) {
            return true;
        }
    }
    return false;
}

static int32_t id_of(const struct metadata *metadata, const char *path)
{
    const struct field *field = schema_find_path(metadata_schema(metadata), path);
    return field ? field->id : -1;
}

static struct value value_at(const struct walk *walk, int32_t field_id)
{
    return parquet_file_value(walk->scan->files[walk->file].contents, field_id, walk->row);
}

/* -1 for null. */
static int64_t number_at(const struct walk *walk, int32_t field_id)
{
    struct value value = value_at(walk, field_id);
    return value.is_null ? -1 : value.integer;
}

static void read_scan(const struct metadata *metadata, struct scan *scan)
{
    struct error err;
    CHECK(scan_read(scan, checker_store(), metadata, &err), "%s cannot be read: %s",
          metadata_file(metadata), err.message);
}

bool check_pad(struct value pad, int record)
{
    bool is_same = !pad.is_null && pad.bytes.size == (size_t)model.records[record].pad_bytes;
    for (size_t i = 0; is_same && i < pad.bytes.size; i++)
        is_same = pad.bytes.data[i] == model_pad_byte(record, (int)i);
    return is_same;
}

struct fingerprint check_rows(const struct model_topic *topic, const struct metadata *metadata,
                              struct scan *scan)
{
    static const char *const paths[] = {
        "n", "id", "part", "seq", "_kafka.partition", "_kafka.offset"};
    int32_t ids[ARRAY_COUNT(paths)];
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
        ids[i] = id_of(metadata, paths[i]);
    int32_t pad_id = id_of(metadata, "pad");
    struct fingerprint rows = {0};
    read_scan(metadata, scan);
    for (struct walk walk = {scan, .row = -1}; walk_next(&walk);) {
        int64_t n = number_at(&walk, ids[0]);
        CHECK(n >= 0 && n < model.record_count && model.records[n].batch->topic == topic,
              "%s has a row that nobody sent", topic->name);
        const struct model_record *record = &model.records[n];
        const int64_t sent[] = {n,
                                record->key,
                                record->part,
                                record->sequence,
                                record->batch->partition,
                                model_offset((int)n)};
        for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
            CHECK(number_at(&walk, ids[i]) == sent[i], "row %" PRId64 " of %s has another %s", n,
                  topic->name, paths[i]);
        CHECK(check_pad(value_at(&walk, pad_id), (int)n), "row %" PRId64 " of %s has another pad",
              n, topic->name);
        fingerprint_add(&rows, (int)n);
    }
    return rows;
}

static void check_own(struct model_topic *topic, const struct topic *stored,
                      const struct metadata *metadata, struct scan *scan)
{
    uint64_t position = stored->position.opaque;
    CHECK(position >= topic->position, "%s has gone back from position %" PRIu64 " to %" PRIu64,
          topic->name, topic->position, position);
    topic->position = position;
    struct fingerprint rows = check_rows(topic, metadata, scan);
    struct fingerprint expected = model_expect(topic, position)->rows;
    CHECK(fingerprint_equal(rows, expected),
          "at position %" PRIu64 " %s has %" PRIu64 " rows, which are not the %" PRIu64 " expected",
          position, topic->name, rows.count, expected.count);
    if (rows.count > 0)
        reach(model_is_keyed(topic) ? STEP_KEYED_COMMIT : STEP_APPEND_COMMIT);
}

static void check_dead_letters(const struct model_topic *topic, const struct metadata *metadata,
                               const struct scan *scan, bool is_complete)
{
    bool is_seen[RECORDS_MAX] = {0};
    struct fingerprint letters = {0};
    int32_t raw_id = id_of(metadata, COLUMN_RAW);
    int32_t offset_id = id_of(metadata, "source_offset");
    for (struct walk walk = {scan, .row = -1}; walk_next(&walk);) {
        struct bytes raw = value_at(&walk, raw_id).bytes;
        int n = 0;
        for (size_t i = strlen("bad "); i < raw.size; i++)
            n = (n * 10 + (raw.data[i] & 15)) % RECORDS_MAX;
        const struct model_record *record = &model.records[n];
        CHECK(record->kind == RECORD_BAD && record->batch->topic == topic &&
                  record->batch->after != NOWHERE && number_at(&walk, offset_id) == model_offset(n),
              "%s has a dead letter for no bad record", topic->name);
        CHECK(!is_seen[n], "%s has two dead letters for record %d", topic->name, n);
        is_seen[n] = true;
        fingerprint_add(&letters, n);
        reach(STEP_DEAD_LETTERS);
    }
    CHECK(!is_complete || fingerprint_equal(letters, model_expect(topic, NOWHERE)->dead_letters),
          "%s lacks a dead letter", topic->name);
}

struct logged {
    int64_t offset;
    struct key_change change;
};

static int compare_offsets(const void *a, const void *b)
{
    const struct logged *left = a;
    const struct logged *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

/* Each key's changes so far are the first of those expected. */
static void check_changelog(const struct model_topic *topic, const struct metadata *metadata,
                            const struct scan *scan, bool is_complete)
{
    int32_t offset_id = id_of(metadata, "_kafka.offset");
    int32_t before_id = id_of(metadata, "before.n");
    int32_t after_id = id_of(metadata, "after.n");
    struct logged *logged = NULL;
    size_t count = 0;
    for (struct walk walk = {scan, .row = -1}; walk_next(&walk);) {
        int before = (int)number_at(&walk, before_id);
        int after = (int)number_at(&walk, after_id);
        int either = after == NO_ROW ? before : after;
        CHECK(either >= 0 && either < model.record_count, "%s logs an empty change", topic->name);
        *ARRAY_PUSH(logged, count) = (struct logged){number_at(&walk, offset_id),
                                                     {model.records[either].key, before, after}};
    }
    if (count > 0) {
        qsort(logged, count, sizeof *logged, compare_offsets);
        reach(STEP_CHANGELOG);
    }
    const struct expected *expected = model_expect(topic, NOWHERE);
    int next[KEYS] = {0};
    for (size_t i = 0; i < count; i++) {
        struct key_change change = logged[i].change;
        int *at = &next[change.key];
        while (*at < expected->change_count && expected->changes[*at].key != change.key)
            ++*at;
        CHECK(*at < expected->change_count &&
                  memcmp(&expected->changes[(*at)++], &change, sizeof change) == 0,
              "%s logs a change of key %d from %d to %d out of turn", topic->name, change.key,
              change.before, change.after);
    }
    CHECK(!is_complete || count == (size_t)expected->change_count, "%s logs %zu of its %d changes",
          topic->name, count, expected->change_count);
    free(logged);
}

static void check_history(const struct metadata *metadata)
{
    struct map uris = {0};
    struct object_list tombstones = {0};
    struct error err;
    MUST(tombstones_list_files(metadata, &tombstones, &err), err);
    for (size_t i = 0; i < tombstones.count; i++)
        map_put(&uris, bytes_of(tombstones.items[i].uri), &uris);
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        const char *list = metadata_snapshot_at(metadata, i).manifest_list;
        const struct scan *scan = map_get(&snapshots, bytes_of(list));
        CHECK(scan, "%s was never the current snapshot", list);
        for (size_t k = 0; k < scan->uri_count; k++)
            map_put(&uris, bytes_of(scan->uris[k]), &uris);
    }
    for (size_t i = 0; i < uris.count; i++) {
        const char *uri = (const char *)uris.entries[i].key.data;
        CHECK(area_of(uri) != AREA_LIVE, "the history names a live read's file, %s", uri);
        scan_check_object(checker_store(), uri);
    }
    object_list_free(&tombstones);
    map_free(&uris, NULL);
}

enum depth { NEW_COMMITS, WITH_HISTORY, COMPLETE };

static void check_stored(struct model_topic *topic, int which, const struct topic *stored,
                         enum depth depth)
{
    char **checked = &topic->checked[which];
    if (depth == NEW_COMMITS && *checked && strcmp(*checked, stored->metadata_location) == 0 &&
        (which != OWN || stored->position.opaque == topic->position))
        return;
    free(*checked);
    *checked = mem_strdup(stored->metadata_location);
    note("checking %s at position %" PRIu64, *checked, stored->position.opaque);
    struct metadata *metadata = NULL;
    struct error err;
    CHECK(metadata_load(checker_store(), *checked, &metadata, &err), "%s cannot be loaded: %s",
          stored->name, err.message);
    struct scan *scan = mem_zalloc(1, sizeof *scan);
    if (which == OWN) {
        check_own(topic, stored, metadata, scan);
    } else {
        read_scan(metadata, scan);
        (which == CHANGELOG ? check_changelog : check_dead_letters)(topic, metadata, scan,
                                                                    depth == COMPLETE);
    }
    struct snapshot head;
    if (metadata_current_snapshot(metadata, &head))
        map_put(&snapshots, bytes_of(head.manifest_list), scan);
    if (depth != NEW_COMMITS)
        check_history(metadata);
    metadata_free(metadata);
}

static void check_topic(struct model_topic *topic, enum depth depth)
{
    if (topic->state != TOPIC_LIVE || topic->kind == KIND_PLAIN)
        return;
    const struct topic *stored[] = {
        [OWN] = catalog_find_id(node.catalog, topic->id),
        [DEAD_LETTERS] = catalog_find_companion(node.catalog, topic->id, COMPANION_DEAD_LETTERS),
        [CHANGELOG] = catalog_find_companion(node.catalog, topic->id, COMPANION_CHANGELOG)};
    CHECK(stored[OWN], "%s has left the catalog", topic->name);
    for (int which = OWN; which <= CHANGELOG; which++) {
        CHECK(stored[which] || !topic->checked[which], "%s has lost a companion", topic->name);
        if (stored[which])
            check_stored(topic, which, stored[which], depth);
        topic_release(stored[which]);
    }
}

void check_commits(void)
{
    EACH_TOPIC(topic)
        check_topic(topic, NEW_COMMITS);
}

void check_recovered_tables(void)
{
    EACH_TOPIC(topic)
        check_topic(topic, WITH_HISTORY);
}

void check_table_history(struct model_topic *topic)
{
    check_topic(topic, WITH_HISTORY);
}

void check_table_complete(struct model_topic *topic)
{
    check_topic(topic, COMPLETE);
    const struct expected *expected = model_expect(topic, NOWHERE);
    CHECK(topic->position >= topic->end, "a flush has left records of %s uncommitted", topic->name);
    CHECK(topic->checked[DEAD_LETTERS] || expected->dead_letters.count == 0,
          "%s has no dead letters", topic->name);
    CHECK(topic->checked[CHANGELOG] || expected->change_count == 0, "%s has no changelog",
          topic->name);
}
