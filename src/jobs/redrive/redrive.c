/* Letters go in rounds that fit in memory, and in transactions that also note them as done.
 *
 * A keyed table's transaction is stored first and committed later. A record that came before it is
 * then seen by the search in between, and one that comes after it wins by its higher offset. */
#include "jobs/redrive/redrive.h"

#include <stdlib.h>
#include <sys/param.h>

#include "client/client.h"
#include "iceberg/json.h"
#include "jobs/redrive/rivals.h"
#include "jobs/row_record.h"
#include "jobs/table_reader.h"
#include "stream/notes.h"
#include "stream/shipment.h"
#include "table/redrive.h"

enum {
    NOTES_VERSION = 1,
    SHRINK_FACTOR = 8,
    ROUND_SHARES = 8, /* of the worker's memory */
    LETTER_OVERHEAD_BYTES = 256,
    BATCH_BYTES = 512 << 10,
    SHIPMENT_BYTES = 2 << 20,
    LETTER_BYTES_MAX = 12 << 20, /* so that a shipment stays within its limit */
};

struct redrive {
    const struct job_site *site;
    const char *topic, *reason;
    json_int_t letters_id;
    bool is_dry_run;
    struct rehearsal rehearsal;
    struct letter_rivals rivals;
    struct places failed; /* the originals of all letters */
    struct buffer scratch;

    int64_t producer, epoch;
    int32_t *sequences; /* the next of each partition, in this session */
    struct places done;
    json_t *counts;

    struct letter **round;
    size_t round_count, round_bytes;
    struct arena arena;
    struct buffer shipment, batch;

    int64_t letter_count, row_count, superseded_count;
    struct tally failures;
};

/* ---- The node ---- */

static bool read_notes(struct redrive *redrive, const json_t *notes, struct error *err)
{
    const json_t *done = json_object_get(notes, REDRIVE_DONE);
    json_object_update(redrive->counts, json_object_get(notes, REDRIVE_COUNTS));
    if (done && json_integer_at(done, "version", 0) != NOTES_VERSION)
        return error_set(err, ERROR_UNSUPPORTED, "a newer tarn has re-driven this table");
    return json_integer_at(done, "letters", 0) != redrive->letters_id ||
           places_parse(&redrive->done, json_object_get(done, "offsets"), err);
}

/* Aborts what is open. `notes` gets the answer, unless it is NULL. */
static bool begin_session(struct redrive *redrive, json_t **notes, struct error *err)
{
    char *path = client_table_path(redrive->topic, "/redrive/sessions");
    json_t *answer = NULL;
    bool ok = client_call(redrive->site->client, "POST", path, NULL, &answer, err);
    redrive->producer = json_integer_at(answer, "producer", -1);
    redrive->epoch = json_integer_at(answer, "epoch", -1);
    memset(redrive->sequences, 0, TOPIC_PARTITIONS_MAX * sizeof *redrive->sequences);
    if (notes)
        *notes = json_incref(json_object_get(answer, "notes"));
    json_decref(answer);
    free(path);
    return ok;
}

static bool send_shipment(struct redrive *redrive, bool commits, struct error *err)
{
    char *query = mem_printf("/redrive/shipments?producer=%" PRId64 "&epoch=%" PRId64 "&commit=%s",
                             redrive->producer, redrive->epoch, commits ? "true" : "false");
    char *path = client_table_path(redrive->topic, query);
    struct client_request request = {.method = "POST",
                                     .path = path,
                                     .content_type = "application/octet-stream",
                                     .body = buffer_bytes(&redrive->shipment)};
    bool ok = client_send(redrive->site->client, &request, NULL, err);
    stream_shipment_begin(&redrive->shipment, bytes_make(NULL, 0));
    free(path);
    free(query);
    return ok;
}

/* ---- A round ---- */

