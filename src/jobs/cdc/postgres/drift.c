/* Changes of rows that the log does not have, found by comparing the catalogue with an earlier one.
 *
 * A NOTE, version 1, is words of the form KEY=VALUE, with a space between. The first is v=1.
 *
 *   m        the oid of the table's entry in the publication, or nothing
 *   f        the number of its file, which a rewrite or a truncate changes
 *   pOID     for a partition: the number of its file, a dot, and the transaction that attached it
 *   aNUMBER  the transaction that last altered that column
 *   tNUMBER  the oid of its type, beneath any domains and array; for varchar that of text
 *   gNUMBER  nothing: that column is generated
 *   eOID     a hash of that label, of an enum that a column has */

#include <stdlib.h>

#include "jobs/cdc/postgres/state.h"

enum { OID_TEXT = 25, OID_VARCHAR = 1043 };

bool pg_note_enums(struct pg_source *source, struct arena *arena, struct map *out,
                   struct error *err)
{
    struct pg_link *link = &source->link;
    TRY(pg_run(link, err,
               "SELECT enumtypid, string_agg(concat(' e', oid, '=', hashtext(enumlabel)), ''"
               " ORDER BY oid) FROM pg_enum GROUP BY 1"));
    for (size_t row = 0; row < pg_row_count(link); row++) {
        uint32_t oid = (uint32_t)pg_integer(link, row, 0);
        map_put(out, MAP_KEY(oid), arena_strdup(arena, pg_text(link, row, 1)));
    }
    return true;
}

void pg_note_write(const struct pg_entry *entry, const struct cdc_table *table,
                   const struct map *enums, struct buffer *out)
{
    buffer_printf(out, "v=1 %s", entry->files);
    for (size_t i = 0; i < entry->attribute_count; i++) {
        const struct pg_attribute *attribute = &entry->attributes[i];
        if (attribute->is_dropped)
            continue;
        if (attribute->is_generated)
            buffer_printf(out, " g%u=", attribute->number);
        else
            buffer_printf(out, " a%u=%u", attribute->number, attribute->writer);
    }
    const struct pg_layout *layout = table->own;
    for (size_t i = 0; i < table->column_count; i++) {
        uint32_t type = layout->types[i].base_oid;
        buffer_printf(out, " t%u=%u", table->columns[i].identity,
                      type == OID_VARCHAR ? OID_TEXT : type);
        const char *labels = map_get(enums, MAP_KEY(layout->types[i].enum_oid));
        if (labels)
            buffer_text(out, labels);
    }
}

struct comparison {
    struct pg_source *source;
    const struct cdc_table *table;
    struct arena arena;
    struct map before, now;
    bool rows_are_stale, values_are_stale;
};

static void read_note(const char *note, struct arena *arena, struct map *out)
{
    char *rest = arena_strdup(arena, note);
    for (char *value; (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");
        if (value)
            map_put(out, bytes_of(key), value);
    }
}

static bool differs(const struct map *note, const struct map_entry *word)
{
    const char *value = map_get(note, word->key);
    return !value || strcmp(value, word->value) != 0;
}

/* A partition that was made as one began empty, unless the same transaction filled it. Of any other
 * only an empty one is sure to have brought nothing. Its row type tells when it was made. */
static bool check_new_partition(struct comparison *comparison, const char *oid, struct error *err)
{
    struct pg_link *link = &comparison->source->link;
    TRY(pg_query(link,
                 "SELECT format('SELECT FROM %s WHERE %s LIMIT 1', c.oid::regclass,"
                 "  CASE WHEN i.xmin = t.xmin THEN format('xmin = %L', i.xmin) ELSE 'true' END)"
                 " FROM pg_class c JOIN pg_inherits i ON i.inhrelid = c.oid"
                 " JOIN pg_type t ON t.oid = c.reltype WHERE c.oid = $1",
                 oid, NULL, err));
    if (pg_row_count(link) == 0)
        return true; /* The next note shows it gone. */
    bool is_read = pg_run(link, err, "%s", pg_text(link, 0, 0));
    comparison->values_are_stale |= !is_read || pg_row_count(link) > 0;
    return is_read || err->code != ERROR_UNAVAILABLE;
}

/* Of a column's word. One that is new is in no key yet. */
static bool may_be_key(const struct comparison *comparison, struct bytes word)
{
    const struct cdc_table *table = comparison->table;
    unsigned long number = strtoul((const char *)word.data + 1, NULL, 10);
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].identity == number)
            return table->columns[i].is_in_old_rows && map_get(&comparison->before, word);
    return false;
}

