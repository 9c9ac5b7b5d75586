/* Decides what one change does to its key. */
#include "formats/packed.h"
#include "table/resolver_private.h"

/* A record can make this many bits' worth of changelog records. */
enum { CHANGELOG_ORDINAL_BITS = 36 };

static const struct bytes no_row;

/* One change, and the version that it meets. */
struct contest {
    struct resolver *resolver;
    const struct change *change;
    const struct waiting *waiting;
    struct version version;
    bool has_row;
    struct bytes old; /* packed, if it was read: the row, or the remains of a deleted one */
    const struct overtaking *later; /* NULL unless a higher offset has been applied to the key */
};

void apply_emit(struct resolver *resolver, const struct waiting *waiting, uint64_t ordinal,
                struct bytes before, struct bytes after, struct outbox *changelog)
{
    struct stream_mark mark = waiting->mark;
    mark.ordinal = mark.ordinal << CHANGELOG_ORDINAL_BITS | ordinal;
    struct batch_builder *batch = resolver->has_changelog ? outbox_open(changelog, mark) : NULL;
    if (batch)
        changelog_add(&resolver->changelog, batch, before, after, &waiting->origin);
}

static void drop_old_row(const struct contest *contest)
{
    struct resolver *resolver = contest->resolver;
    const struct version *version = &contest->version;
    resolver->result.change_count++;
    resolver->result.row_count -= contest->has_row;
    if (version->state == VERSION_BUFFERED) {
        build_delete_buffered(resolver->build, version->slot->row - 1);
    } else if (version->state == VERSION_PLACED) {
        struct place place = version->hit->place;
        if (place.file < resolver->first_file)
            ledger_delete(resolver->keystore->ledger, place);
        else
            build_delete_placed(
                resolver->build,
                (struct build_place){place.file - resolver->first_file, place.position});
    }
}

static void keep_row(const struct contest *contest, uint32_t row)
{
    drop_old_row(contest);
    contest->resolver->result.row_count++;
    overlay_put(&contest->resolver->overlay, contest->version.slot, contest->waiting->key, row);
}

/* The change's sequence field, packed; empty if it is null. */
static struct bytes given_sequence(const struct contest *contest)
{
    struct resolver *resolver = contest->resolver;
    resolver->merged.size = 0;
    if (resolver->sequence)
        packed_write_field(&resolver->rows->root.children[resolver->sequence_index],
                           contest->change->row, &resolver->merged);
    return buffer_bytes(&resolver->merged);
}

/* Null is below every value, and a tie goes to the later record. */
static bool is_late(const struct contest *contest, struct bytes given)
{
    const struct field *sequence = contest->resolver->sequence;
    return sequence && packed_compare(sequence, packed_find(given, sequence->id),
                                      packed_find(contest->old, sequence->id)) < 0;
}

/* The records that came later, if they have the last word: only a higher sequence takes it. */
static const struct overtaking *find_later(const struct contest *contest, struct bytes given)
{
    const struct field *sequence = contest->resolver->sequence;
    bool outranks = contest->later && sequence && !contest->later->is_erased &&
                    packed_compare(sequence, packed_find(given, sequence->id),
                                   packed_find(contest->old, sequence->id)) > 0;
    return outranks ? NULL : contest->later;
}

/* What remains of a deleted row is its key and its sequence: the change's, or else its own. One
 * that departs also leaves its other columns. */
static void write_remains(const struct contest *contest, struct bytes sequence, struct buffer *out)
{
    const struct resolver *resolver = contest->resolver;
    bool is_whole = contest->change->op == CHANGE_DEPART && contest->old.size;
    struct wire fields = wire_make(contest->old);
    for (struct packed_field field;
         (is_whole || (resolver->sequence && !sequence.size)) && packed_next(&fields, &field);) {
        if (resolver->sequence && field.id == resolver->sequence->id)
            sequence = sequence.size ? sequence : field.whole;
        else if (is_whole)
            buffer_append(out, field.whole.data, field.whole.size);
    }
    for (size_t i = 0; !is_whole && resolver->sequence && i < resolver->hasher.count; i++)
        packed_write_field(resolver->hasher.columns[i], contest->change->row, out);
    buffer_append(out, sequence.data, sequence.size);
}

static uint32_t forget_at(const struct contest *contest)
{
    int64_t keep_s = contest->resolver->topic->settings.delete_retention_ms / 1000 + 1;
    int64_t until_s = contest->waiting->origin.stored_ms / 1000 + keep_s;
    return until_s < UINT32_MAX ? (uint32_t)until_s : UINT32_MAX;
}

static void apply_delete(const struct contest *contest, struct outbox *changelog)
{
    struct resolver *resolver = contest->resolver;
    build_delete_buffered(resolver->build, contest->change->row);
    struct bytes sequence = given_sequence(contest);
    if ((sequence.size ? is_late(contest, sequence) : !contest->has_row) ||
        find_later(contest, sequence))
        return;
    resolver->given.size = 0;
    write_remains(contest, sequence, &resolver->given);
    struct bytes remains = buffer_bytes(&resolver->given);
    if (remains.size)
        tombstones_add(&resolver->result.tombstones, forget_at(contest), remains);
    if (contest->has_row)
        apply_emit(resolver, contest->waiting, contest->change->ordinal, contest->old, no_row,
                   changelog);
    drop_old_row(contest);
    overlay_delete(&resolver->overlay, contest->version.slot, contest->waiting->key);
    overlay_keep(&resolver->overlay, contest->version.slot, remains, forget_at(contest));
}