static void add_record(struct redrive *redrive, struct batch_builder *builder,
                       const struct letter *letter)
{
    const struct record *record = &letter->record;
    struct record_headers left = record->headers;
    struct record_header *headers = mem_zalloc((size_t)left.count + 1, sizeof *headers);
    size_t count = 0;
    while (record_header_next(&left, &headers[count]))
        count += !bytes_equal(headers[count].key, bytes_of(HEADER_REDRIVEN));
    redrive->scratch.size = 0;
    buffer_printf(&redrive->scratch, "%" PRId32 ":%" PRId64, letter->arrival.partition,
                  letter->arrival.offset);
    headers[count++] =
        (struct record_header){bytes_of(HEADER_REDRIVEN), buffer_bytes(&redrive->scratch)};
    batch_add(builder, record->timestamp_ms, record->key, record->value, headers, count);
    free(headers);
}

static bool ship_some(struct redrive *redrive, size_t next, size_t end, struct error *err)
{
    stream_shipment_begin(&redrive->shipment, bytes_make(NULL, 0));
    while (next < end) {
        int32_t partition = redrive->round[next]->partition;
        redrive->batch.size = 0;
        struct batch_builder builder = batch_begin(&redrive->batch);
        for (; next < end && redrive->round[next]->partition == partition &&
               redrive->batch.size < BATCH_BYTES;
             next++)
            if (!redrive->round[next]->is_superseded)
                add_record(redrive, &builder, redrive->round[next]);
        builder.flags = BATCH_TRANSACTIONAL;
        builder.producer_id = redrive->producer;
        builder.producer_epoch = (int16_t)redrive->epoch;
        builder.base_sequence = redrive->sequences[partition];
        redrive->sequences[partition] += builder.record_count;
        if (builder.record_count > 0)
            stream_shipment_add_to(&redrive->shipment, (uint64_t)redrive->rivals.sift.topic_id,
                                   partition, batch_finish(&builder));
        TRY(redrive->shipment.size < SHIPMENT_BYTES || send_shipment(redrive, false, err));
    }
    return send_shipment(redrive, false, err);
}

/* Takes `value`. */
static void add_note(struct buffer *notes, const char *name, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    notes_add(notes, bytes_of(name), bytes_of(text));
    free(text);
    json_decref(value);
}

static bool commit(struct redrive *redrive, struct error *err)
{
    struct buffer notes = {0};
    add_note(&notes, REDRIVE_COUNTS, json_incref(redrive->counts));
    add_note(&notes, REDRIVE_DONE,
             json_pack("{s:i, s:I, s:o}", "version", NOTES_VERSION, "letters", redrive->letters_id,
                       "offsets", places_format(&redrive->done)));
    stream_shipment_begin(&redrive->shipment, buffer_bytes(&notes));
    buffer_free(&notes);
    return send_shipment(redrive, true, err);
}

static int by_arrival(const void *left, const void *right)
{
    const struct letter *a = *(struct letter *const *)left;
    const struct letter *b = *(struct letter *const *)right;
    if (a->partition != b->partition)
        return a->partition < b->partition ? -1 : 1;
    return (a->arrival.offset > b->arrival.offset) - (a->arrival.offset < b->arrival.offset);
}

static void note_done(struct redrive *redrive, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const struct letter *letter = redrive->round[i];
        ++*(letter->is_superseded ? &redrive->superseded_count : &redrive->row_count);
        places_add(&redrive->done, 0, letter->offset);
        json_object_set_new(redrive->counts, letter->reason,
                            json_integer(json_integer_at(redrive->counts, letter->reason, 0) + 1));
    }
}

static size_t count_superseded(const struct redrive *redrive, size_t first, size_t end)
{
    size_t count = 0;
    for (size_t i = first; i < end; i++)
        count += redrive->round[i]->is_superseded;
    return count;
}

/* Aborts, and leaves `*is_sent` false, if a record has overtaken one of them meanwhile. */
static bool try_some(struct redrive *redrive, size_t first, size_t end, bool *is_sent,
                     struct error *err)
{
    TRY(letter_rivals_search_on(&redrive->rivals, redrive->producer, err));
    size_t count = count_superseded(redrive, first, end);
    TRY(ship_some(redrive, first, end, err) &&
        letter_rivals_search_on(&redrive->rivals, redrive->producer, err));
    *is_sent = count_superseded(redrive, first, end) == count;
    if (!*is_sent)
        return begin_session(redrive, NULL, err);
    note_done(redrive, first, end);
    return commit(redrive, err);
}

