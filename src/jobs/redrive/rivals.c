#include "jobs/redrive/rivals.h"

#include <stdlib.h>

#include "jobs/provenance.h"
#include "jobs/row_record.h"
#include "jobs/table_reader.h"
#include "table/redrive.h"

/* A change of one key. With tarn.sequence the table itself orders those that differ in it. */
struct version {
    struct arrival arrival;
    XXH128_hash_t sequence;
    bool has_sequence;
    bool is_foreign; /* no record made it, so its time is unknown */
};

struct stake {
    struct letter *letter;
    struct version version;
    struct stake *next; /* of the same key */
};

struct arrival arrival_of(int32_t partition, const struct record *record)
{
    struct arrival arrival = {record->offset, record->timestamp_ms, partition};
    struct record_headers headers = record->headers;
    for (struct record_header header; record_header_next(&headers, &header);) {
        char text[48] = "";
        if (!bytes_equal(header.key, bytes_of(HEADER_REDRIVEN)) || !header.value.data ||
            header.value.size >= sizeof text)
            continue;
        char *colon = memcpy(text, header.value.data, header.value.size);
        long first_partition = strtol(text, &colon, 10);
        int64_t offset = *colon == ':' ? strtoll(colon + 1, NULL, 10) : INT64_MAX;
        /* A header that came along from another topic may name any place. */
        if (first_partition == partition && offset < record->offset)
            arrival.offset = offset;
    }
    return arrival;
}

static void bind_schema(struct letter_rivals *rivals)
{
    const struct rehearsal *rehearsal = rivals->rehearsal;
    if (rivals->schema_count == rehearsal->schema_count)
        return;
    rivals->schema_count = rehearsal->schema_count;
    rivals->key_count = keying_key_ids(rehearsal->settings, rehearsal->schema, rivals->key_ids);
    const char *name = shape_sequence(rehearsal->shape);
    const struct field *field =
        name ? field_find_child(&rehearsal->schema->root, bytes_of(name)) : NULL;
    rivals->sequence_id = field ? field->id : 0;
}

static bool read_version(struct letter_rivals *rivals, const struct rows *rows, uint32_t row,
                         struct version *version, XXH128_hash_t *key)
{
    version->has_sequence = row_digest(rows, row, &rivals->sequence_id, rivals->sequence_id != 0,
                                       &rivals->scratch, &version->sequence);
    return row_digest(rows, row, rivals->key_ids, rivals->key_count, &rivals->scratch, key);
}

void letter_rivals_add(struct letter_rivals *rivals, struct letter *letter)
{
    const struct changes *changes = &rivals->rehearsal->changes;
    bind_schema(rivals);
    for (const struct change *change = changes->items; change < changes->items + changes->count;
         change++) {
        struct stake *stake = arena_alloc(&rivals->arena, 1, sizeof *stake);
        *stake = (struct stake){letter, .version.arrival = letter->arrival};
        XXH128_hash_t key;
        /* An old truncate would take every newer row with it. */
        if (change->op == CHANGE_TRUNCATE)
            letter->is_superseded = true;
        else if (read_version(rivals, &rivals->rehearsal->rows, change->row, &stake->version, &key))
            stake->next = map_put(&rivals->stakes, MAP_KEY(key), stake);
    }
}

static bool overtakes(const struct version *rival, const struct version *letter)
{
    if (rival->has_sequence && letter->has_sequence &&
        !XXH128_isEqual(rival->sequence, letter->sequence))
        return false;
    if (rival->is_foreign)
        return true;
    return rival->arrival.partition == letter->arrival.partition
               ? rival->arrival.offset > letter->arrival.offset
               : rival->arrival.timestamp_ms >= letter->arrival.timestamp_ms;
}

static void contest(struct stake *stake, const struct version *rival)
{
    for (; stake; stake = stake->next)
        stake->letter->is_superseded |= overtakes(rival, &stake->version);
}

