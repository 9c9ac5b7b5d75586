#include "table/merge.h"

#include <math.h>
#include <stdlib.h>

#include "catalog/column_notes.h"
#include "formats/aggregate.h"
#include "formats/json_scan.h"
#include "formats/number.h"
#include "formats/packed.h"

enum rule { RULE_PLAIN, RULE_GUARDED, RULE_AGGREGATE };

/* One top-level column. */
struct part {
    const struct field *field;
    enum rule rule;
    const struct part *guard; /* NULL while the guard's column does not exist */
    enum aggregate_op op;

    /* Of the merge in hand. */
    struct packed_field old;
    struct packed_field given;
    bool is_taken; /* the change speaks for this column */
};

struct merger {
    const struct schema *schema;
    json_t *notes;
    const struct part *rescued;
    struct part *parts;
    size_t count;
    struct buffer overflows; /* members for COLUMN_RESCUED, each with a comma before it */
    struct buffer old_text;
    struct buffer given_text;
    struct buffer folded;
    struct buffer scratch;
};

static struct part *find_part(const struct merger *merger, struct bytes name)
{
    const struct field *field = column_notes_child(merger->notes, &merger->schema->root, name);
    size_t index = 0;
    return field && packed_locate(&merger->schema->root, field->id, &index) ? &merger->parts[index]
                                                                            : NULL;
}

static void set_rule(struct merger *merger, const char *name, struct part rule)
{
    struct part *part = find_part(merger, bytes_of(name));
    if (part) {
        rule.field = part->field;
        *part = rule;
    }
}

struct merger *merger_new(const struct keying *keying, const struct schema *schema)
{
    struct merger *merger = mem_zalloc(1, sizeof *merger);
    merger->schema = schema;
    merger->notes = column_notes_read(keying->explicit);
    merger->count = schema->root.child_count;
    merger->parts = mem_zalloc(merger->count, sizeof *merger->parts);
    for (size_t i = 0; i < merger->count; i++)
        merger->parts[i].field = schema->root.children[i];

    merger->rescued = find_part(merger, bytes_of(COLUMN_RESCUED));
    for (size_t i = 0; i < keying->aggregate_count; i++)
        set_rule(merger, keying->aggregates[i].column,
                 (struct part){.rule = RULE_AGGREGATE, .op = keying->aggregates[i].op});
    for (size_t i = 0; i < keying->group_count; i++) {
        const struct sequence_group *group = &keying->groups[i];
        struct part guarded = {.rule = RULE_GUARDED,
                               .guard = find_part(merger, bytes_of(group->guard))};
        set_rule(merger, group->guard, guarded);
        for (size_t j = 0; j < group->columns.count; j++)
            set_rule(merger, group->columns.names[j], guarded);
    }
    return merger;
}

void merger_free(struct merger *merger)
{
    if (!merger)
        return;
    free(merger->parts);
    json_decref(merger->notes);
    buffer_free(&merger->overflows);
    buffer_free(&merger->old_text);
    buffer_free(&merger->given_text);
    buffer_free(&merger->folded);
    buffer_free(&merger->scratch);
    free(merger);
}

static void split(struct merger *merger, struct bytes row, bool is_old)
{
    struct wire fields = wire_make(row);
    size_t index = 0;
    for (struct packed_field field; packed_next(&fields, &field);)
        if (packed_locate(&merger->schema->root, field.id, &index))
            *(is_old ? &merger->parts[index].old : &merger->parts[index].given) = field;
}

static bool guard_passes(const struct part *guard)
{
    return guard && guard->given.value.data &&
           packed_compare(guard->field, guard->given.value, guard->old.value) >= 0;
}

/* Whether a record with a higher offset has had the last word. Sums, minima and maxima have none.
 */
