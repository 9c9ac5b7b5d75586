#include "jobs/erase/judge.h"

#include <stdlib.h>

#include "catalog/column_notes.h"
#include "formats/packed.h"
#include "jobs/erase/mention.h"
#include "jobs/row_record.h"

enum { WAITING_ROWS_MAX = 8192, WAITING_BYTES_MAX = 8 << 20 };

/* What is known of a waiting row beside its columns. */
struct ticket {
    struct mark_of_record mark;
    bool is_mentioned; /* by its record's bytes */
    bool is_whole;     /* the table could decode that record */
    bool is_letter;
};

static void loosen(struct field *field)
{
    for (size_t i = 0; i < field->child_count; i++) {
        field->children[i]->required &= field->type.id == TYPE_MAP && i == 0;
        field->children[i]->is_key = false;
        loosen(field->children[i]);
    }
}

/* Whatever the table refuses, these settings make some row of. */
static bool read_lenient_settings(struct judge *judge, const struct settings *settings,
                                  struct error *err)
{
    static const char *const kept[] = {SETTING_COLUMN_NOTES, "tarn.epoch-unit", "tarn.time-zone"};
    judge->lenient_explicit = json_pack("{s:s}", "tarn.evolve", "false");
    for (size_t i = 0; i < ARRAY_COUNT(kept); i++)
        json_object_set(judge->lenient_explicit, kept[i],
                        json_object_get(settings->explicit, kept[i]));
    return settings_read(judge->lenient_explicit, NULL, &judge->lenient_settings, err);
}

static void list_read_ids(struct judge *judge)
{
    static const char *const own[] = {COLUMN_KAFKA ".partition", COLUMN_RAW, COLUMN_RESCUED};
    for (size_t i = 0; i < ARRAY_COUNT(own); i++) {
        const struct field *field = schema_find_path(judge->schema, own[i]);
        if (field)
            *ARRAY_PUSH(judge->read_ids, judge->read_count) = field->id;
    }
    for (size_t i = 0; i < judge->key_count; i++)
        *ARRAY_PUSH(judge->read_ids, judge->read_count) = judge->key_ids[i];
    for (size_t i = 0; i < judge->condition.field_count; i++)
        *ARRAY_PUSH(judge->read_ids, judge->read_count) = judge->condition.field_ids[i];
}

bool judge_open(struct judge *judge, const struct job_site *site, const char *condition,
                const struct settings *settings, const struct schema *schema, struct error *err)
{
    rehearsal_open_with(&judge->strict, settings, schema, job_schema_finder(site));
    judge->schema = schema_copy(judge->strict.schema);
    if (settings_is_keyed(settings))
        judge->key_count = keying_key_ids(settings, judge->schema, judge->key_ids);
    loosen(&judge->schema->root);
    rows_init(&judge->waiting, judge->schema);
    TRY(read_lenient_settings(judge, settings, err));
    rehearsal_open_with(&judge->lenient, &judge->lenient_settings, judge->schema,
                        job_schema_finder(site));
    TRY(condition_open(&judge->condition, site, condition, judge->schema, settings->time_zone,
                       err));
    list_read_ids(judge);
    return true;
}

void judge_close(struct judge *judge)
{
    condition_close(&judge->condition);
    rehearsal_close(&judge->strict);
    rehearsal_close(&judge->lenient);
    rows_free(&judge->waiting);
    schema_free(judge->schema);
    json_decref(judge->lenient_explicit);
    free(judge->read_ids);
    buffer_free(&judge->tickets);
    buffer_free(&judge->truths);
    buffer_free(&judge->scratch);
    json_walk_free(&judge->walk);
}

/* ---- Rows ---- */

static bool read_key(struct judge *judge, const struct rows *rows, uint32_t row, XXH128_hash_t *out)
{
    return judge->key_count > 0 &&
           row_digest(rows, row, judge->key_ids, judge->key_count, &judge->scratch, out);
}

