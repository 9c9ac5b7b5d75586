#include "table/follow.h"

#include <inttypes.h>
#include <stdlib.h>

#include "catalog/keying.h"
#include "table/ledger_follow.h"
#include "table/reindex.h"

enum { KEYS_AT_ONCE = 1 << 14, ROW_BYTES_AT_ONCE = 8 << 20 };

enum follow_stage {
    FOLLOW_NOTING_DELTA,
    /* Under another schema the uncommitted records may give other rows, whatever their keys. */
    FOLLOW_NOTING_DRAFT,
    FOLLOW_INDEXING,
};

struct follow {
    struct writer *writer;
    struct edit_subject *subject;
    struct index_budget no_memory;
    struct index *delta;
    struct ledger *ledger;
    uint32_t *numbers; /* the ledger's, for each file number in the delta */
    struct difference difference;

    enum follow_stage stage;
    bool has_last;
    struct digest last; /* that the stage has dealt with */
    struct digest keys[KEYS_AT_ONCE];
    struct index_hit hits[KEYS_AT_ONCE];
    struct index_hit others[KEYS_AT_ONCE];
    struct index_entry entries[KEYS_AT_ONCE];
    struct buffer rows;
};

static bool open_delta(struct follow *follow, struct error *err)
{
    struct writer *writer = follow->writer;
    const struct keystore_place *place = &writer->context->keys;
    char *folder = keystore_delta_folder(place->index_folder, writer->topic->id);
    struct index_options options = {
        .io = store_io(place->store), .folder = folder, .budget = &follow->no_memory};
    struct buffer state = {0};
    bool ok = index_open(&options, REINDEX_DELTA_TAG, &follow->delta, &state, err) &&
              ledger_load_pending(buffer_bytes(&state), follow->subject->metadata, place->store,
                                  &follow->ledger, err);
    if (ok)
        follow->numbers = ledger_renumber(follow->ledger, writer->keystore.ledger);
    buffer_free(&state);
    free(folder);
    return ok;
}

bool follow_open(struct writer *writer, struct edit_subject *subject,
                 const struct settings *settings, struct follow **out, struct error *err)
{
    struct follow *follow = *out = mem_zalloc(1, sizeof *follow);
    follow->writer = writer;
    follow->subject = subject;
    follow->stage = settings_has_changelog(settings) ? FOLLOW_NOTING_DELTA : FOLLOW_INDEXING;
    if (follow->stage == FOLLOW_INDEXING)
        writer_discard_draft(writer);
    else
        difference_begin(&follow->difference, writer->topic, subject->store, writer->position,
                         writer->outboxes[COMPANION_CHANGELOG].mark, subject->now_ms);
    if (!writer->keystore.index)
        TRY(keystore_create(&writer->keystore, &writer->context->keys, writer->topic->id, settings,
                            err));
    return open_delta(follow, err);
}

void follow_free(struct follow *follow)
{
    if (!follow)
        return;
    index_close(follow->delta);
    keystore_delete_delta(&follow->writer->context->keys, follow->writer->topic->id);
    ledger_free(follow->ledger);
    free(follow->numbers);
    difference_free(&follow->difference);
    buffer_free(&follow->rows);
    free(follow);
}

char *follow_format_state(const struct follow *follow)
{
    return follow->difference.folder
               ? difference_format_state(follow->writer->topic, &follow->difference)
               : NULL;
}

static bool scan(struct follow *follow, struct index *index, size_t *count, struct error *err)
{
    *count = KEYS_AT_ONCE;
    TRY(index_scan(index, follow->has_last ? &follow->last : NULL, follow->keys, follow->hits,
                   count, err));
    follow->has_last = *count > 0;
    if (*count > 0)
        follow->last = follow->keys[*count - 1];
    return true;
}

static bool note(struct follow *follow, size_t count, struct error *err)
{
    struct writer *writer = follow->writer;
    struct edit_subject *subject = follow->subject;
    if (settings_is_keyed(&writer->topic->settings))
        writer_open_draft(writer);
    return difference_add(&follow->difference, writer->draft, follow->keys, count, subject->store,
                          &subject->written, err);
}

static bool start_indexing(struct follow *follow, struct error *err)
{
    writer_discard_draft(follow->writer);
    follow->stage = FOLLOW_INDEXING;
    return difference_finish(&follow->difference, follow->subject->store, &follow->subject->written,
                             err);
}

