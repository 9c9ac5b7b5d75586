#include "formats/change_maker.h"

#include <stdlib.h>

#include "formats/packed_change.h"

static message_decoder *const decoders[FORMAT_MAXWELL + 1] = {
    [FORMAT_AUTO] = plain_decode,        [FORMAT_JSON] = plain_decode,
    [FORMAT_AVRO] = plain_decode,        [FORMAT_PROTOBUF] = plain_decode,
    [FORMAT_DEBEZIUM] = debezium_decode, [FORMAT_CANAL] = canal_decode,
    [FORMAT_MAXWELL] = maxwell_decode,
};

static void add_aliases(struct change_maker *keyed, size_t index, const struct field *field)
{
    struct shape *shape = keyed->maker->shape;
    const json_t *names = shape_former_names(shape, field);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (shape_find(shape, 0, bytes_of(name)) == field)
            key_finder_add_alias(&keyed->finder, index, name);
    }
}

static void find_columns(struct change_maker *keyed)
{
    struct shape *shape = keyed->maker->shape;
    const struct rows *rows = keyed->maker->rows;
    struct key_finder *finder = &keyed->finder;
    key_finder_set(finder, shape_key(shape), shape_sequence(shape));
    keyed->key_is_fixed = finder->key_count > 0;
    for (size_t i = 0; i < finder->count; i++) {
        const struct field *field = shape_find(shape, 0, bytes_of(finder->names[i]));
        keyed->columns[i] =
            field ? rows_column(rows, schema_find_id(rows->schema, field->id)) : NULL;
        if (field)
            add_aliases(keyed, i, field);
        if (i == finder->key_count || (field && !shape_is_provisional(shape, field->id)))
            continue;
        keyed->key_is_fixed = false;
        keyed->key_is_cut |= shape_key_type(shape, finder->names[i], NULL).id != TYPE_STRING;
    }
}

struct change_maker *change_maker_new(struct row_maker *maker, const struct settings *settings)
{
    struct change_maker *keyed = mem_alloc(sizeof *keyed);
    *keyed = (struct change_maker){
        .maker = maker,
        .decode = settings_keys_by_record(settings) ? NULL : decoders[settings->format],
        .is_partial = settings->merge == MERGE_PARTIAL,
        .message = {.shape = maker->shape,
                    .finder = &keyed->finder,
                    .rejection = &maker->rejection,
                    .wants_key = !shape_key_is_set(maker->shape),
                    .has_sequence = shape_sequence(maker->shape) != NULL},
    };
    keyed->takes_json = keyed->decode == plain_decode && !format_has_schema(settings->format);
    keyed->takes_typed = keyed->decode == plain_decode || keyed->decode == debezium_decode;
    converter_init(&keyed->converter, settings);
    find_columns(keyed);
    return keyed;
}

void change_maker_free(struct change_maker *keyed)
{
    if (!keyed)
        return;
    message_free(&keyed->message);
    key_finder_free(&keyed->finder);
    converter_free(&keyed->converter);
    buffer_free(&keyed->key_text);
    buffer_free(&keyed->plain_text);
    free(keyed);
}

/* One try at adding a message's rows. */
struct attempt {
    struct change_maker *keyed;
    int32_t partition;
    const struct record *record;
    struct changes *changes;
    size_t first_change;
    size_t element_bytes;
    bool has_learnt;
    bool is_direct;                 /* the row is in its columns already, from `maker->value` */
    const struct field *null_field; /* a required one, for which an upsert has no value */
    struct mishaps *mishaps;
};

static void finish_change(struct attempt *attempt, enum change_op op, const uint64_t *given)
{
    struct row_maker *maker = attempt->keyed->maker;
    changes_add(attempt->changes, attempt->first_change, op, maker->rows->count, given);
    maker_finish_row(maker, attempt->partition, attempt->record);
}

/* Whether the shredder has filled the finder's first `count` columns. */
static bool has_values(const struct change_maker *keyed, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(keyed->columns[i] && keyed->columns[i]->count > keyed->maker->rows->count);
    return true;
}

static void set_given(uint64_t *given, const struct rows *rows, const struct column *column,
                      bool is_given)
{
    size_t index = (size_t)(column - rows->root.children);
    uint64_t bit = UINT64_C(1) << (index % 64);
    given[index / 64] = is_given ? given[index / 64] | bit : given[index / 64] & ~bit;
}

