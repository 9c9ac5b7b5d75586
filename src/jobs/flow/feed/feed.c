#include "jobs/flow/feed/feed.h"

#include <inttypes.h>
#include <stdlib.h>

#include "flows/batches.h"
#include "flows/work.h"
#include "jobs/flow/feed/decode.h"
#include "jobs/flow/feed/scan.h"
#include "jobs/flow/feed/table.h"
#include "jobs/flow/link.h"

enum {
    POSITION_VERSION = 1,
    READ_BYTES = 1 << 20, /* larger answers miss the processor's cache, and take fresh pages */
};

struct feed {
    struct flow *flow;
    const char *stream;
    struct settings settings;
    uint64_t checked_version; /* of the table, when its columns were last compared */
    struct rows rows;
    struct buffer signs;

    bool has_offsets; /* otherwise the rows that the flow starts with are still to come */
    struct offsets offsets;
    bool has_begun; /* it has passed a row, so the source may no longer gain a key */
    /* The columns under which the records after the position became rows. */
    int32_t last_field_id;
    int64_t digest;
    bool is_rewound;    /* NOTE_REWOUND is still needed */
    bool must_catch_up; /* from the table, once the scan in hand has ended */

    bool is_scanning;
    bool ends_catching_up;
    int64_t snapshot_id; /* or -1 for `live`, whose files do not last */
    struct offsets until;
    struct offsets written;
    struct scan_place place;
    struct scan *scan;

    /* The records in hand. */
    bool has_answer;
    struct buffer answer;
    struct flow_batches batches;
    struct decoder inflater;
    int32_t partition;
    struct record_cursor cursor;
    struct offsets decoded; /* as far as `rows` goes */
    struct record_decoder *decoder;
};

/* ---- The position ---- */

static void note_columns(struct feed *feed)
{
    feed->last_field_id = feed->rows.schema->last_field_id;
    feed->digest = table_digest(feed->flow, &feed->settings, feed->last_field_id);
}

/* Records from before an alter would make other rows now than they did then. */
static void compare_columns(struct feed *feed, const json_t *position)
{
    feed->last_field_id = json_id_at(position, "last_field_id");
    feed->digest = json_integer_at(position, "digest", 0);
    if (!position || feed->flow->is_keyed ||
        feed->digest == table_digest(feed->flow, &feed->settings, feed->last_field_id))
        note_columns(feed);
    else
        feed->must_catch_up = true;
}

static bool read_position(struct feed *feed, const json_t *notes, struct error *err)
{
    const json_t *position = json_object_get(notes, NOTE_POSITION);
    if (position && json_integer_at(position, "version", 0) != POSITION_VERSION) {
        error_set(err, ERROR_UNSUPPORTED, "another version of tarn stored the job's position");
        return error_hint(err, "Run that version, or `tarn jobs rerun %s`.", feed->flow->name);
    }
    const json_t *was_keyed = json_object_get(position, POSITION_IS_KEYED);
    if (was_keyed && json_is_true(was_keyed) != feed->flow->is_keyed) {
        error_set(err, ERROR_INVALID, "\"%s\" has gained a key since the job began to read it",
                  feed->flow->topic);
        return error_hint(err, "`tarn jobs rerun %s` starts again from the table's rows.",
                          feed->flow->name);
    }
    feed->has_begun = was_keyed != NULL;
    const json_t *start = json_object_get(json_object_get(feed->flow->order, "plan"), "start");
    const json_t *offsets = json_object_get(position ? position : start, "offsets");
    const json_t *scan = json_object_get(position, "scan");
    feed->has_offsets = offsets != NULL;
    offsets_read(&feed->offsets, offsets);
    feed->is_rewound = !feed->flow->is_keyed && json_object_get(notes, NOTE_REWOUND);
    feed->must_catch_up = feed->is_rewound;
    compare_columns(feed, position);
    feed->is_scanning = scan != NULL;
    feed->snapshot_id = json_integer_at(scan, "snapshot", -1);
    offsets_read(&feed->until, json_object_get(scan, "until"));
    offsets_read(&feed->written, json_object_get(scan, "written"));
    feed->place =
        (struct scan_place){json_integer_at(scan, "file", 0), json_integer_at(scan, "row", 0)};
    return true;
}

json_t *flow_feed_notes(const struct feed *feed)
{
    json_t *position = json_pack("{s:i, s:i, s:I}", "version", POSITION_VERSION, "last_field_id",
                                 feed->last_field_id, "digest", (json_int_t)feed->digest);
    if (feed->has_offsets)
        json_object_set_new(position, "offsets", offsets_to_json(&feed->offsets));
    if (feed->has_begun || feed->is_scanning || offsets_trail(&(struct offsets){0}, &feed->offsets))
        json_object_set_new(position, POSITION_IS_KEYED, json_boolean(feed->flow->is_keyed));
    if (feed->is_scanning)
        json_object_set_new(
            position, "scan",
            json_pack("{s:I, s:o, s:o, s:I, s:I}", "snapshot", (json_int_t)feed->snapshot_id,
                      "until", offsets_to_json(&feed->until), "written",
                      offsets_to_json(&feed->written), "file", (json_int_t)feed->place.file, "row",
                      (json_int_t)feed->place.row));
    return json_pack("{s:o, s:o*}", NOTE_POSITION, position, NOTE_REWOUND,
                     feed->is_rewound ? NULL : json_null());
}

