/* Erasing from one table and its topic.
 *
 * The slow part is done while the table commits on. It is then held, so that the few snapshots that
 * have come meanwhile can be added and the whole swapped in. Its topic is scrubbed up to the
 * position of that swap, so a record and its row go or stay together. */
#include <inttypes.h>
#include <stdlib.h>

#include "formats/packed.h"
#include "formats/speller.h"
#include "iceberg/append.h"
#include "iceberg/json.h"
#include "jobs/erase/copies.h"
#include "jobs/erase/erasing.h"
#include "jobs/provenance.h"
#include "jobs/row_record.h"
#include "table/file.h"
#include "table/tables.h"

enum { HOLD_MS = 120000, ATTEMPTS_MAX = 16 };

struct pass {
    struct erasing *erasing;
    const struct subject *subject;
    struct metadata *metadata;
    struct table_history history;
    struct copies copies;
    struct map tombstones;
    struct places erased; /* the records of the rows that go */

    const uint8_t *verdicts;      /* of the table's rows in hand */
    const struct past_rows *past; /* a companion's rows in hand */
    struct buffer packed, text;
    int64_t current_count, past_count;
};

/* ---- Finding rows ---- */

static bool has_own_places(const struct pass *pass, const struct past_file *file)
{
    return provenance_is_own(&pass->subject->settings, file->uri, file->sequence_number);
}

static void erase_row(struct pass *pass, const struct past_rows *past, uint32_t row)
{
    struct past_file *file = past->file;
    int32_t partition = 0;
    int64_t offset = 0;
    if (!file->erased)
        file->erased = roaring_bitmap_create();
    if (roaring_bitmap_add_checked(file->erased, (uint32_t)past->positions[row]))
        ++*(past_row_is_current(past, row) ? &pass->current_count : &pass->past_count);
    if (!has_own_places(pass, file) || !row_place(past->rows, row, &partition, &offset))
        return;
    places_add(&pass->erasing->findings.records[pass->subject->part], partition, offset);
    places_add(&pass->erased, partition, offset);
}

/* A record is read under today's columns and settings, where it may lack values that its row has.
 * So it stays with a row that surely does not match, unless another copy of that row does. */
static void spare_record(struct pass *pass, const struct past_rows *past, uint32_t row)
{
    int32_t partition = 0;
    int64_t offset = 0;
    if (row_place(past->rows, row, &partition, &offset) &&
        !places_has(&pass->erased, partition, offset))
        places_remove(&pass->erasing->findings.records[pass->subject->part], partition, offset);
}

/* A keyed table's row may be another's, though its record had the person's image from before. */
static bool has_erased_record(const struct pass *pass, const struct past_rows *past, uint32_t row)
{
    const struct places *records = &pass->erasing->findings.records[pass->subject->part];
    int32_t partition = 0;
    int64_t offset = 0;
    return records->count > 0 && !settings_is_keyed(&pass->subject->settings) &&
           row_place(past->rows, row, &partition, &offset) &&
           places_has(records, partition, offset) && has_own_places(pass, past->file);
}

static bool judge_piece(struct pass *pass, const struct past_rows *past, struct error *err)
{
    return past->first > 0 || judge_rows(&pass->erasing->judge, past->rows, &pass->verdicts, err);
}

static bool take_rows(void *context, const struct past_rows *past, struct error *err)
{
    struct pass *pass = context;
    TRY(judge_piece(pass, past, err));
    for (uint32_t row = past->first; !pass->erasing->judge.gathers_keys && row < past->end; row++) {
        enum verdict verdict = pass->verdicts[row];
        if (verdict == VERDICT_CLEARED && has_erased_record(pass, past, row))
            spare_record(pass, past, row);
        if (verdict_erases(verdict) || has_erased_record(pass, past, row))
            erase_row(pass, past, row);
    }
    return true;
}

static bool spare_rows(void *context, const struct past_rows *past, struct error *err)
{
    struct pass *pass = context;
    TRY(judge_piece(pass, past, err));
    for (uint32_t row = past->first; row < past->end; row++)
        if (pass->verdicts[row] == VERDICT_SAME_KEY && past_row_is_current(past, row))
            judge_spare(&pass->erasing->judge, past->rows, row);
    return true;
}