static bool take_record(void *context, const struct batch *batch, int32_t partition,
                        const struct record *record, struct error *err)
{
    struct letter_rivals *rivals = context;
    const struct changes *changes = &rivals->rehearsal->changes;
    if ((rivals->own_producer >= 0 && batch->producer_id == rivals->own_producer) ||
        places_has(rivals->failed, partition, record->offset))
        return true;
    TRY(rehearsal_take(rivals->rehearsal, partition, record, err));
    bind_schema(rivals);
    for (const struct change *change = changes->items; change < changes->items + changes->count;
         change++) {
        struct version version = {.arrival = arrival_of(partition, record)};
        XXH128_hash_t key;
        for (size_t i = 0; change->op == CHANGE_TRUNCATE && i < rivals->stakes.count; i++)
            contest(rivals->stakes.entries[i].value, &version);
        if (change->op != CHANGE_TRUNCATE && change->op != CHANGE_RECALL &&
            read_version(rivals, &rivals->rehearsal->rows, change->row, &version, &key))
            contest(map_get(&rivals->stakes, MAP_KEY(key)), &version);
    }
    return true;
}

bool letter_rivals_search_on(struct letter_rivals *rivals, int64_t producer, struct error *err)
{
    struct sift *sift = &rivals->sift;
    sift->until = INT64_MAX;
    sift->skips_aborted = true;
    sift->take = take_record;
    sift->context = rivals;
    rivals->own_producer = producer;
    TRY(rivals->stakes.count == 0 || sift_run(sift, err));
    sift->after = sift->until;
    return true;
}

static void take_row(struct letter_rivals *rivals, const struct table_reader *reader, uint32_t row)
{
    struct version version = {0};
    XXH128_hash_t key;
    struct stake *stake = read_version(rivals, &reader->rows, row, &version, &key)
                              ? map_get(&rivals->stakes, MAP_KEY(key))
                              : NULL;
    if (!stake)
        return;
    const struct source_file *file = reader->source.files[reader->files[row]];
    int32_t partition = 0;
    struct record record;
    version.is_foreign =
        !provenance_is_own(rivals->rehearsal->settings, file->uri, file->sequence_number) ||
        !row_record(&reader->rows, row, &rivals->scratch, &partition, &record);
    if (!version.is_foreign)
        version.arrival = arrival_of(partition, &record);
    contest(stake, &version);
}

static bool read_rows(struct letter_rivals *rivals, struct table_reader *reader, struct error *err)
{
    int32_t ids[KEY_COLUMNS_MAX + 2];
    const struct field *kafka = field_find_child(&reader->schema->root, bytes_of(COLUMN_KAFKA));
    memcpy(ids, rivals->key_ids, sizeof rivals->key_ids);
    ids[rivals->key_count] = rivals->sequence_id;
    ids[rivals->key_count + 1] = kafka ? kafka->id : 0;
    table_reader_seek(reader, 0, reader->source.file_count, ids, rivals->key_count + 2);
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t row = 0; row < reader->rows.count; row++)
            take_row(rivals, reader, row);
    } while (reader->rows.count > 0);
    return true;
}

bool letter_rivals_search(struct letter_rivals *rivals, struct error *err)
{
    const struct job_site *site = rivals->sift.site;
    struct metadata *metadata = NULL;
    rivals->sift.after = 0;
    if (rivals->stakes.count == 0)
        return true;
    TRY(letter_rivals_search_on(rivals, -1, err) &&
        site->catalog->load(site->catalog->context, rivals->name, &metadata, err));
    struct table_reader reader = {0};
    bool ok =
        table_reader_open(&reader, site, metadata, true, err) && read_rows(rivals, &reader, err);
    table_reader_close(&reader);
    return ok;
}

void letter_rivals_clear(struct letter_rivals *rivals)
{
    map_free(&rivals->stakes, NULL);
    arena_free(&rivals->arena);
    buffer_free(&rivals->scratch);
}