/* Records past retention are still rows of an append table. */
static bool check_retention(struct feed *feed, bool *is_behind, struct error *err)
{
    struct flow *flow = feed->flow;
    struct offsets start = {0};
    TRY(table_read_ends(flow, "start", &start, err));
    *is_behind = offsets_trail(&feed->offsets, &start);
    offsets_clear(&start);
    if (!*is_behind || !flow->is_keyed)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" no longer has the changes that the job needs next",
              feed->stream);
    return error_hint(err,
                      "`tarn jobs rerun %s` starts again from the table's rows. To allow longer "
                      "pauses, raise the changelog's retention.ms.",
                      flow->name);
}

/* ---- Scans ---- */

static void begin_scan(struct feed *feed, int64_t snapshot_id)
{
    feed->is_scanning = true;
    feed->snapshot_id = snapshot_id;
    feed->place = (struct scan_place){0};
}

static void end_scan(struct feed *feed)
{
    feed_scan_free(feed->scan);
    feed->scan = NULL;
    feed->is_scanning = false;
    feed->has_offsets = true;
    feed->is_rewound &= !feed->ends_catching_up;
    offsets_raise(&feed->offsets, &feed->until);
}

/* Until its first commit a table is just its records. Reading those leaves its types open. */
static bool is_only_records(struct feed *feed, bool *out, struct error *err)
{
    struct flow *flow = feed->flow;
    struct metadata *committed = NULL;
    *out = false;
    if (feed->has_offsets || json_object_get(json_object_get(flow->order, "plan"), "start"))
        return true;
    TRY(link_load(flow->site, flow->topic, false, &committed, err));
    *out = metadata_snapshot_count(committed) == 0 && !feed->is_rewound;
    metadata_free(committed);
    return true;
}

static bool pin(struct feed *feed, struct error *err)
{
    bool is_bare = false;
    int64_t snapshot_id = -1;
    offsets_clear(&feed->until);
    TRY(is_only_records(feed, &is_bare, err));
    TRY(is_bare || (table_pin(feed->flow, &snapshot_id, &feed->until, err) &&
                    table_read_ends(feed->flow, "high", &feed->written, err)));
    note_columns(feed);
    feed->must_catch_up = false;
    feed->ends_catching_up = true;
    if (snapshot_id == -1)
        end_scan(feed);
    else
        begin_scan(feed, snapshot_id);
    return true;
}

static bool next_from_table(struct feed *feed, enum feed_state *state, struct error *err)
{
    if (!feed->scan) {
        bool has_changed = false;
        TRY(feed->snapshot_id == -1 || table_has_changed(feed->flow, false, &has_changed, err));
        if (has_changed) {
            *state = FEED_OUTDATED;
            return true;
        }
        struct scan_range range = {feed->snapshot_id, feed->has_offsets ? &feed->offsets : NULL,
                                   &feed->until, &feed->written};
        TRY(feed_scan_open(feed->flow, &range, feed->place, &feed->scan, err));
    }
    bool is_done = false;
    TRY(feed_scan_next(feed->scan, &feed->rows, &feed->place, &is_done, err));
    if (feed->flow->is_keyed)
        memset(buffer_extend(&feed->signs, feed->rows.count), 1, feed->rows.count);
    *state = feed->snapshot_id == -1 && !is_done ? FEED_UNSETTLED : FEED_BEHIND;
    if (is_done)
        end_scan(feed);
    return true;
}

/* ---- Records ---- */

static bool read_records(struct feed *feed, int64_t wait_ms, struct error *err)
{
    char *table = client_table_path(feed->stream, "/batches");
    struct buffer path = {0};
    buffer_printf(&path, "%s?bytes=%d&wait_ms=%" PRId64 "&offsets=", table, READ_BYTES, wait_ms);
    offsets_format(&feed->decoded, &path);
    feed->cursor = (struct record_cursor){0};
    struct client_request request = {.method = "GET", .path = buffer_string(&path)};
    feed->has_answer = client_download(feed->flow->site->client, request, &feed->answer, err) &&
                       flow_batches_open(buffer_bytes(&feed->answer), &feed->batches, err);
    buffer_free(&path);
    free(table);
    return feed->has_answer;
}

static void raise_to_answer(const struct feed *feed, struct offsets *offsets)
{
    for (size_t i = 0; i < feed->batches.partition_count; i++)
        offsets_set(offsets, i, flow_batches_next_offset(&feed->batches, i));
}

static bool is_at_ends(const struct feed *feed)
{
    for (size_t i = 0; i < feed->batches.partition_count; i++)
        TRY(offsets_get(&feed->decoded, i) >= flow_batches_end_offset(&feed->batches, i));
    return true;
}

