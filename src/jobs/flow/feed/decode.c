#include "jobs/flow/feed/decode.h"

#include <inttypes.h>
#include <stdlib.h>

#include "catalog/catalog.h"
#include "formats/json_walk.h"
#include "formats/row_maker.h"
#include "formats/shredder.h"

struct record_decoder {
    const struct flow *flow;
    struct rows *rows;
    struct shape *shape;
    struct row_maker *maker; /* for an append table */
    struct mishaps mishaps;
    struct shredder *shredder; /* for a changelog */
    struct json_walk walk;
    struct buffer scratch;
    size_t slot_bytes; /* of one row */
    uint64_t bytes;
};

static bool holds_dead_letters(const char *topic)
{
    size_t size = strlen(topic);
    size_t suffix_size = strlen(DEAD_LETTERS_SUFFIX);
    return size > suffix_size && strcmp(topic + size - suffix_size, DEAD_LETTERS_SUFFIX) == 0;
}

struct record_decoder *record_decoder_new(const struct flow *flow, const struct settings *settings,
                                          struct rows *rows)
{
    struct record_decoder *decoder = mem_alloc(sizeof *decoder);
    *decoder = (struct record_decoder){.flow = flow,
                                       .rows = rows,
                                       .shape = shape_new(rows->schema, settings),
                                       .slot_bytes = shred_slot_bytes(&rows->root)};
    if (flow->is_keyed) {
        decoder->shredder = shredder_new(decoder->shape, rows, settings);
        return decoder;
    }
    decoder->maker = row_maker_new(decoder->shape, rows, settings, holds_dead_letters(flow->topic));
    row_maker_set_finder(decoder->maker, job_schema_finder(flow->site));
    return decoder;
}

void record_decoder_free(struct record_decoder *decoder)
{
    if (!decoder)
        return;
    row_maker_free(decoder->maker);
    shredder_free(decoder->shredder);
    shape_free(decoder->shape);
    mishaps_free(&decoder->mishaps);
    json_walk_free(&decoder->walk);
    buffer_free(&decoder->scratch);
    free(decoder);
}

uint64_t record_decoder_bytes(const struct record_decoder *decoder)
{
    return decoder->bytes + (decoder->maker ? row_maker_slot_bytes(decoder->maker) : 0);
}

static void raise_doubt(enum doubt *doubt, enum doubt to)
{
    *doubt = *doubt > to ? *doubt : to;
}

static bool decode_row(struct record_decoder *decoder, int32_t partition,
                       const struct record *record, enum doubt *doubt, struct error *err)
{
    struct mishaps *mishaps = &decoder->mishaps;
    enum row_outcome outcome = row_maker_add(decoder->maker, partition, record, mishaps);
    if (UNLIKELY(outcome == ROW_UNAVAILABLE)) {
        *err = *row_maker_failure(decoder->maker);
        return false;
    }
    if (UNLIKELY(outcome != ROW_ADDED || mishaps->rescued.counts.count > 0)) {
        raise_doubt(doubt, outcome == ROW_ADDED || outcome == ROW_REJECTED ? DOUBT_COMMITTED
                                                                           : DOUBT_UNDECODED);
        mishaps_free(mishaps);
    }
    return true;
}

/* ---- A changelog ---- */

/* The shredder fills none of tarn's own columns. Gives how many the row has. */
static size_t take_own_columns(struct record_decoder *decoder, struct bytes image)
{
    struct rows *rows = decoder->rows;
    struct json_walk *walk = &decoder->walk;
    struct json_token name;
    struct json_token value;
    size_t count = 0;
    json_walk_start(walk, image);
    for (size_t i = 0; json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++) {
        bool is_raw = json_token_is(&name, COLUMN_RAW);
        if (is_raw && buffer_from_base64(&decoder->scratch, value.text))
            column_put_bytes(rows_own_column(rows, COLUMN_RAW), rows->count,
                             buffer_bytes(&decoder->scratch));
        else if (json_token_is(&name, COLUMN_RESCUED))
            column_put_bytes(rows_own_column(rows, COLUMN_RESCUED), rows->count, value.text);
        else
            continue;
        count++;
    }
    return count;
}