static void note_companion_row(void *context, struct mark_of_record mark)
{
    struct pass *pass = context;
    erase_row(pass, pass->past, (uint32_t)mark.number);
}

static bool judge_companion_row(struct pass *pass, struct speller *speller, const struct rows *rows,
                                uint32_t row, struct error *err)
{
    struct record record = {0};
    int32_t partition = 0;
    if (speller) {
        pass->packed.size = pass->text.size = 0;
        packed_write(rows, row, &pass->packed);
        speller_row(speller, buffer_bytes(&pass->packed), &pass->text);
        record.value = buffer_bytes(&pass->text);
    } else if (!row_record(rows, row, &pass->text, &partition, &record)) {
        return true;
    }
    return judge_record(&pass->erasing->judge, pass->subject->part, partition, &record,
                        (struct mark_of_record){0, row}, err);
}

/* They become records again, and are judged as those are. */
static bool take_companion_rows(void *context, const struct past_rows *past, struct error *err)
{
    struct pass *pass = context;
    struct judge *judge = &pass->erasing->judge;
    struct speller *speller =
        pass->subject->part == PART_CHANGELOG ? speller_new(past->rows->schema) : NULL;
    pass->past = past;
    judge->found = judge->gathers_keys ? NULL : note_companion_row;
    judge->context = pass;
    bool ok = true;
    for (uint32_t row = past->first; ok && row < past->end; row++) {
        if (!judge->gathers_keys && has_erased_record(pass, past, row))
            erase_row(pass, past, row);
        else
            ok = judge_companion_row(pass, speller, past->rows, row, err);
    }
    speller_free(speller);
    return ok && judge_finish(judge, err);
}

static struct history_scan scan_of(struct pass *pass)
{
    const struct judge *judge = &pass->erasing->judge;
    if (pass->subject->part != PART_TABLE)
        return (struct history_scan){.schema = metadata_schema(pass->metadata),
                                     .take = take_companion_rows,
                                     .context = pass};
    return (struct history_scan){judge->schema, judge->read_ids, judge->read_count,
                                 .take = take_rows, .context = pass};
}

/* Loads the table again, and goes through the files that are new. */
static bool catch_up(struct pass *pass, struct error *err)
{
    metadata_free(pass->metadata);
    pass->metadata = NULL;
    TRY(erasing_load(pass->erasing, pass->subject, &pass->metadata, err));
    pass->copies.metadata = pass->metadata;
    struct history_scan scan = scan_of(pass);
    return history_extend(&pass->history, pass->metadata, err) &&
           history_scan(&pass->history, pass->metadata, &scan, err) &&
           findings_check_size(&pass->erasing->findings, err);
}

static void pass_begin(struct pass *pass, struct erasing *erasing, const struct subject *subject)
{
    *pass = (struct pass){.erasing = erasing, .subject = subject, .history.site = erasing->site};
    copies_init(&pass->copies, &pass->history, &subject->settings);
}

static void pass_end(struct pass *pass)
{
    copies_free(&pass->copies);
    history_free(&pass->history);
    metadata_free(pass->metadata);
    map_free(&pass->tombstones, free);
    places_free(&pass->erased);
    buffer_free(&pass->packed);
    buffer_free(&pass->text);
}

static bool spare_keys(struct pass *pass, struct error *err)
{
    struct history_scan scan = scan_of(pass);
    scan.only_head = true;
    scan.take = spare_rows;
    return pass->erasing->findings.keys.count == 0 ||
           history_scan(&pass->history, pass->metadata, &scan, err);
}

/* The table comes last, since its current rows have the last word. */
bool table_search_keys(struct erasing *erasing, struct error *err)
{
    struct findings *findings = &erasing->findings;
    bool ok = true;
    for (size_t part = PART_COUNT; ok && erasing->judge.key_count > 0 && part-- > 0;) {
        const struct subject *subject = &erasing->subjects[part];
        int64_t until = INT64_MAX;
        if (!subject->topic)
            continue;
        struct pass pass;
        pass_begin(&pass, erasing, subject);
        erasing->judge.gathers_keys = true;
        ok = topic_search(erasing, subject, 0, &until, err) && catch_up(&pass, err);
        erasing->judge.gathers_keys = false;
        ok = ok && (part != PART_TABLE || spare_keys(&pass, err));
        pass_end(&pass);
    }
    findings->has_keys = true;
    findings_count(findings, "kept_keys", (int64_t)findings->spared.count);
    return ok;
}