static bool open_batch(struct feed *feed, struct error *err)
{
    struct batch batch;
    TRY(flow_batches_next(&feed->batches, &feed->partition, &batch, err));
    size_t partition = (size_t)feed->partition;
    offsets_set(&feed->decoded, partition, offsets_get(&feed->decoded, partition));
    return batch_records(&batch, &feed->inflater, &feed->cursor, err);
}

/* Reads on until the rows are a full batch, or no record is left. */
static bool decode_some(struct feed *feed, enum doubt *doubt, struct error *err)
{
    if (!feed->decoder)
        feed->decoder = record_decoder_new(feed->flow, &feed->settings, &feed->rows);
    uint64_t bytes_end = record_decoder_bytes(feed->decoder) + FEED_BYTES_MAX;
    size_t read_count = 0;
    while (*doubt < DOUBT_UNDECODED && feed->rows.count < FEED_ROWS_MAX &&
           record_decoder_bytes(feed->decoder) < bytes_end) {
        struct record record;
        if (LIKELY(record_next(&feed->cursor, &record))) {
            int64_t *next = &feed->decoded.items[feed->partition];
            if (record.offset < *next)
                continue;
            *next = record.offset + 1;
            TRY(record_decode(feed->decoder, feed->partition, &record, &feed->signs, doubt, err));
        } else if (feed->batches.parts.left > 0) {
            TRY(open_batch(feed, err));
        } else {
            raise_to_answer(feed, &feed->decoded);
            feed->has_answer = false;
            if (is_at_ends(feed) || ++read_count == FEED_BYTES_MAX / READ_BYTES)
                break;
            TRY(read_records(feed, 0, err));
        }
    }
    return true;
}

/* Only the table knows what became of a record that does not fit its columns. */
static void fall_back_on_table(struct feed *feed)
{
    record_decoder_free(feed->decoder);
    feed->decoder = NULL;
    feed->has_answer = feed->ends_catching_up = false;
    raise_to_answer(feed, &feed->until);
    begin_scan(feed, -1);
}

static bool next_from_stream(struct feed *feed, int64_t wait_ms, enum feed_state *state,
                             struct error *err)
{
    enum doubt doubt = DOUBT_NONE;
    offsets_clear(&feed->decoded);
    offsets_raise(&feed->decoded, &feed->offsets);
    if ((!feed->has_answer && !read_records(feed, wait_ms, err)) ||
        !decode_some(feed, &doubt, err)) {
        struct error cause = *err;
        rows_truncate(&feed->rows, 0);
        feed->has_answer = false;
        TRY(check_retention(feed, &feed->must_catch_up, err));
        *err = cause;
        return feed->must_catch_up;
    }
    bool has_changed = false;
    if (doubt || feed->batches.version != feed->checked_version) {
        TRY(table_has_changed(feed->flow, doubt >= DOUBT_UNCOMMITTED, &has_changed, err));
        feed->checked_version = feed->batches.version;
    }
    if (has_changed || doubt == DOUBT_UNDECODED)
        rows_truncate(&feed->rows, 0);
    if (has_changed) {
        *state = FEED_OUTDATED;
    } else if (doubt == DOUBT_UNDECODED) {
        fall_back_on_table(feed);
        *state = FEED_UNSETTLED;
    } else {
        offsets_raise(&feed->offsets, &feed->decoded);
        *state = is_at_ends(feed) ? FEED_CAUGHT_UP : FEED_BEHIND;
    }
    return true;
}

/* ---- The interface ---- */

bool flow_feed_open(struct flow *flow, const json_t *notes, struct feed **out, struct error *err)
{
    struct feed *feed = *out = mem_alloc(sizeof *feed);
    *feed = (struct feed){.flow = flow, .stream = table_stream(flow)};
    rows_init(&feed->rows, metadata_schema(flow->source.metadata));
    return table_read_settings(flow, flow->source.metadata, &feed->settings, err) &&
           read_position(feed, notes, err);
}

void flow_feed_free(struct feed *feed)
{
    if (!feed)
        return;
    feed_scan_free(feed->scan);
    record_decoder_free(feed->decoder);
    decoder_free(&feed->inflater);
    rows_free(&feed->rows);
    buffer_free(&feed->signs);
    buffer_free(&feed->answer);
    offsets_clear(&feed->offsets);
    offsets_clear(&feed->until);
    offsets_clear(&feed->written);
    offsets_clear(&feed->decoded);
    free(feed);
}

bool flow_feed_next(struct feed *feed, int64_t wait_ms, struct flow_batch *out,
                    enum feed_state *state, struct error *err)
{
    rows_truncate(&feed->rows, 0);
    feed->signs.size = 0;
    *state = FEED_BEHIND;
    if (!feed->is_scanning && (!feed->has_offsets || feed->must_catch_up))
        TRY(pin(feed, err));
    bool is_history = !feed->has_offsets;
    TRY(feed->is_scanning ? next_from_table(feed, state, err)
                          : next_from_stream(feed, wait_ms, state, err));
    feed->has_begun |= feed->rows.count > 0;
    *out = (struct flow_batch){&feed->rows, (const int8_t *)feed->signs.data, 0, feed->rows.count,
                               is_history};
    return true;
}