/* Where producers keep changing the same keys, transactions shrink until they get through. */
static bool send_round(struct redrive *redrive, struct error *err)
{
    for (size_t first = 0, size = redrive->round_count; first < redrive->round_count;) {
        size = MIN(size, redrive->round_count - first);
        bool is_sent = false;
        TRY(try_some(redrive, first, first + size, &is_sent, err));
        first += is_sent ? size : 0;
        size = is_sent ? 2 * size : (size + SHRINK_FACTOR - 1) / SHRINK_FACTOR;
    }
    return true;
}

static bool end_round(struct redrive *redrive, struct error *err)
{
    if (redrive->round_count == 0)
        return true;
    qsort(redrive->round, redrive->round_count, sizeof(struct letter *), by_arrival);
    TRY(letter_rivals_search(&redrive->rivals, err));
    if (redrive->is_dry_run)
        note_done(redrive, 0, redrive->round_count);
    else
        TRY(send_round(redrive, err));
    letter_rivals_clear(&redrive->rivals);
    arena_free(&redrive->arena);
    redrive->round_count = redrive->round_bytes = 0;
    return true;
}

/* ---- Letters ---- */

static struct bytes keep(struct redrive *redrive, struct bytes bytes)
{
    redrive->round_bytes += bytes.size;
    return bytes.data ? bytes_make(arena_copy(&redrive->arena, bytes.data, bytes.size), bytes.size)
                      : bytes;
}

static void add_to_round(struct redrive *redrive, struct letter given, struct bytes reason)
{
    struct letter *letter = arena_alloc(&redrive->arena, 1, sizeof *letter);
    struct record *record = &letter->record;
    *letter = given;
    struct bytes headers =
        keep(redrive, bytes_make(record->headers.next,
                                 (size_t)(record->headers.end - record->headers.next)));
    record->headers.next = headers.data;
    record->headers.end = headers.data + headers.size;
    record->key = keep(redrive, record->key);
    record->value = keep(redrive, record->value);
    letter->reason = (const char *)keep(redrive, reason).data;
    letter->arrival = arrival_of(letter->partition, record);
    redrive->round_bytes += LETTER_OVERHEAD_BYTES;
    *ARRAY_PUSH(redrive->round, redrive->round_count) = letter;
    letter_rivals_add(&redrive->rivals, letter);
}

static bool read_letter(struct redrive *redrive, const struct rows *rows, uint32_t row,
                        struct letter *out, struct bytes *reason)
{
    TRY(row_record(rows, row, &redrive->scratch, &out->partition, &out->record));
    out->offset = out->record.offset;
    return letter_unwrap(&out->record, &out->partition, reason) && reason->data &&
           out->partition >= 0 && out->partition < TOPIC_PARTITIONS_MAX;
}

static bool note_original(struct redrive *redrive, const struct rows *rows, uint32_t row,
                          struct error *err)
{
    (void)err;
    struct letter letter;
    struct bytes reason;
    if (read_letter(redrive, rows, row, &letter, &reason))
        places_add(&redrive->failed, letter.partition, letter.record.offset);
    return true;
}

/* One that would only fail again is not sent, and stays for a later fix. */
static bool take_letter(struct redrive *redrive, const struct rows *rows, uint32_t row,
                        struct error *err)
{
    struct letter letter = {0};
    struct bytes reason;
    if (!read_letter(redrive, rows, row, &letter, &reason) ||
        places_has(&redrive->done, 0, letter.offset) ||
        (redrive->reason && !bytes_equal(reason, bytes_of(redrive->reason))))
        return true;
    redrive->letter_count++;
    if (redrive->scratch.size > LETTER_BYTES_MAX) {
        tally_add(&redrive->failures, bytes_of("too_large"), 1);
        return true;
    }
    TRY(rehearsal_take(&redrive->rehearsal, letter.partition, &letter.record, err));
    const struct rejection *rejection = redrive->rehearsal.rejection;
    /* A letter with nothing in it may be one that was too large to keep its record. */
    if (rejection || (!letter.record.key.data && !letter.record.value.data))
        tally_add(&redrive->failures, rejection ? bytes_of(rejection->reason) : reason, 1);
    else
        add_to_round(redrive, letter, reason);
    return redrive->round_bytes < redrive->site->memory_bytes / ROUND_SHARES ||
           end_round(redrive, err);
}

