#include "table/keystore.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/keying.h"
#include "index/check.h"
#include "table/ledger_follow.h"

char *keystore_folder(const char *index_folder, uint64_t topic_id)
{
    return mem_printf("%s/%" PRIu64, index_folder, topic_id);
}

char *keystore_delta_folder(const char *index_folder, uint64_t topic_id)
{
    return mem_printf("%s/%" PRIu64 ".delta", index_folder, topic_id);
}

char *keystore_rivals_folder(const char *index_folder, uint64_t topic_id)
{
    return mem_printf("%s/%" PRIu64 ".rivals", index_folder, topic_id);
}

/* An index outlasts the edits that leave the current snapshot as it is. */
static char *format_tag(struct position position, const struct metadata *metadata)
{
    struct snapshot head = {.id = -1};
    metadata_current_snapshot(metadata, &head);
    return mem_printf("%" PRIu64 " %" PRId64, position.opaque, head.id);
}

static struct index_options options_for(const struct keystore_place *place, const char *folder,
                                        const struct settings *settings)
{
    return (struct index_options){.io = store_io(place->store),
                                  .folder = folder,
                                  .budget = place->budget,
                                  .rows_are_hot = keystore_rows_are_hot(settings)};
}

static bool open_stored(struct keystore *keystore, const struct index_options *options,
                        const struct topic *topic, const struct metadata *committed,
                        struct store *store, struct error *err)
{
    char *tag = format_tag(topic->position, committed);
    struct buffer state = {0};
    bool ok = index_open(options, tag, &keystore->index, &state, err) &&
              ledger_load(buffer_bytes(&state), committed, store, &keystore->ledger, err);
    buffer_free(&state);
    free(tag);
    if (ok)
        return true;
    index_close(keystore->index);
    keystore->index = NULL;
    if (err->code == ERROR_CORRUPT)
        err->code = ERROR_NOT_FOUND;
    return false;
}

bool keystore_create(struct keystore *keystore, const struct keystore_place *place,
                     uint64_t topic_id, const struct settings *settings, struct error *err)
{
    char *folder = keystore_folder(place->index_folder, topic_id);
    struct index_options options = options_for(place, folder, settings);
    bool ok = io_make_folders(options.io, place->index_folder, err) &&
              index_create(&options, &keystore->index, err);
    keystore->ledger = ok ? ledger_new() : NULL;
    free(folder);
    return ok;
}

bool keystore_open(struct keystore *keystore, const struct keystore_place *place,
                   const struct topic *topic, const struct metadata *committed, struct error *err)
{
    struct snapshot head;
    if (!metadata_current_snapshot(committed, &head))
        return keystore_create(keystore, place, topic->id, &topic->settings, err);
    char *folder = keystore_folder(place->index_folder, topic->id);
    struct index_options options = options_for(place, folder, &topic->settings);
    bool ok = open_stored(keystore, &options, topic, committed, place->store, err);
    if (ok)
        keystore->row_count = ledger_count_rows(keystore->ledger);
    free(folder);
    return ok;
}

bool keystore_check(struct store *store, const char *index_folder, uint64_t topic_id,
                    struct position position, const struct metadata *committed, struct error *err)
{
    char *folder = keystore_folder(index_folder, topic_id);
    char *tag = format_tag(position, committed);
    struct buffer state = {0};
    struct ledger *ledger = NULL;
    bool ok = index_check(store_io(store), folder, tag, &state, err) &&
              ledger_load(buffer_bytes(&state), committed, store, &ledger, err);
    ledger_free(ledger);
    buffer_free(&state);
    free(tag);
    free(folder);
    return ok;
}

bool keystore_feeds_changelog(const struct settings *settings)
{
    return settings_has_changelog(settings) &&
           (settings->loading != LOADING_FIRST || !*settings->cdc);
}

bool keystore_rows_are_hot(const struct settings *settings)
{
    struct keying keying;
    struct error ignored;
    bool has_sequence = keying_parse(settings, &keying, &ignored) && keying.sequence;
    keying_free(&keying);
    return has_sequence || keystore_feeds_changelog(settings) || settings->merge == MERGE_PARTIAL ||
           settings->format_version >= 3;
}

void keystore_close(struct keystore *keystore, const struct keystore_place *place,
                    uint64_t topic_id)
{
    index_close(keystore->index);
    ledger_free(keystore->ledger);
    if (keystore->is_damaged)
        keystore_delete(place, topic_id);
    *keystore = (struct keystore){0};
}

static void delete_folder(const struct keystore_place *place, char *folder)
{
    struct error err;
    if (!io_remove_tree(store_io(place->store), folder, &err))
        log_error(&err, "cannot delete a key index");
    free(folder);
}

void keystore_delete_delta(const struct keystore_place *place, uint64_t topic_id)
{
    delete_folder(place, keystore_delta_folder(place->index_folder, topic_id));
}

void keystore_delete(const struct keystore_place *place, uint64_t topic_id)
{
    delete_folder(place, keystore_folder(place->index_folder, topic_id));
    keystore_delete_delta(place, topic_id);
    delete_folder(place, keystore_rivals_folder(place->index_folder, topic_id));
}

bool keystore_failed(struct keystore *keystore, struct error *err)
{
    if (err->code == ERROR_CORRUPT || err->code == ERROR_NOT_FOUND) {
        keystore->is_damaged = true;
        error_format_hint(err, "The index is rebuilt from the table; nothing is lost.");
    }
    return error_wrap(err, "key index");
}

void keystore_rollback(struct keystore *keystore, struct object_list *retired)
{
    if (!keystore->index)
        return;
    index_rollback(keystore->index);
    ledger_rollback(keystore->ledger, retired);
}

bool keystore_prepare(struct keystore *keystore, const struct ledger *ledger,
                      struct position position, const struct metadata *metadata, struct error *err)
{
    char *tag = format_tag(position, metadata);
    struct buffer state = {0};
    ledger_serialize(ledger, &state);
    bool ok = index_prepare(keystore->index, tag, buffer_bytes(&state), err);
    buffer_free(&state);
    free(tag);
    return ok || keystore_failed(keystore, err);
}

void keystore_commit(struct keystore *keystore, struct ledger **ledger, int64_t row_count,
                     uint32_t forget_before_s, struct object_list *retired)
{
    index_commit(keystore->index, forget_before_s);
    struct ledger *old = keystore->ledger;
    if (!*ledger)
        return;
    ledger_rollback(old, retired);
    keystore->ledger = *ledger;
    keystore->row_count = row_count;
    *ledger = old;
}