static const struct column *find_text_column(const struct rows *rows, const char *name)
{
    const struct field *field = field_find_child(&rows->schema->root, bytes_of(name));
    bool is_text = field && (field->type.id == TYPE_STRING || field->type.id == TYPE_BINARY);
    return is_text ? rows_column(rows, field) : NULL;
}

static bool has_value(const struct column *column, uint32_t row)
{
    return column && column_has(column, row);
}

static bool column_mentions(const struct judge *judge, const struct column *column, uint32_t row,
                            bool needs_name)
{
    return has_value(column, row) &&
           mentions(judge->condition.node, column_bytes(column, row), needs_name);
}

/* Turns the truths into verdicts. `tickets` may be NULL. */
static bool decide(struct judge *judge, const struct rows *rows, const struct ticket *tickets,
                   struct error *err)
{
    struct findings *findings = judge->findings;
    const struct column *raw = find_text_column(rows, COLUMN_RAW);
    const struct column *rescued = find_text_column(rows, COLUMN_RESCUED);
    judge->truths.size = 0;
    TRY(condition_test(&judge->condition, rows, &judge->truths, err));
    for (uint32_t row = 0; row < rows->count; row++) {
        struct ticket ticket = tickets ? tickets[row] : (struct ticket){0};
        enum truth truth = judge->truths.data[row];
        bool matches = truth == TRUTH_YES ||
                       (truth == TRUTH_UNKNOWN && ((ticket.is_mentioned && !ticket.is_whole) ||
                                                   column_mentions(judge, raw, row, false) ||
                                                   column_mentions(judge, rescued, row, true)));
        XXH128_hash_t key;
        bool has_key = (matches || findings->keys.count + findings->spared.count > 0) &&
                       read_key(judge, rows, row, &key);
        if (matches && has_key && judge->gathers_keys)
            map_put(&findings->keys, MAP_KEY(key), findings);
        /* The record that took a row from the person may still have its image from before. */
        matches |= ticket.is_mentioned && has_key && map_get(&findings->spared, MAP_KEY(key));
        bool has_same_key = has_key && map_get(&findings->keys, MAP_KEY(key));
        bool is_cleared = truth == TRUTH_NO && !has_value(raw, row) && !has_value(rescued, row);
        judge->truths.data[row] = matches        ? VERDICT_MATCH
                                  : has_same_key ? VERDICT_SAME_KEY
                                  : is_cleared   ? VERDICT_CLEARED
                                                 : VERDICT_OTHER;
        judge->opaque_count += ticket.is_letter && truth == TRUTH_UNKNOWN && !matches && !has_key &&
                               has_value(raw, row);
    }
    return findings_check_size(findings, err);
}

bool judge_rows(struct judge *judge, const struct rows *rows, const uint8_t **out,
                struct error *err)
{
    TRY(decide(judge, rows, NULL, err));
    *out = judge->truths.data;
    return true;
}

void judge_spare(struct judge *judge, const struct rows *rows, uint32_t row)
{
    XXH128_hash_t key;
    if (read_key(judge, rows, row, &key) && map_remove(&judge->findings->keys, MAP_KEY(key)))
        map_put(&judge->findings->spared, MAP_KEY(key), judge->findings);
}

/* ---- Records ---- */

bool judge_finish(struct judge *judge, struct error *err)
{
    const struct ticket *tickets = (const struct ticket *)judge->tickets.data;
    TRY(decide(judge, &judge->waiting, tickets, err));
    for (uint32_t row = 0; row < judge->waiting.count; row++)
        if (verdict_erases(judge->truths.data[row]) && judge->found)
            judge->found(judge->context, tickets[row].mark);
    rows_truncate(&judge->waiting, 0);
    judge->tickets.size = 0;
    return true;
}

static void add_packed(struct judge *judge, struct bytes packed, struct ticket ticket)
{
    packed_read(packed, &judge->waiting);
    judge->waiting.count++;
    buffer_append(&judge->tickets, &ticket, sizeof ticket);
}