static const uint64_t *find_given(const struct attempt *attempt)
{
    struct change_maker *keyed = attempt->keyed;
    const struct row_maker *maker = keyed->maker;
    const struct rows *rows = maker->rows;
    size_t word_count = rows->schema->root.child_count / 64 + 1;
    uint64_t *given = arena_alloc(&attempt->changes->arena, word_count, sizeof *given);
    if (keyed->is_partial) {
        shredder_mark_given(maker->shredder, given);
        if (attempt->is_direct)
            typed_mark_given(maker->value->layout, rows, given);
        set_given(given, rows, maker->kafka, true);
        set_given(given, rows, maker->raw, true);
        set_given(given, rows, maker->rescued, true);
        return given;
    }
    memset(given, 0xff, word_count * sizeof *given);
    const struct buffer *names = &keyed->message.unavailable;
    for (size_t at = 0; at < names->size;) {
        struct bytes name = bytes_of((const char *)names->data + at);
        const struct field *field = shape_find(maker->shape, 0, name);
        if (field)
            set_given(given, rows, rows_column(rows, schema_find_id(rows->schema, field->id)),
                      false);
        at += name.size + 1;
    }
    return given;
}

/* How wide a row is depends on the schema, so it may cost the row its lists but never reject it. */
static bool shred(struct attempt *attempt, struct bytes text)
{
    struct row_maker *maker = attempt->keyed->maker;
    if (LIKELY(attempt->element_bytes < SHRED_ELEMENTS_BYTES_MAX)) {
        enum shred_outcome outcome = shredder_run(maker->shredder, text);
        if (LIKELY(outcome != SHRED_TOO_WIDE))
            return outcome == SHRED_OK;
        rows_truncate(maker->rows, maker->rows->count);
    }
    return shredder_run_flat(maker->shredder, text) == SHRED_OK;
}

/* Whether the message's upserts may leave columns as they are. */
static bool keeps_some(const struct change_maker *keyed)
{
    return keyed->is_partial || keyed->message.unavailable.size;
}

static bool add_upsert(struct attempt *attempt, struct bytes text)
{
    struct change_maker *keyed = attempt->keyed;
    const struct shred_report *report = shredder_report(keyed->maker->shredder);
    TRY(!keyed->message.carried || change_plain(keyed, text, &text));
    TRY(shred(attempt, text) && has_values(keyed, keyed->finder.key_count));
    attempt->null_field = maker_find_null(keyed->maker);
    TRY(!attempt->null_field);
    TRY(!report->needs_learning || attempt->has_learnt);
    /* What was rescued may be the sequence, which change_check must then see. */
    TRY(!report->rescues.count || attempt->has_learnt || has_values(keyed, keyed->finder.count));
    if (UNLIKELY(report->rescues.count))
        maker_put_rescues(keyed->maker, text, attempt->mishaps);
    const struct typed_value *value = keyed->maker->value;
    if (value && UNLIKELY(value->has_unknown)) {
        column_put_bytes(keyed->maker->raw, keyed->maker->rows->count, value->bytes);
        attempt->mishaps->raw_rows += !report->rescues.overflowed;
    }
    attempt->element_bytes += report->element_bytes;
    finish_change(attempt, CHANGE_UPSERT, keeps_some(keyed) ? find_given(attempt) : NULL);
    return true;
}

static bool add_old_key(struct attempt *attempt, const struct edit *edit, enum change_op op)
{
    struct change_maker *keyed = attempt->keyed;
    struct removal removal;
    if (!change_removal(keyed, edit, &removal))
        return edit->op == CHANGE_UPSERT;
    TRY(shred(attempt, removal.text));
    TRY(attempt->has_learnt || has_values(keyed, keyed->finder.key_count + removal.has_sequence));
    if (has_values(keyed, keyed->finder.key_count))
        finish_change(attempt, op, NULL);
    else /* No row has such a key. */
        rows_truncate(keyed->maker->rows, keyed->maker->rows->count);
    return true;
}

static bool add_edits(struct attempt *attempt)
{
    const struct message *message = &attempt->keyed->message;
    for (size_t i = 0; i < message->edit_count; i++) {
        const struct edit *edit = &message->edits[i];
        if (edit->op == CHANGE_DELETE) {
            TRY(add_old_key(attempt, edit, edit->is_half ? CHANGE_DEPART : CHANGE_DELETE));
            continue;
        }
        bool inherits = keeps_some(attempt->keyed);
        if (edit->other.data && !edit->is_half)
            TRY(add_old_key(attempt, edit, inherits ? CHANGE_DEPART : CHANGE_DELETE));
        if (edit->other.data && inherits)
            TRY(add_old_key(attempt, edit, CHANGE_RECALL));
        TRY(add_upsert(attempt, edit->image));
    }
    return true;
}

