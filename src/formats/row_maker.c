#include "formats/row_maker.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "formats/maker.h"
#include "formats/moment.h"
#include "formats/number.h"
#include "formats/object_writer.h"

struct row_maker *row_maker_new(struct shape *shape, struct rows *rows,
                                const struct settings *settings, bool for_dead_letters)
{
    struct row_maker *maker = mem_alloc(sizeof *maker);
    *maker = (struct row_maker){
        .shape = shape,
        .rows = rows,
        .shredder = shredder_new(shape, rows, settings),
        .settings = settings,
        .format = settings->format,
        .for_dead_letters = for_dead_letters,
        .kafka = rows_own_column(rows, COLUMN_KAFKA),
        .raw = rows_own_column(rows, COLUMN_RAW),
        .rescued = rows_own_column(rows, COLUMN_RESCUED),
        .row_bytes = shred_slot_bytes(&rows->root),
    };
    typed_init(&maker->typed, shape, settings);
    required_init(&maker->required, rows, true);
    if (settings_is_keyed(settings))
        maker->keyed = change_maker_new(maker, settings);
    return maker;
}

void row_maker_free(struct row_maker *maker)
{
    if (!maker)
        return;
    shredder_free(maker->shredder);
    change_maker_free(maker->keyed);
    typed_free(&maker->typed);
    required_free(&maker->required);
    buffer_free(&maker->scratch);
    buffer_free(&maker->header);
    free(maker);
}

void row_maker_set_finder(struct row_maker *maker, struct schema_finder finder)
{
    maker->typed.layouts.finder = finder;
}

const struct error *row_maker_failure(const struct row_maker *maker)
{
    return &maker->typed.error;
}

const struct rejection *row_maker_rejection(const struct row_maker *maker)
{
    return &maker->rejection;
}

uint64_t row_maker_slot_bytes(const struct row_maker *maker)
{
    return maker->slot_bytes;
}

size_t row_maker_schema_bytes(const struct row_maker *maker)
{
    return maker->typed.layouts.size_bytes + maker->typed.scratch_bytes;
}

/* Kafka does not check that a header's key is UTF-8, but engines refuse a string that is not. */
static struct bytes as_utf8(struct bytes text, struct buffer *scratch)
{
    if (utf8_valid(text))
        return text;
    scratch->size = 0;
    for (size_t at = 0; at < text.size;) {
        size_t size = utf8_sequence_size(text.data + at, text.size - at);
        if (size)
            buffer_append(scratch, text.data + at, size);
        else
            buffer_text(scratch, "\xef\xbf\xbd");
        at += size ? size : 1;
    }
    return buffer_bytes(scratch);
}

static void put_headers(struct row_maker *maker, struct column *list, struct record_headers headers)
{
    struct column *element = &list->children[0];
    column_open_list(list, maker->rows->count);
    for (struct record_header header; record_header_next(&headers, &header);) {
        uint32_t slot = column_add_element(list);
        column_open(element, slot);
        column_put_bytes(&element->children[0], slot, as_utf8(header.key, &maker->scratch));
        if (header.value.data)
            column_put_bytes(&element->children[1], slot, header.value);
    }
}

static bool has_kafka_extras(const struct row_maker *maker)
{
    return maker->kafka->field->child_count > KAFKA_FIELD_NANOS;
}

static void put_schema(struct row_maker *maker, const struct typed_value *value)
{
    const struct layout *layout = value->layout;
    struct column *fields = maker->kafka->children;
    if (layout->id != LAYOUT_NO_ID)
        column_put_i32(&fields[KAFKA_FIELD_SCHEMA_ID], maker->rows->count, layout->id);
    if (maker->keyed || !has_kafka_extras(maker))
        return;
    if (layout->message)
        column_put_bytes(&fields[KAFKA_FIELD_MESSAGE], maker->rows->count,
                         bytes_of(layout->message));
    struct column *map = &fields[KAFKA_FIELD_NANOS];
    const struct cut_nanos *cuts = (const struct cut_nanos *)value->nanos.data;
    if (value->nanos.size)
        column_open_list(map, maker->rows->count);
    for (size_t i = 0; i < value->nanos.size / sizeof *cuts; i++) {
        uint32_t slot = column_add_element(map);
        column_put_i32(&map->children[0], slot, cuts[i].field_id);
        column_put_i32(&map->children[1], slot, cuts[i].nanos);
    }
}