/* ---- Reporting ---- */

static void report(struct pass *pass)
{
    static const char *const names[PART_COUNT] = {"records", "changes", "dead_letters"};
    struct erasing *erasing = pass->erasing;
    struct findings *findings = &erasing->findings;
    const struct subject *subject = pass->subject;
    int64_t file_count = 0;
    for (size_t i = 0; i < pass->history.files.count; i++)
        file_count +=
            ((const struct past_file *)pass->history.files.entries[i].value)->erased != NULL;
    findings_count(findings, names[subject->part], findings->records[subject->part].count);
    if (subject->part != PART_TABLE)
        return;
    findings_count(findings, "rows", pass->current_count);
    findings_count(findings, "versions", pass->past_count);
    findings_count(findings, "files", file_count);
}

/* Their paths may tell of a partition's value, so only their table is named. */
static void report_outer_files(struct pass *pass)
{
    const struct store *store = pass->erasing->site->store;
    const char *topic = pass->subject->topic;
    int64_t count = 0;
    for (size_t i = 0; i < pass->history.files.count; i++) {
        const struct past_file *file = pass->history.files.entries[i].value;
        count += file->erased && store_is_outer(store, file->uri);
    }
    if (count > 0)
        erasing_add_unreached(
            pass->erasing,
            json_sprintf("Data files of %s that were adopted or lie under storage.roots (%" PRId64
                         "), and the metadata there that lists them",
                         topic, count),
            "The table no longer reads them, but tarn deletes nothing there. Erase or drop the "
            "table that they came from, or remove its orphan files.");
    if (pass->history.equality_count > 0)
        erasing_add_unreached(
            pass->erasing,
            json_sprintf("Another engine's equality deletes in %s, which hold keys", topic),
            "They go with their snapshots: run tarn compact, and let those expire.");
}

/* ---- Swapping ---- */

/* Statistics are made from the rows. The earlier versions name the files that go. */
static void drop_derived(json_t *json, const struct metadata *before)
{
    json_object_del(json, "statistics");
    json_object_del(json, "partition-statistics");
    json_object_set_new(json, "metadata-log", json_array());
    for (size_t i = 0; i < metadata_snapshot_count(before); i++) {
        json_t *snapshot = json_array_get(json_object_get(json, "snapshots"), i);
        if (strcmp(json_text_at(snapshot, "manifest-list"),
                   metadata_snapshot_at(before, i).manifest_list) != 0)
            json_object_del(json_object_get(snapshot, "summary"), SUMMARY_ROWS);
    }
}

/* It takes a new sequence number, so that no engine's commit on the old manifests is accepted. */
static bool store_draft(struct pass *pass, const json_t *json, const char *uri, struct error *err)
{
    struct store *store = pass->erasing->site->store;
    struct metadata *draft = NULL;
    struct object_list written = {0};
    struct buffer text = {0};
    json_t *summary = json_pack("{s:s}", "tarn.maintenance", "erasure");
    struct append append = {.summary = summary,
                            .now_ms = store_io(store)->wall_ms(store_io(store)),
                            .operation = pass->current_count > 0 ? "delete" : "replace"};
    json_format(json, &text);
    bool ok = metadata_parse(buffer_bytes(&text), metadata_file(pass->metadata), &draft, err) &&
              append_commit(draft, store, &append, &written, err);
    text.size = 0;
    if (ok)
        metadata_format(draft, &text);
    ok = ok && store_put(store, uri, buffer_bytes(&text), STORE_VOLATILE, err);
    json_decref(summary);
    buffer_free(&text);
    object_list_free(&written);
    metadata_free(draft);
    return ok;
}

static void note_replaced(struct findings *findings, const struct object_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        findings_add_replaced(findings, list->items[i].uri);
}

static void note_statistics(struct findings *findings, const json_t *files)
{
    for (size_t i = 0; i < json_array_size(files); i++)
        if (json_text_at(json_array_get(files, i), "statistics-path"))
            findings_add_replaced(findings,
                                  json_text_at(json_array_get(files, i), "statistics-path"));
}