/* A row that the key still has may be a newcomer's, so only a departed one's columns are taken. */
static void apply_recall(const struct contest *contest)
{
    struct resolver *resolver = contest->resolver;
    build_delete_buffered(resolver->build, contest->change->row);
    if (!contest->has_row)
        buffer_append(&resolver->inherited, contest->old.data, contest->old.size);
}

/* Takes the lineage field, which comes last, off the old row, and gives the id that its successor
 * carries on: null for a row that no commit has numbered yet. */
static struct value take_row_id(struct contest *contest)
{
    const struct resolver *resolver = contest->resolver;
    struct value id = {.is_null = true};
    if (!resolver->row_id || !contest->has_row)
        return id;
    struct wire fields = wire_make(contest->old);
    for (struct packed_field field; packed_next(&fields, &field);) {
        if (field.id == FIELD_ID_ROW_ID) {
            contest->old.size -= field.whole.size;
            return packed_value(resolver->row_id->type, field.value);
        }
    }
    const struct index_hit *hit = contest->version.hit;
    if (hit && hit->place.file < resolver->first_file)
        id = (struct value){.integer = ledger_row_id(resolver->keystore->ledger, hit->place)};
    return id;
}

/* Keeps `merged` in place of the change's own row, whose COLUMN_KAFKA it takes. */
static void keep_merged_row(const struct contest *contest, struct value row_id)
{
    struct resolver *resolver = contest->resolver;
    if (!row_id.is_null)
        packed_write_value(resolver->row_id, row_id, &resolver->merged);
    keep_row(contest, resolver->rows->count);
    overlay_keep(&resolver->overlay, contest->version.slot, buffer_bytes(&resolver->merged), 0);
    packed_write_field(resolver->kafka, contest->change->row, &resolver->merged);
    packed_read(buffer_bytes(&resolver->merged), resolver->rows);
    resolver->rows->count++;
    build_delete_buffered(resolver->build, contest->change->row);
}

static bool loses(const struct contest *contest, struct bytes given)
{
    const struct resolver *resolver = contest->resolver;
    if (contest->has_row && resolver->topic->settings.merge == MERGE_FIRST)
        return true;
    /* A part of a row that says nothing of its order takes the row's. */
    if (contest->has_row && resolver->sequence &&
        !change_gives(contest->change, resolver->sequence_index))
        return false;
    return is_late(contest, given);
}

static void apply_upsert(struct contest *contest, struct outbox *changelog, struct mishaps *mishaps)
{
    struct resolver *resolver = contest->resolver;
    const struct change *change = contest->change;
    resolver->given.size = resolver->merged.size = 0;
    packed_write(resolver->rows, change->row, &resolver->given);
    struct bytes given = buffer_bytes(&resolver->given);
    struct bytes inherited = buffer_bytes(&resolver->inherited);
    resolver->inherited.size = 0;
    const struct overtaking *later = find_later(contest, given);
    if (loses(contest, given) || (later && (later->is_replaced || later->is_erased))) {
        build_delete_buffered(resolver->build, change->row);
        return;
    }
    struct value row_id = take_row_id(contest);
    struct bytes before = contest->has_row ? contest->old : no_row;
    struct bytes after = given;
    if (change->given || later)
        merger_run(resolver->merger, contest->has_row ? before : inherited, given, change, later,
                   &resolver->merged, mishaps);
    else if (!row_id.is_null)
        buffer_append(&resolver->merged, given.data, given.size);
    if (resolver->merged.size)
        after = buffer_bytes(&resolver->merged);

    /* A table keyed by record must show each record's offset, even when its value is the same. */
    if (resolver->is_keyed_by_columns && packed_same(resolver->rows->schema, before, after)) {
        build_delete_buffered(resolver->build, change->row);
        return;
    }
    apply_emit(resolver, contest->waiting, change->ordinal, before, after, changelog);
    if (row_id.is_null && bytes_equal(after, given)) {
        keep_row(contest, change->row);
        overlay_keep(&resolver->overlay, contest->version.slot, given, 0);
    } else {
        keep_merged_row(contest, row_id);
    }
}

bool apply_change(struct resolver *resolver, const struct change *change,
                  const struct waiting *waiting, struct outbox *changelog, struct mishaps *mishaps,
                  struct error *err)
{
    struct contest contest = {
        .resolver = resolver,
        .change = change,
        .waiting = waiting,
        .version = resolver_version(resolver, waiting->key, &resolver->hits[waiting->hit]),
    };
    struct version *version = &contest.version;
    contest.has_row = version->state == VERSION_BUFFERED || version->state == VERSION_PLACED;
    struct overtaking later;
    if (UNLIKELY(resolver->rivals)) {
        TRY(rivals_find(resolver->rivals, waiting->key, waiting->origin.partition,
                        waiting->origin.offset, &later, err));
        contest.later = later.is_overtaken ? &later : NULL;
    }
    bool needs_rows = resolver->needs_rows || contest.later || change->given ||
                      change->op == CHANGE_DEPART || change->op == CHANGE_RECALL;
    if (!needs_rows && change->op == CHANGE_UPSERT) {
        keep_row(&contest, change->row);
        return true;
    }
    /* By the journal's time, not the clock's, so that a replay decides the same. */
    bool is_remembered =
        version->state == VERSION_DELETED && waiting->origin.stored_ms / 1000 < version->until_s;
    if (needs_rows && (contest.has_row || is_remembered)) {
        resolver->old.size = 0;
        TRY(resolver_read(resolver, version, &resolver->old, err));
        contest.old = buffer_bytes(&resolver->old);
    }
    if (change->op == CHANGE_UPSERT)
        apply_upsert(&contest, changelog, mishaps);
    else if (change->op == CHANGE_RECALL)
        apply_recall(&contest);
    else
        apply_delete(&contest, changelog);
    return true;
}