void maker_finish_row(struct row_maker *maker, int32_t partition, const struct record *record)
{
    uint32_t slot = maker->rows->count;
    struct column *fields = maker->kafka->children;
    column_open(maker->kafka, slot);
    column_put_i32(&fields[KAFKA_FIELD_PARTITION], slot, partition);
    column_put_i64(&fields[KAFKA_FIELD_OFFSET], slot, record->offset);
    if (record->timestamp_ms != -1 && moment_in_range((int128)record->timestamp_ms * 1000))
        column_put_i64(&fields[KAFKA_FIELD_TIMESTAMP], slot, record->timestamp_ms * 1000);
    if (record->key.data)
        column_put_bytes(&fields[KAFKA_FIELD_KEY], slot, record->key);
    if (record->headers.count)
        put_headers(maker, &fields[KAFKA_FIELD_HEADERS], record->headers);
    if (maker->value)
        put_schema(maker, maker->value);
    maker->rows->count++;
    maker->slot_bytes += maker->row_bytes;
}

static enum row_outcome add_raw(struct row_maker *maker, int32_t partition,
                                const struct record *record)
{
    if (record->value.data)
        column_put_bytes(maker->raw, maker->rows->count, record->value);
    maker_finish_row(maker, partition, record);
    return ROW_ADDED;
}

enum row_outcome maker_reject(const struct row_maker *maker, struct mishaps *mishaps)
{
    tally_add(&mishaps->dead_letters, bytes_of(maker->rejection.reason), 1);
    return ROW_REJECTED;
}

/* If so, undoes the row and sets the rejection. A delete needs no values. */
static bool lacks_value(struct row_maker *maker, const struct record *record)
{
    const struct field *field = maker_find_null(maker);
    if (LIKELY(!field) || (maker->keyed && !record->value.data))
        return false;
    rows_truncate(maker->rows, maker->rows->count);
    reject_null(&maker->rejection, field);
    return true;
}

/* Whether a value that cannot be decoded is kept whole, rather than be a dead letter. Width depends
 * on the schema, and which records are dead letters must not: a replay under a later schema has to
 * find the same ones. */
static bool keeps_whole(const struct row_maker *maker, const struct record *record,
                        bool is_too_wide)
{
    return maker->keyed || maker->format == FORMAT_AUTO || is_too_wide || !dead_letter_fits(record);
}

static enum row_outcome add_whole(struct row_maker *maker, int32_t partition,
                                  const struct record *record, struct mishaps *mishaps)
{
    if (lacks_value(maker, record))
        return maker_reject(maker, mishaps);
    mishaps->raw_rows += !maker->keyed && record->value.data;
    return add_raw(maker, partition, record);
}

/* `outcome` is the shredder's, or SHRED_OK if the value never got that far. */
static enum row_outcome add_undecodable(struct row_maker *maker, int32_t partition,
                                        const struct record *record, enum shred_outcome outcome,
                                        struct mishaps *mishaps)
{
    if (keeps_whole(maker, record, outcome == SHRED_TOO_WIDE))
        return add_whole(maker, partition, record, mishaps);
    if (outcome == SHRED_OK)
        reject_non_object(&maker->rejection, record->value);
    else
        reject_malformed(&maker->rejection, record->value, &shredder_report(maker->shredder)->scan);
    return maker_reject(maker, mishaps);
}

/* Whether a double would have held what an integer column could not. */
static bool is_fraction(const struct rescue *rescue)
{
    enum type_id type = rescue->field->type.id;
    struct number number;
    int128 whole;
    bool exact;
    double real;
    return (type == TYPE_INT || type == TYPE_LONG) && number_parse_json(rescue->source, &number) &&
           number_scale(&number, 0, &whole, &exact) && !exact &&
           number_to_real(&number, TYPE_DOUBLE, &real);
}

static void count_rescues(struct row_maker *maker, const struct rescues *rescues,
                          struct mishaps *mishaps)
{
    struct buffer *path = &maker->scratch;
    for (size_t i = 0; i < rescues->count; i++) {
        const struct rescue *rescue = &rescues->items[i];
        if (rescue->superseded)
            continue;
        path->size = 0;
        if (rescue->field->parent)
            field_format_path(rescue->field, path);
        if (!rescue->has_column)
            buffer_text(path, path->size ? ".*" : "*");
        tally_add(&mishaps->rescued, buffer_bytes(path), 1);
        if (is_fraction(rescue)) {
            path->size = 0;
            buffer_integer(path, rescue->field->id);
            tally_add(&mishaps->fractions, buffer_bytes(path), 1);
        }
    }
}

