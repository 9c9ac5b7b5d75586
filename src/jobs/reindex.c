/* Makes, from a table's last commit, the key index that its writer would have. */
#include <stdlib.h>

#include "jobs/delta.h"
#include "table/keystore.h"
#include "table/ledger_follow.h"

struct rebuild {
    struct index_filler *filler;
    struct table_reader reader;
    struct key_hasher hasher;
    struct ledger *ledger;
    uint32_t *numbers;
};

static bool add_tombstone(void *context, struct digest key, uint32_t until_s, struct bytes row,
                          struct error *err)
{
    return filler_add_row(context, key, (struct place){PLACE_DELETED, until_s}, row, err);
}

static bool make_index(struct rebuild *rebuild, uint64_t *key_count, struct error *err)
{
    struct index_filler *filler = rebuild->filler;
    struct table_reader *reader = &rebuild->reader;
    struct metadata *metadata = NULL;
    TRY(metadata_load(filler->site->store, filler->order.metadata_location, &metadata, err));
    TRY(filler_open_reader(filler, metadata, reader, &rebuild->hasher, err));
    TRY(filler_make_ledger(filler, reader, &rebuild->ledger, &rebuild->numbers, err));
    if (!ledger_is_plain(rebuild->ledger))
        return error_set(err, ERROR_UNSUPPORTED,
                         "a keyed table cannot start with equality deletes");
    /* A key that has a row again replaces its tombstone. */
    TRY(filler_visit_tombstones(filler, reader, &rebuild->hasher, add_tombstone, filler, err));
    TRY(filler_add_rows(filler, reader, &rebuild->hasher, rebuild->numbers, key_count, err));
    struct keystore keystore = {.index = filler->index};
    return filler_finish(filler, err) &&
           keystore_prepare(&keystore, rebuild->ledger, filler->order.position, metadata, err);
}

static bool rebuild_index(struct index_filler *filler, uint64_t *key_count, struct error *err)
{
    struct rebuild rebuild = {.filler = filler};
    bool ok = make_index(&rebuild, key_count, err);
    ledger_free(rebuild.ledger);
    key_hasher_free(&rebuild.hasher);
    table_reader_close(&rebuild.reader);
    free(rebuild.numbers);
    return ok;
}

bool job_reindex(const struct job_site *site, struct bytes input, struct error *err)
{
    struct index_filler filler = {.site = site};
    uint64_t key_count = 0;
    json_t *json = json_loadb((const char *)input.data, input.size, 0, NULL);
    bool ok = filler_open(&filler, json, err) &&
              (filler.order.base_location ? delta_make : rebuild_index)(&filler, &key_count, err);
    if (ok)
        index_commit(filler.index, 0);
    filler_close(&filler);
    json_decref(json);
    return ok && site->write(bytes_make(&key_count, sizeof key_count), err);
}