/* Adds all of the message or none. */
static bool try_message(struct attempt *attempt, struct mishaps *mishaps)
{
    struct change_maker *keyed = attempt->keyed;
    struct row_maker *maker = keyed->maker;
    uint32_t row_count = maker->rows->count;
    uint64_t slot_bytes = maker->slot_bytes;
    struct mishaps pending = {0};
    attempt->mishaps = &pending;
    attempt->element_bytes = 0;
    bool added = add_edits(attempt);
    if (LIKELY(added)) {
        maker->slot_bytes += attempt->element_bytes;
    } else {
        rows_truncate(maker->rows, row_count);
        maker->slot_bytes = slot_bytes;
        attempt->changes->count = attempt->first_change;
    }
    if (UNLIKELY(pending.raw_rows || pending.rescued.counts.count)) {
        if (added)
            mishaps_add(mishaps, &pending);
        mishaps_free(&pending);
    }
    attempt->mishaps = NULL;
    return added;
}

/* Whether the shape already has the key and the types that the record brings. */
static bool is_familiar(struct change_maker *keyed, const struct record *record)
{
    const struct message *message = &keyed->message;
    if (message->wants_key)
        TRY(shape_key(message->shape).count > 0 && change_carries_key(keyed));
    return (!message->carried || message->carried->is_declared) &&
           (!record->headers.count || !maker_has_new_header(keyed->maker, record));
}

static enum row_outcome add_message(struct attempt *attempt, struct mishaps *mishaps)
{
    struct change_maker *keyed = attempt->keyed;
    struct row_maker *maker = keyed->maker;
    bool may_try = is_familiar(keyed, attempt->record);
    /* A provisional key column may take values that change_check does not. */
    bool checks_first = keyed->key_is_cut || (keyed->message.carried && !keyed->key_is_fixed);
    if (LIKELY(may_try && !checks_first && try_message(attempt, mishaps)))
        return ROW_ADDED;
    if (!change_check(keyed, attempt->record))
        return maker_reject(maker, mishaps);
    if (may_try && checks_first && try_message(attempt, mishaps))
        return ROW_ADDED;
    enum shape_change change =
        attempt->null_field ? SHAPE_SAME : change_learn(keyed, attempt->record);
    if (change != SHAPE_SAME)
        return maker_outcome_of(change);
    attempt->has_learnt = true;
    if (!attempt->null_field && try_message(attempt, mishaps))
        return ROW_ADDED;
    if (attempt->null_field)
        reject_null(&maker->rejection, attempt->null_field);
    else
        reject(&maker->rejection, "invalid_key",
               "A key column's name is the dotted path of another column. Choose another key.");
    return maker_reject(maker, mishaps);
}

static enum row_outcome add_by_record(struct attempt *attempt, struct mishaps *mishaps)
{
    struct row_maker *maker = attempt->keyed->maker;
    const struct record *record = attempt->record;
    if (!record->key.data) {
        reject(&maker->rejection, "missing_key",
               "The record has no key, and the topic is compacted. Give each record a key.");
        return maker_reject(maker, mishaps);
    }
    uint32_t row = maker->rows->count;
    enum row_outcome outcome = row_maker_add(maker, attempt->partition, record, mishaps);
    if (outcome == ROW_ADDED)
        changes_add(attempt->changes, attempt->first_change,
                    record->value.data ? CHANGE_UPSERT : CHANGE_DELETE, row, NULL);
    return outcome;
}

/* Each of a record's rows holds its key and headers again. */
static bool check_size(struct row_maker *maker, const struct record *record, size_t row_count)
{
    size_t shared_bytes = record->key.size + (size_t)(record->headers.end - record->headers.next);
    return record->value.size + row_count * shared_bytes <= DEAD_LETTER_BYTES_MAX ||
           reject(&maker->rejection, "too_large",
                  "The record is over %d MiB, with its key and headers counted for each of its "
                  "rows. Send smaller records.",
                  DEAD_LETTER_BYTES_MAX >> 20);
}