static bool may_have_enum_key(const struct cdc_table *table)
{
    const struct pg_layout *layout = table->own;
    for (size_t i = 0; i < table->column_count; i++)
        if (layout->types[i].enum_oid && table->columns[i].is_in_old_rows)
            return true;
    return false;
}

static bool compare_notes(struct comparison *comparison, struct error *err)
{
    bool is_rewritten = false;
    for (size_t i = 0; i < comparison->before.count; i++) {
        const struct map_entry *word = &comparison->before.entries[i];
        if (!differs(&comparison->now, word))
            continue;
        uint8_t letter = word->key.data[0];
        bool had_value = *(const char *)word->value;
        is_rewritten |= letter == 'f';
        comparison->rows_are_stale |=
            letter == 'v' || letter == 'p' || (letter == 'm' && had_value);
        bool is_relabelled = letter == 'e' && map_get(&comparison->now, word->key);
        comparison->values_are_stale |= letter == 'g' || is_relabelled;
        comparison->rows_are_stale |= is_relabelled && may_have_enum_key(comparison->table);
        /* The same bytes may now read otherwise, as when a cidr becomes an inet. */
        bool is_retyped = letter == 't' && map_get(&comparison->now, word->key);
        comparison->values_are_stale |= is_retyped;
        comparison->rows_are_stale |= is_retyped && may_be_key(comparison, word->key);
    }
    for (size_t i = 0; i < comparison->now.count && !comparison->rows_are_stale; i++) {
        const struct map_entry *word = &comparison->now.entries[i];
        if (!differs(&comparison->before, word))
            continue;
        /* VACUUM FULL and TRUNCATE give a new file too, but touch no column. */
        if (word->key.data[0] == 'a' && is_rewritten) {
            comparison->values_are_stale = true;
            comparison->rows_are_stale = may_be_key(comparison, word->key);
        }
        if (word->key.data[0] == 'p' && !comparison->values_are_stale)
            TRY(check_new_partition(comparison, (const char *)word->key.data + 1, err));
    }
    return true;
}

/* A partition may come, take rows and go between two notes. */
static bool check_logged_partitions(struct comparison *comparison, struct pg_relation *relation,
                                    struct error *err)
{
    struct pg_link *link = &comparison->source->link;
    for (size_t i = relation->partitions.count; i-- > 0;) {
        uint32_t oid;
        memcpy(&oid, relation->partitions.entries[i].key.data, sizeof oid);
        struct bytes key = bytes_of(arena_printf(&comparison->arena, "p%u", oid));
        if (!map_get(&comparison->now, key) && !map_get(&comparison->before, key)) {
            TRY(pg_run(link, err, "SELECT pg_partition_root(%u::oid)::oid", oid));
            if (pg_integer(link, 0, 0) == relation->oid)
                continue;
            comparison->rows_are_stale = true;
        }
        map_remove(&relation->partitions, MAP_KEY(oid));
    }
    return true;
}

bool pg_drift(struct cdc_source *base, const struct cdc_table *table, const char *note,
              enum cdc_event_kind *out, struct error *err)
{
    struct comparison comparison = {pg_source_of(base), .table = table};
    struct pg_relation *relation = pg_relation_of(comparison.source, (uint32_t)table->identity);
    read_note(note ? note : table->note, &comparison.arena, &comparison.before);
    read_note(table->note, &comparison.arena, &comparison.now);
    bool ok =
        compare_notes(&comparison, err) && check_logged_partitions(&comparison, relation, err);
    *out = comparison.rows_are_stale     ? CDC_STALE_ROWS
           : comparison.values_are_stale ? CDC_STALE_VALUES
                                         : CDC_IDLE;
    map_free(&comparison.before, NULL);
    map_free(&comparison.now, NULL);
    arena_free(&comparison.arena);
    return ok;
}