void maker_put_rescues(struct row_maker *maker, struct bytes value, struct mishaps *mishaps)
{
    const struct rescues *rescues = &shredder_report(maker->shredder)->rescues;
    uint32_t slot = maker->rows->count;
    if (rescues->overflowed) {
        column_put_bytes(maker->raw, slot, value);
        mishaps->raw_rows++;
        return;
    }
    count_rescues(maker, rescues, mishaps);
    maker->scratch.size = 0;
    if (shredder_format_rescues(maker->shredder, &maker->scratch) > 0)
        column_put_bytes(maker->rescued, slot, buffer_bytes(&maker->scratch));
}

static struct bytes find_new_header(const struct row_maker *maker, struct record_headers headers)
{
    struct bytes text = {0};
    for (struct record_header header; record_header_next(&headers, &header);)
        if (bytes_equal(header.key, bytes_of(HEADER_COLUMNS)))
            text = header.value;
    bool is_new =
        text.size <= HEADER_COLUMNS_BYTES_MAX && !bytes_equal(text, buffer_bytes(&maker->header));
    return is_new ? text : (struct bytes){0};
}

bool maker_has_new_header(const struct row_maker *maker, const struct record *record)
{
    return find_new_header(maker, record->headers).size > 0;
}

/* Gives the struct whose fields are the table's columns, or NULL. The caller frees `*types`. */
static const struct field *parse_header(const struct row_maker *maker, const char *text,
                                        struct schema **types)
{
    struct error ignored; /* Without the header the record's types are inferred. */
    if (!schema_parse_wide(text, types, &ignored))
        return NULL;
    if (!maker->keyed)
        return &(*types)->root;
    /* A changelog's header describes its events, and another table may be fed from them. */
    const struct field *after = field_find_child(&(*types)->root, bytes_of("after"));
    if (maker->format == FORMAT_DEBEZIUM && after && after->type.id == TYPE_STRUCT)
        return after;
    /* This table must fit in a changelog of its own. */
    schema_free(*types);
    *types = NULL;
    return schema_parse(text, types, &ignored) ? &(*types)->root : NULL;
}

enum shape_change maker_declare_header(struct row_maker *maker, const struct record *record)
{
    struct bytes text = find_new_header(maker, record->headers);
    if (text.size == 0)
        return SHAPE_SAME;
    maker->header.size = 0;
    buffer_append(&maker->header, text.data, text.size);
    struct schema *types = NULL;
    const struct field *row = parse_header(maker, buffer_string(&maker->header), &types);
    enum shape_change change = row ? shape_declare(maker->shape, row) : SHAPE_SAME;
    schema_free(types);
    return change;
}

struct bytes maker_empty_text(void)
{
    static const char text[2 + JSON_PADDING_BYTES] = "{}";
    return bytes_make(text, 2);
}

static bool needs_kafka_extras(const struct row_maker *maker)
{
    return (maker->value->layout->message || maker->value->nanos.size) && !maker->keyed &&
           !has_kafka_extras(maker);
}

/* Keeps the bytes of a value that the row could not give back in its writer's encoding. */
static void keep_if_inexact(struct row_maker *maker, const struct rescues *rescues,
                            struct mishaps *mishaps)
{
    const struct typed_value *value = maker->value;
    if (LIKELY(!value->is_inexact && !value->has_unknown && !rescues->count) || rescues->overflowed)
        return;
    column_put_bytes(maker->raw, maker->rows->count, value->bytes);
    mishaps->raw_rows++;
}

static bool fills_any_column(const struct rows *rows)
{
    for (size_t i = 0; i < rows->schema->root.child_count; i++)
        if (column_has(&rows->root.children[i], rows->count))
            return true;
    return false;
}