static bool each_letter(struct redrive *redrive, struct table_reader *reader,
                        bool (*take)(struct redrive *, const struct rows *, uint32_t,
                                     struct error *),
                        struct error *err)
{
    table_reader_seek(reader, 0, reader->source.file_count, NULL, 0);
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t row = 0; row < reader->rows.count; row++)
            TRY(take(redrive, &reader->rows, row, err));
    } while (reader->rows.count > 0);
    return true;
}

static bool send_letters(struct redrive *redrive, const char *letters, struct error *err)
{
    const struct sql_catalog *catalog = redrive->site->catalog;
    struct table_name name = {redrive->rivals.name.namespace, letters};
    struct metadata *metadata = NULL;
    TRY(catalog->load(catalog->context, name, &metadata, err));
    struct table_reader reader = {0};
    bool ok = table_reader_open(&reader, redrive->site, metadata, true, err) &&
              (!redrive->rehearsal.is_keyed || each_letter(redrive, &reader, note_original, err)) &&
              each_letter(redrive, &reader, take_letter, err) && end_round(redrive, err);
    table_reader_close(&reader);
    return ok;
}

static bool run(struct redrive *redrive, const json_t *order, const char *letters,
                struct error *err)
{
    const struct sql_catalog *catalog = redrive->site->catalog;
    struct settings settings;
    struct metadata *metadata = NULL;
    TRY(settings_read(json_object_get(order, "settings"), json_object_get(order, "defaults"),
                      &settings, err) &&
        catalog->load(catalog->context, redrive->rivals.name, &metadata, err));
    rehearsal_open_with(&redrive->rehearsal, &settings, metadata_schema(metadata),
                        job_schema_finder(redrive->site));
    json_t *notes = json_incref(json_object_get(order, "notes"));
    bool ok = (redrive->is_dry_run || begin_session(redrive, &notes, err)) &&
              read_notes(redrive, notes, err) && send_letters(redrive, letters, err);
    json_decref(notes);
    rehearsal_close(&redrive->rehearsal);
    metadata_free(metadata);
    return ok;
}

static bool answer(const struct redrive *redrive, struct error *err)
{
    int64_t failed = redrive->letter_count - redrive->row_count - redrive->superseded_count;
    json_t *json = json_pack(
        "{s:s, s:b, s:I, s:I, s:I, s:I, s:o}", "name", redrive->topic, "dry_run",
        redrive->is_dry_run, "letters", (json_int_t)redrive->letter_count, "rows",
        (json_int_t)redrive->row_count, "superseded", (json_int_t)redrive->superseded_count,
        "failed", (json_int_t)failed, "failed_by_reason", tally_to_json(&redrive->failures));
    bool ok = job_answer(redrive->site, json, err);
    json_decref(json);
    return ok;
}

bool job_redrive(const struct job_site *site, struct bytes input, struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    const json_t *letters = json_object_get(order, "letters");
    struct redrive redrive = {.site = site,
                              .topic = json_text_at(order, "name"),
                              .reason = json_text_at(order, "reason"),
                              .letters_id = json_integer_at(letters, "id", 0),
                              .is_dry_run = json_is_true(json_object_get(order, "dry_run")),
                              .sequences = mem_zalloc(TOPIC_PARTITIONS_MAX, sizeof(int32_t)),
                              .counts = json_object()};
    redrive.rivals = (struct letter_rivals){
        .rehearsal = &redrive.rehearsal,
        .sift = {site, redrive.topic, .topic_id = json_integer_at(order, "id", 0)},
        .name = {json_text_at(order, "namespace"), json_text_at(order, "table")},
        .failed = &redrive.failed};
    bool ok = (!letters || run(&redrive, order, json_text_at(letters, "table"), err)) &&
              answer(&redrive, err);
    letter_rivals_clear(&redrive.rivals);
    places_free(&redrive.failed);
    places_free(&redrive.done);
    json_decref(redrive.counts);
    buffer_free(&redrive.scratch);
    buffer_free(&redrive.shipment);
    buffer_free(&redrive.batch);
    free(redrive.round);
    free(redrive.sequences);
    arena_free(&redrive.arena);
    tally_free(&redrive.failures);
    json_decref(order);
    return ok;
}