/* Brings the copies up to date. `*json` is the caller's, after a failure too. */
static bool rewrite(struct pass *pass, json_t **json, bool *has_changed, struct error *err)
{
    struct erasing *erasing = pass->erasing;
    TRY(catch_up(pass, err) && copies_write_data(&pass->copies, err));
    json_decref(*json);
    *json = json_deep_copy(metadata_json(pass->metadata));
    TRY(redact_snapshots(&pass->copies.redactor, pass->metadata, *json, has_changed, err) &&
        erase_tombstones(erasing, pass->metadata, &pass->tombstones, *json, has_changed, err));
    note_replaced(&erasing->findings, &pass->copies.replaced);
    note_replaced(&erasing->findings, &pass->copies.redactor.replaced);
    note_statistics(&erasing->findings, json_object_get(*json, "statistics"));
    note_statistics(&erasing->findings, json_object_get(*json, "partition-statistics"));
    report(pass);
    return true;
}

static bool swap(struct pass *pass, json_t *json, bool has_changed, int64_t *committed,
                 struct error *err)
{
    struct erasing *erasing = pass->erasing;
    struct findings *findings = &erasing->findings;
    struct arena arena = {0};
    const char *folder = arena_printf(&arena, "%s/metadata", metadata_location(pass->metadata));
    const char *draft =
        has_changed ? file_make_uri(erasing->site->store, folder, "draft", &arena) : NULL;
    bool forgets_keys = pass->subject->part == PART_TABLE && erasing->judge.key_count > 0 &&
                        findings->keys.count + findings->spared.count > 0;
    json_t *answer = NULL;
    drop_derived(json, pass->metadata);
    if (has_changed)
        findings_add_replaced(findings, metadata_file(pass->metadata));
    bool ok = erasing_store(erasing, err) && (!draft || store_draft(pass, json, draft, err)) &&
              erasing_post(erasing, pass->subject, "/redactions",
                           json_pack("{s:s, s:s*, s:b}", "base", metadata_file(pass->metadata),
                                     "draft", draft, "forgets_keys", forgets_keys),
                           &answer, err);
    *committed = json_integer_at(answer, "committed", 0);
    json_decref(answer);
    arena_free(&arena);
    return ok;
}

static bool hold(struct pass *pass, int64_t duration_ms, struct error *err)
{
    return erasing_post(pass->erasing, pass->subject, "/hold",
                        json_pack("{s:I}", "duration_ms", (json_int_t)duration_ms), NULL, err);
}

static bool replace_files(struct pass *pass, int64_t *committed, struct error *err)
{
    json_t *json = NULL;
    bool has_changed = false;
    bool ok = rewrite(pass, &json, &has_changed, err);
    for (int attempt = 1; ok; attempt++) {
        ok = hold(pass, HOLD_MS, err) && rewrite(pass, &json, &has_changed, err);
        if (!ok || swap(pass, json, has_changed, committed, err))
            break;
        ok = err->code == ERROR_CONFLICT && attempt < ATTEMPTS_MAX;
    }
    json_decref(json);
    struct error ignored; /* A hold ends by itself. */
    (void)hold(pass, 0, &ignored);
    return ok;
}

static bool erase(struct pass *pass, struct error *err)
{
    struct erasing *erasing = pass->erasing;
    const struct subject *subject = pass->subject;
    int64_t searched = INT64_MAX;
    int64_t committed = 0;
    TRY(topic_search(erasing, subject, 0, &searched, err));
    erasing->judge.opaque_count = 0;
    TRY(erasing->folder ? replace_files(pass, &committed, err) : catch_up(pass, err));
    if (erasing->judge.opaque_count > 0)
        erasing_add_unreached(
            erasing,
            json_sprintf("Dead letters of %s that fit no columns, and do not spell what the "
                         "condition looks for",
                         erasing->subjects[PART_TABLE].topic),
            "Look through their _raw with tarn sql, and erase again with a condition on _raw.");
    report_outer_files(pass);
    int64_t until = committed;
    TRY(topic_search(erasing, subject, searched, &until, err));
    report(pass);
    return !erasing->folder ||
           (erasing_store(erasing, err) && topic_scrub(erasing, subject, committed, err));
}

bool table_erase(struct erasing *erasing, const struct subject *subject, struct error *err)
{
    if (!subject->topic)
        return true;
    struct pass pass;
    pass_begin(&pass, erasing, subject);
    bool ok = erase(&pass, err);
    pass_end(&pass);
    return ok;
}