/* A plain upsert needs no message: it is one row, and has nothing to undo but that. */
static inline __attribute__((flatten, always_inline)) bool try_plain(struct attempt attempt,
                                                                     struct bytes text)
{
    struct row_maker *maker = attempt.keyed->maker;
    if (UNLIKELY((attempt.record->headers.count && maker_has_new_header(maker, attempt.record)) ||
                 !json_object_text(text, &text) || !add_upsert(&attempt, text))) {
        rows_truncate(maker->rows, maker->rows->count);
        return false;
    }
    maker->slot_bytes += attempt.element_bytes;
    return true;
}

static bool try_direct(struct attempt attempt, struct typed_value *value)
{
    struct row_maker *maker = attempt.keyed->maker;
    const struct layout *layout = value->layout;
    TRY(attempt.keyed->decode == plain_decode && !attempt.keyed->key_is_cut);
    TRY(layout->carried.is_declared && layout->matches);
    TRY(typed_read_row(&maker->typed, value, maker->rows, &maker->rejection) == TYPED_OK);
    attempt.is_direct = !value->text.data;
    attempt.element_bytes = value->element_bytes;
    return try_plain(attempt, attempt.is_direct ? maker_empty_text() : value->text);
}

/* Adds what the message's decoder has found. */
static enum row_outcome add_decoded(struct attempt *attempt, struct mishaps *mishaps)
{
    struct row_maker *maker = attempt->keyed->maker;
    const struct message *message = &attempt->keyed->message;
    if (message->edit_count > 1 && !check_size(maker, attempt->record, message->edit_count))
        return maker_reject(maker, mishaps);
    if (message->edit_count == 0)
        return ROW_ADDED;
    if (message->edits[0].op != CHANGE_TRUNCATE)
        return add_message(attempt, mishaps);
    changes_add(attempt->changes, attempt->first_change, CHANGE_TRUNCATE, 0, NULL);
    return ROW_ADDED;
}

/* `value` has no layout if only the key is framed. */
static enum row_outcome add_opened(struct attempt *attempt, struct typed_value *value,
                                   struct mishaps *mishaps)
{
    if (LIKELY(value->layout && try_direct(*attempt, value)))
        return ROW_ADDED;
    enum typed_outcome outcome = change_decode_typed(attempt->keyed, attempt->record, value);
    if (outcome == TYPED_UNAVAILABLE)
        return ROW_UNAVAILABLE;
    return outcome == TYPED_OK ? add_decoded(attempt, mishaps)
                               : maker_reject(attempt->keyed->maker, mishaps);
}

static enum row_outcome add_typed(struct attempt *attempt, struct mishaps *mishaps)
{
    struct row_maker *maker = attempt->keyed->maker;
    struct bytes bytes = attempt->record->value;
    struct typed_value value = {0};
    typed_begin(&maker->typed);
    if (typed_takes(maker->format, bytes)) {
        enum form_role role = maker->format == FORMAT_DEBEZIUM ? ROLE_EVENT : ROLE_ROW;
        enum typed_outcome opened =
            typed_open(&maker->typed, role, bytes, &value, &maker->rejection);
        if (UNLIKELY(opened != TYPED_OK))
            return opened == TYPED_UNAVAILABLE ? ROW_UNAVAILABLE : maker_reject(maker, mishaps);
        maker->value = &value;
    }
    enum row_outcome outcome = add_opened(attempt, &value, mishaps);
    maker->value = NULL;
    attempt->keyed->message.carried = NULL; /* The layout may be gone by the next record. */
    return outcome;
}

enum row_outcome row_maker_add_changes(struct row_maker *maker, int32_t partition,
                                       const struct record *record, struct changes *changes,
                                       struct mishaps *mishaps)
{
    struct change_maker *keyed = maker->keyed;
    struct attempt attempt = {
        keyed, partition, record, changes, .first_change = changes->count, .mishaps = mishaps};
    if (!check_size(maker, record, 1))
        return maker_reject(maker, mishaps);
    if (*maker->settings->cdc)
        return packed_change_add(maker, partition, record, changes, mishaps);
    bool is_typed = keyed->takes_typed && typed_takes(maker->format, record->value);
    if (LIKELY(keyed->takes_json && !is_typed && try_plain(attempt, record->value)))
        return ROW_ADDED;
    if (!keyed->decode)
        return add_by_record(&attempt, mishaps);
    message_reset(&keyed->message);
    if (is_typed || (keyed->takes_typed && value_is_framed(record->key)))
        return add_typed(&attempt, mishaps);
    return keyed->decode(&keyed->message, record) ? add_decoded(&attempt, mishaps)
                                                  : maker_reject(maker, mishaps);
}