static bool add_image(struct record_decoder *decoder, struct bytes image, int8_t sign,
                      struct buffer *signs, enum doubt *doubt)
{
    if (bytes_equal(image, bytes_of("null")))
        return true;
    TRY(json_object_text(image, &image) && shredder_run(decoder->shredder, image) == SHRED_OK);
    const struct shred_report *report = shredder_report(decoder->shredder);
    if (UNLIKELY(report->rescues.count > 0) &&
        report->rescues.count > take_own_columns(decoder, image))
        raise_doubt(doubt, DOUBT_UNCOMMITTED);
    decoder->bytes += decoder->slot_bytes + report->element_bytes;
    decoder->rows->count++;
    buffer_byte(signs, (uint8_t)sign);
    return true;
}

static bool take_prefix(struct bytes *text, const char *prefix)
{
    size_t size = strlen(prefix);
    TRY(text->size >= size && memcmp(text->data, prefix, size) == 0);
    *text = bytes_make(text->data + size, text->size - size);
    return true;
}

/* The members come in one order, and those after the rows hold no user's text. So the later row's
 * end is found from the back, and only the earlier one is read twice. */
static bool split_change(struct record_decoder *decoder, struct bytes value, struct bytes *before,
                         struct bytes *after)
{
    static const char op[] = ",\"op\":";
    struct json_scan scan = {.end = value.data + value.size};
    struct json_token token;
    TRY(take_prefix(&value, "{\"before\":") && value.size > 0 && scan.end[-1] == '}');
    const uint8_t *next = json_read(&scan, value.data, &decoder->scratch, &token);
    TRY(next);
    *before = token.source;
    *after = bytes_make(next, (size_t)(scan.end - next));
    TRY(take_prefix(after, ",\"after\":"));
    for (const uint8_t *comma; (comma = memrchr(after->data, ',', after->size));) {
        after->size = (size_t)(comma - after->data);
        if (memcmp(comma, op, strlen(op)) == 0)
            return true;
    }
    return false;
}

static bool is_cut(struct bytes value)
{
    static const char ending[] = "\"cut\":true}}";
    size_t size = strlen(ending);
    return value.size > size && memcmp(value.data + value.size - size, ending, size) == 0;
}

static bool decode_change(struct record_decoder *decoder, const struct record *record,
                          struct buffer *signs, enum doubt *doubt, struct error *err)
{
    struct bytes before;
    struct bytes after;
    /* The first record under each schema has a header. */
    if (UNLIKELY(record->headers.count > 0))
        raise_doubt(doubt, DOUBT_COMMITTED);
    if (LIKELY(!is_cut(record->value) && split_change(decoder, record->value, &before, &after) &&
               add_image(decoder, before, -1, signs, doubt) &&
               add_image(decoder, after, 1, signs, doubt)))
        return true;
    error_set(err, ERROR_INVALID, "the change at offset %" PRId64 " of \"%s\" %s", record->offset,
              decoder->flow->topic,
              is_cut(record->value) ? "has a row that is too large for its changelog"
                                    : "cannot be read");
    return error_hint(err, "`tarn jobs rerun %s` starts again from the table's rows.",
                      decoder->flow->name);
}

bool record_decode(struct record_decoder *decoder, int32_t partition, const struct record *record,
                   struct buffer *signs, enum doubt *doubt, struct error *err)
{
    decoder->bytes += record->key.size + record->value.size +
                      (size_t)(record->headers.end - record->headers.next);
    return decoder->maker ? decode_row(decoder, partition, record, doubt, err)
                          : decode_change(decoder, record, signs, doubt, err);
}