static bool gives_way(const struct part *part, const struct overtaking *later)
{
    const struct part *guard = part->guard;
    if (part->rule == RULE_GUARDED &&
        packed_compare(guard->field, guard->given.value, guard->old.value) > 0)
        return false;
    return (part->rule != RULE_AGGREGATE || part->op == AGGREGATE_LAST) &&
           overtaking_gives(later, part->field->id);
}

static bool add_values(struct type type, struct value *sum, struct value term)
{
    switch (type.id) {
    case TYPE_INT:
        sum->integer += term.integer;
        return sum->integer == (int32_t)sum->integer;
    case TYPE_LONG:
        return !__builtin_add_overflow(sum->integer, term.integer, &sum->integer);
    case TYPE_FLOAT:
    case TYPE_DOUBLE: {
        bool were_finite = isfinite(sum->real) && isfinite(term.real);
        sum->real =
            type.id == TYPE_FLOAT ? (float)sum->real + (float)term.real : sum->real + term.real;
        return isfinite(sum->real) || !were_finite;
    }
    case TYPE_DECIMAL:
        return !__builtin_add_overflow(sum->unscaled, term.unscaled, &sum->unscaled) &&
               decimal_fits(sum->unscaled, type.precision);
    default:
        return false;
    }
}

/* False if the old value stays. */
static bool write_sum(struct merger *merger, const struct part *part, struct buffer *out,
                      struct mishaps *mishaps)
{
    const struct field *field = part->field;
    struct value sum = packed_value(field->type, part->old.value);
    if (add_values(field->type, &sum, packed_value(field->type, part->given.value))) {
        packed_write_value(field, sum, out);
        return true;
    }
    buffer_byte(&merger->overflows, ',');
    buffer_json_string(&merger->overflows, bytes_of(field->name));
    buffer_byte(&merger->overflows, ':');
    packed_format_value(field, part->given.value, &merger->overflows);
    tally_add(&mishaps->rescued, bytes_of(field->name), 1);
    return false;
}

static void write_aggregate(struct merger *merger, const struct part *part, struct buffer *out,
                            struct mishaps *mishaps)
{
    bool takes = !part->old.value.data;
    if (part->old.value.data && part->given.value.data) {
        if (part->op == AGGREGATE_SUM && write_sum(merger, part, out, mishaps))
            return;
        int order = packed_compare(part->field, part->given.value, part->old.value);
        takes = part->op == AGGREGATE_LAST || (part->op == AGGREGATE_MIN && order < 0) ||
                (part->op == AGGREGATE_MAX && order > 0);
    }
    struct bytes chosen = takes ? part->given.whole : part->old.whole;
    buffer_append(out, chosen.data, chosen.size);
}

/* The column that a rescued value's path lies in, or NULL for a field that has none. */
static const struct part *find_owner(const struct merger *merger, struct bytes path)
{
    const struct part *part = find_part(merger, path);
    for (size_t size = 1; !part && size < path.size; size++)
        if (path.data[size] == '.' || path.data[size] == '[')
            part = find_part(merger, bytes_make(path.data, size));
    return part;
}

/* One member of COLUMN_RESCUED. */
struct member {
    struct bytes head; /* its name and the colon */
    struct bytes value;
};

/* A column's rescues follow its value: they stay while it does, and go when a change replaces it.
 */
static bool keeps_rescue(const struct part *owner, bool is_old)
{
    if (!owner)
        return true;
    if (is_old && owner->rule == RULE_AGGREGATE)
        return owner->op != AGGREGATE_LAST || !owner->is_taken || !owner->given.value.data;
    return owner->is_taken != is_old;
}

/* The fractions of an integer column are aggregated where they are, so that none is lost. */
static void fold_fractions(struct merger *merger, const struct part *owner,
                           const struct member *earlier, struct member *later, struct arena *arena)
{
    struct buffer *text = &merger->folded;
    text->size = 0;
    if (owner && owner->rule == RULE_AGGREGATE &&
        (owner->field->type.id == TYPE_INT || owner->field->type.id == TYPE_LONG) &&
        aggregate_is_fraction(earlier->value) && aggregate_is_fraction(later->value) &&
        aggregate_fold(owner->op, earlier->value, later->value, text))
        later->value = bytes_make(arena_copy(arena, text->data, text->size), text->size);
}