static void add_rows(struct judge *judge, const struct rows *rows, bool with_kafka,
                     struct ticket ticket)
{
    for (uint32_t row = 0; row < rows->count; row++) {
        judge->scratch.size = 0;
        packed_write(rows, row, &judge->scratch);
        if (with_kafka)
            packed_write_field(rows_own_column(rows, COLUMN_KAFKA), row, &judge->scratch);
        add_packed(judge, buffer_bytes(&judge->scratch), ticket);
    }
}

static bool settle(struct judge *judge, struct error *err)
{
    enum { MEASURE_EVERY_ROWS = 16 };
    uint32_t count = judge->waiting.count;
    bool is_full = count >= WAITING_ROWS_MAX || (count % MEASURE_EVERY_ROWS < 2 &&
                                                 rows_size(&judge->waiting) >= WAITING_BYTES_MAX);
    return !is_full || judge_finish(judge, err);
}

/* A record that the table refuses may still have a key that it knows. */
static void add_key(struct judge *judge, struct bytes key, struct ticket ticket)
{
    struct rehearsal *strict = &judge->strict;
    struct error ignored;
    bool fits = false;
    XXH128_hash_t digest;
    rows_truncate(&strict->rows, 0);
    if (key.data && judge->key_count > 0 && settings_keys_by_columns(strict->settings) &&
        row_maker_add_key(strict->maker, key, &fits, &ignored) && fits &&
        read_key(judge, &strict->rows, 0, &digest) &&
        map_get(&judge->findings->keys, MAP_KEY(digest)))
        add_rows(judge, &strict->rows, false, ticket);
}

static bool add_record(struct judge *judge, int32_t partition, const struct record *record,
                       struct ticket ticket, struct error *err)
{
    TRY(rehearsal_take(&judge->strict, partition, record, err));
    ticket.is_whole = !judge->strict.rejection;
    if (!ticket.is_whole || judge->findings->spared.count > 0)
        ticket.is_mentioned = mentions(judge->condition.node, record->value, ticket.is_whole) ||
                              mentions(judge->condition.node, record->key, ticket.is_whole);
    if (ticket.is_whole) {
        add_rows(judge, &judge->strict.rows, true, ticket);
        return true;
    }
    add_key(judge, record->key, ticket);
    TRY(rehearsal_take(&judge->lenient, partition, record, err));
    add_rows(judge, &judge->lenient.rows, true, ticket);
    if (judge->lenient.rows.count == 0)
        add_packed(judge, bytes_of(""), ticket);
    return true;
}

static bool add_change(struct judge *judge, const struct record *record, struct ticket ticket,
                       struct error *err)
{
    struct json_walk *walk = &judge->walk;
    struct json_token name, value;
    if (record->value.size == 0)
        return true;
    json_walk_start(walk, record->value);
    for (size_t i = 0; json_walk_member(walk, i, &name); i++) {
        bool is_image = json_token_is(&name, "before") || json_token_is(&name, "after");
        if (!json_walk_value(walk, &value) || !is_image || value.kind != JSON_KIND_OBJECT)
            continue;
        TRY(rehearsal_take(&judge->lenient, 0, &(struct record){.value = value.text}, err));
        add_rows(judge, &judge->lenient.rows, false, ticket);
    }
    return true;
}

bool judge_record(struct judge *judge, enum erasure_part part, int32_t partition,
                  const struct record *record, struct mark_of_record mark, struct error *err)
{
    struct ticket ticket = {mark, .is_letter = part == PART_LETTERS};
    struct record original = *record;
    struct bytes reason;
    if (part == PART_LETTERS)
        letter_unwrap(&original, &partition, &reason);
    return (part == PART_CHANGELOG ? add_change(judge, record, ticket, err)
                                   : add_record(judge, partition, &original, ticket, err)) &&
           settle(judge, err);
}

bool judge_packed(struct judge *judge, struct bytes packed, struct mark_of_record mark,
                  struct error *err)
{
    add_packed(judge, packed, (struct ticket){.mark = mark});
    return settle(judge, err);
}
