/* Turns equality deletes, and a key's earlier rows, into position deletes. */
#include <inttypes.h>
#include <stdlib.h>

#include "catalog/keying.h"
#include "formats/packed.h"
#include "jobs/adopt/steps.h"
#include "table/ledger_follow.h"
#include "table/tables.h"

/* As among records: the highest sequence wins, and of equal ones the later. */
static bool keep_later(void *context, const struct index_entry *old,
                       const struct index_entry *entry)
{
    struct settlement *settlement = context;
    const struct field *sequence = settlement->sequence;
    int order = sequence ? packed_compare(sequence, packed_find(entry->row, sequence->id),
                                          packed_find(old->row, sequence->id))
                         : 0;
    settlement->duplicate_count++;
    if (order == 0)
        return ledger_keep_later(settlement->ledger, old->place, entry->place);
    ledger_delete(settlement->ledger, order > 0 ? old->place : entry->place);
    return order > 0;
}

/* A misspelt name would leave the wrong rows, and the table's first row fixes it for good. */
static bool find_sequence(struct settlement *settlement, struct error *err)
{
    struct keying keying;
    bool ok = keying_parse(&settlement->filler.topic.settings, &keying, err);
    if (ok && keying.sequence) {
        settlement->sequence =
            field_find_child(&settlement->reader.schema->root, bytes_of(keying.sequence));
        if (!settlement->sequence) {
            error_format(err, ERROR_INVALID, "the table has no column \"%s\" for tarn.sequence",
                         keying.sequence);
            ok = error_hint(err, "Name one that it has, or declare a new one with --columns.");
        }
    }
    keying_free(&keying);
    return ok;
}

/* This index has only the keys and sequences. The table's own is built as after the loss of one. */
static bool find_duplicates(struct settlement *settlement, struct error *err)
{
    struct index_filler *filler = &settlement->filler;
    struct table_reader *reader = &settlement->reader;
    int32_t ids[KEY_COLUMNS_MAX + 1];
    uint64_t row_count = 0;
    if (reader->source.file_count == 0)
        return true;
    TRY(find_sequence(settlement, err));
    size_t id_count = keying_key_ids(&filler->topic.settings, reader->schema, ids);
    if (settlement->sequence)
        ids[id_count++] = settlement->sequence->id;
    table_reader_seek(reader, 0, reader->source.file_count, ids, id_count);
    filler->compares_rows = settlement->sequence != NULL;
    filler->replaces = keep_later;
    filler->context = settlement;
    settlement->index_folder = mem_printf("%s/adoption", filler->site->scratch_folder);
    return filler_create(filler, settlement->index_folder, err) &&
           filler_add_rows(filler, reader, &settlement->hasher, settlement->numbers, &row_count,
                           err) &&
           filler_finish(filler, err);
}

bool settlement_find(struct settlement *settlement, const struct metadata *metadata,
                     struct error *err)
{
    struct index_filler *filler = &settlement->filler;
    struct table_reader *reader = &settlement->reader;
    bool is_keyed = settings_is_keyed(&filler->topic.settings);
    TRY(is_keyed
            ? filler_open_reader(filler, metadata_copy(metadata), reader, &settlement->hasher, err)
            : table_reader_open(reader, filler->site, metadata_copy(metadata), false, err));
    TRY(filler_make_ledger(filler, reader, &settlement->ledger, &settlement->numbers, err));
    bool has_equality_deletes = !ledger_is_plain(settlement->ledger);
    for (size_t i = 0; has_equality_deletes && i < reader->source.file_count; i++) {
        const struct source_file *file = reader->source.files[i];
        if (file->deleted)
            filler_delete_rows(settlement->ledger, settlement->numbers[i], file, file->deleted);
    }
    return !is_keyed || find_duplicates(settlement, err);
}

bool settlement_commit(struct settlement *settlement, struct metadata *metadata,
                       struct object_list *written, struct error *err)
{
    struct store *store = settlement->filler.site->store;
    struct workbenches benches = WORKBENCHES_EMPTY;
    struct ledger_change change = {.store = store, .bench = workbench_borrow(&benches)};
    change.removals = ledger_equality_deletes(settlement->ledger, &change.removal_count);
    json_t *summary = json_object();
    if (settings_is_keyed(&settlement->filler.topic.settings))
        json_object_set_new(summary, SUMMARY_ROWS,
                            json_sprintf("%" PRId64, ledger_count_rows(settlement->ledger)));
    struct ledger *next = NULL;
    bool ok = ledger_commit(settlement->ledger, &change, metadata, summary,
                            store_io(store)->wall_ms(store_io(store)), written, &next, err);
    ledger_free(next);
    json_decref(summary);
    workbench_return(&benches, change.bench);
    workbenches_free(&benches);
    return ok;
}

void settlement_free(struct settlement *settlement)
{
    struct error ignored; /* Scratch folders are emptied anyway. */
    filler_close(&settlement->filler);
    if (settlement->index_folder)
        (void)io_remove_tree(store_io(settlement->filler.site->store), settlement->index_folder,
                             &ignored);
    free(settlement->index_folder);
    free(settlement->numbers);
    ledger_free(settlement->ledger);
    key_hasher_free(&settlement->hasher);
    table_reader_close(&settlement->reader);
}