static bool note_delta(struct follow *follow, struct error *err)
{
    struct edit_subject *subject = follow->subject;
    struct draft *draft = follow->writer->draft;
    size_t count;
    TRY(scan(follow, follow->delta, &count, err));
    if (count > 0)
        return note(follow, count, err);
    if (!draft || draft_change_count(draft) == 0 ||
        schema_equal(metadata_schema(subject->before), metadata_schema(subject->metadata)))
        return start_indexing(follow, err);
    follow->stage = FOLLOW_NOTING_DRAFT;
    return draft_spill(draft, subject->bench, err);
}

static bool note_draft(struct follow *follow, struct error *err)
{
    struct keystore *keystore = &follow->writer->keystore;
    size_t count;
    if (!scan(follow, keystore->index, &count, err))
        return keystore_failed(keystore, err);
    if (count == 0)
        return start_indexing(follow, err);
    TRY(index_find(follow->delta, follow->keys, count, follow->others, err));
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (follow->hits[i].place.file >= ledger_next_file(keystore->ledger) &&
            !follow->others[i].found)
            follow->keys[kept++] = follow->keys[i];
    return note(follow, kept, err);
}

/* Gives the place that the key's entry is to have. False if the entry is right as it is. */
static bool settle_key(struct follow *follow, struct place given, const struct index_hit *held,
                       struct place *out)
{
    bool keeps_row = held->found && held->place.file != PLACE_DELETED &&
                     ledger_has_row(follow->ledger, held->place);
    *out = (struct place){PLACE_DELETED, given.position};
    if (given.file == REINDEX_REMOVED)
        return !keeps_row;
    *out = (struct place){follow->numbers[given.file], given.position};
    bool is_same_row = out->file == held->place.file && out->position == held->place.position;
    return !keeps_row || is_same_row || ledger_keep_later(follow->ledger, held->place, *out);
}

static bool store_entries(struct follow *follow, size_t count, struct error *err)
{
    struct keystore *keystore = &follow->writer->keystore;
    for (size_t i = 0, offset = 0; i < count; offset += follow->entries[i++].row.size)
        if (follow->entries[i].row.size > 0)
            follow->entries[i].row.data = follow->rows.data + offset;
    follow->rows.size = 0;
    return count == 0 || index_add(keystore->index, follow->entries, count, err) ||
           keystore_failed(keystore, err);
}

/* Adding to the index ends the hits, but not the places that they gave. */
static bool index_keys(struct follow *follow, size_t count, struct error *err)
{
    struct keystore *keystore = &follow->writer->keystore;
    if (!index_find(keystore->index, follow->keys, count, follow->others, err))
        return keystore_failed(keystore, err);
    size_t waiting = 0;
    for (size_t i = 0; i < count; i++) {
        struct index_entry entry = {.key = follow->keys[i]};
        if (!settle_key(follow, follow->hits[i].place, &follow->others[i], &entry.place))
            continue;
        size_t start = follow->rows.size;
        TRY(index_read_row(follow->delta, &follow->hits[i], &follow->rows, err));
        entry.row.size = follow->rows.size - start;
        follow->entries[waiting++] = entry;
        if (follow->rows.size >= ROW_BYTES_AT_ONCE) {
            TRY(store_entries(follow, waiting, err));
            waiting = 0;
        }
    }
    return store_entries(follow, waiting, err);
}

static bool finish_ledger(struct follow *follow, struct error *err)
{
    struct edit_subject *subject = follow->subject;
    if (ledger_is_plain(follow->ledger)) {
        subject->ledger = follow->ledger;
        follow->ledger = NULL;
        return true;
    }
    json_t *summary = json_pack("{s:o}", SUMMARY_ROWS,
                                json_sprintf("%" PRId64, ledger_count_rows(follow->ledger)));
    struct ledger_change change = {.store = subject->store, .bench = subject->bench};
    change.removals = ledger_equality_deletes(follow->ledger, &change.removal_count);
    bool ok = ledger_commit(follow->ledger, &change, subject->metadata, summary, subject->now_ms,
                            &subject->written, &subject->ledger, err);
    json_decref(summary);
    return ok;
}

bool follow_step(struct follow *follow, bool *done, struct error *err)
{
    *done = false;
    if (follow->stage == FOLLOW_NOTING_DELTA)
        return note_delta(follow, err);
    if (follow->stage == FOLLOW_NOTING_DRAFT)
        return note_draft(follow, err);
    size_t count;
    TRY(scan(follow, follow->delta, &count, err));
    *done = count == 0;
    return *done ? finish_ledger(follow, err) : index_keys(follow, count, err);
}