/* Adds the members of the JSON object in `text` to `members`, by their paths. */
static void collect_rescues(struct merger *merger, struct buffer *text, bool is_old,
                            struct map *members, struct arena *arena)
{
    buffer_text(text, " }"); /* what json_read needs to end the text */
    struct json_scan scan = {.end = text->data + text->size};
    struct json_token token;
    const uint8_t *at = text->data;
    if (*at != '{' || !json_read(&scan, at, &merger->scratch, &token))
        return;
    while (json_next(&at)) {
        const uint8_t *start = at;
        const uint8_t *value = json_read_name(&scan, at, &merger->scratch, &token);
        const struct part *owner = find_owner(merger, token.text);
        struct member *member = arena_alloc(arena, 1, sizeof *member);
        const struct member *earlier =
            keeps_rescue(owner, is_old) ? map_put(members, token.text, member) : NULL;
        at = json_read(&scan, value, &merger->scratch, &token);
        *member = (struct member){bytes_make(start, (size_t)(value - start)), token.source};
        if (earlier)
            fold_fractions(merger, owner, earlier, member, arena);
    }
}

static void copy_text(struct bytes value, struct buffer *out)
{
    out->size = 0;
    if (value.data)
        buffer_append(out, value.data, value.size);
}

static void write_rescued(struct merger *merger, const struct part *part, struct buffer *out)
{
    if (!part->old.value.data && !part->given.value.data && merger->overflows.size == 0)
        return;
    struct map members = {0};
    struct arena arena = {0};
    copy_text(part->old.value, &merger->old_text);
    copy_text(part->given.value, &merger->given_text);
    collect_rescues(merger, &merger->old_text, true, &members, &arena);
    collect_rescues(merger, &merger->given_text, false, &members, &arena);
    if (merger->overflows.size) {
        merger->overflows.data[0] = '{';
        buffer_byte(&merger->overflows, '}');
        collect_rescues(merger, &merger->overflows, false, &members, &arena);
    }

    struct buffer *text = &merger->scratch;
    text->size = 0;
    for (size_t i = 0; i < members.count; i++) {
        const struct member *member = members.entries[i].value;
        buffer_byte(text, i ? ',' : '{');
        buffer_append(text, member->head.data, member->head.size);
        buffer_append(text, member->value.data, member->value.size);
    }
    buffer_byte(text, '}');
    if (members.count)
        packed_write_value(part->field, (struct value){.bytes = buffer_bytes(text)}, out);
    map_free(&members, NULL);
    arena_free(&arena);
}

void merger_run(struct merger *merger, struct bytes old, struct bytes given,
                const struct change *change, const struct overtaking *later, struct buffer *out,
                struct mishaps *mishaps)
{
    for (size_t i = 0; i < merger->count; i++)
        merger->parts[i].old = merger->parts[i].given = (struct packed_field){0};
    split(merger, old, true);
    split(merger, given, false);
    merger->overflows.size = 0;

    for (size_t i = 0; i < merger->count; i++) {
        struct part *part = &merger->parts[i];
        if (part->field->id == FIELD_ID_ROW_ID || part == merger->rescued)
            continue;
        part->is_taken = change_gives(change, i) &&
                         (part->rule != RULE_GUARDED || guard_passes(part->guard)) &&
                         !(later && gives_way(part, later));
        struct bytes chosen = part->is_taken ? part->given.whole : part->old.whole;
        if (part->rule == RULE_AGGREGATE && part->is_taken)
            write_aggregate(merger, part, out, mishaps);
        else
            buffer_append(out, chosen.data, chosen.size);
    }
    /* Last wherever it stands, since it depends on all the others. */
    if (merger->rescued)
        write_rescued(merger, merger->rescued, out);
}