/* Finishes the row from `text`: the value, or what of it is not yet in columns. */
static inline __attribute__((always_inline)) enum row_outcome
add_text(struct row_maker *maker, int32_t partition, const struct record *record, struct bytes text,
         struct layout *layout, struct mishaps *mishaps)
{
    if (UNLIKELY(!json_object_text(text, &text)))
        return add_undecodable(maker, partition, record, SHRED_OK, mishaps);
    enum shred_outcome outcome = shredder_run(maker->shredder, text);
    if (UNLIKELY(outcome != SHRED_OK)) {
        rows_truncate(maker->rows, maker->rows->count);
        return add_undecodable(maker, partition, record, outcome, mishaps);
    }

    if (lacks_value(maker, record))
        return maker_reject(maker, mishaps);

    const struct shred_report *report = shredder_report(maker->shredder);
    enum shape_change change =
        record->headers.count ? maker_declare_header(maker, record) : SHAPE_SAME;
    if (layout && UNLIKELY(!layout->carried.is_declared))
        change = shape_change_max(change, carried_declare(&layout->carried, maker->shape));
    if (layout && UNLIKELY(needs_kafka_extras(maker)))
        change = shape_change_max(change, shape_add_kafka_extras(maker->shape));
    if (report->needs_learning || change != SHAPE_SAME)
        change = shape_change_max(change, shape_learn(maker->shape, text));
    if (UNLIKELY(change != SHAPE_SAME)) {
        rows_truncate(maker->rows, maker->rows->count);
        return maker_outcome_of(change);
    }
    if (UNLIKELY(report->rescues.count))
        maker_put_rescues(maker, record->value, mishaps);
    maker->slot_bytes += report->element_bytes + (layout ? maker->value->element_bytes : 0);
    if (maker->keyed)
        return add_raw(maker, partition, record);
    if (layout)
        keep_if_inexact(maker, &report->rescues, mishaps);
    else if (UNLIKELY(maker->format == FORMAT_AUTO && !fills_any_column(maker->rows)))
        column_put_i32(&maker->kafka->children[KAFKA_FIELD_SCHEMA_ID], maker->rows->count,
                       SCHEMA_ID_EMPTY_OBJECT);
    maker_finish_row(maker, partition, record);
    return ROW_ADDED;
}

/* Whether the columns have all of the value, so that add_text would find nothing to do. */
static bool is_complete(const struct row_maker *maker, const struct record *record)
{
    const struct typed_value *value = maker->value;
    return !value->text.data && !value->is_inexact && !value->has_unknown && !maker->keyed &&
           !needs_kafka_extras(maker) && !maker_find_null(maker) &&
           (!record->headers.count || !maker_has_new_header(maker, record));
}

static enum row_outcome add_typed(struct row_maker *maker, int32_t partition,
                                  const struct record *record, struct mishaps *mishaps)
{
    struct typed_value value;
    typed_begin(&maker->typed);
    enum typed_outcome read =
        typed_open(&maker->typed, ROLE_ROW, record->value, &value, &maker->rejection);
    if (LIKELY(read == TYPED_OK))
        read = typed_read_row(&maker->typed, &value, maker->rows, &maker->rejection);
    if (UNLIKELY(read == TYPED_UNAVAILABLE))
        return ROW_UNAVAILABLE;
    if (UNLIKELY(read != TYPED_OK))
        return keeps_whole(maker, record, read == TYPED_TOO_LARGE)
                   ? add_whole(maker, partition, record, mishaps)
                   : maker_reject(maker, mishaps);
    maker->value = &value;
    enum row_outcome outcome = ROW_ADDED;
    if (LIKELY(is_complete(maker, record))) {
        maker->slot_bytes += value.element_bytes;
        maker_finish_row(maker, partition, record);
    } else {
        outcome =
            add_text(maker, partition, record, value.text.data ? value.text : maker_empty_text(),
                     value.layout, mishaps);
    }
    maker->value = NULL;
    return outcome;
}

enum row_outcome row_maker_add(struct row_maker *maker, int32_t partition,
                               const struct record *record, struct mishaps *mishaps)
{
    if (maker->for_dead_letters)
        dead_letter_fill(maker->rows, record);
    if (maker->for_dead_letters || maker->format == FORMAT_RAW)
        return lacks_value(maker, record) ? maker_reject(maker, mishaps)
                                          : add_raw(maker, partition, record);
    return typed_takes(maker->format, record->value)
               ? add_typed(maker, partition, record, mishaps)
               : add_text(maker, partition, record, record->value, NULL, mishaps);
}
