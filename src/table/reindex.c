/* Has a worker rebuild a table's key index. */
#include "table/reindex.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "catalog/keying.h"
#include "table/table.h"
#include "workers/workers.h"

/* After a rebuild, good or bad, the next must wait. So none loops hot, whatever asks for it. */
enum { PAUSE_MS_MIN = 250, PAUSE_MS_MAX = 60000 };

enum reindex_state {
    REINDEX_WANTED, /* the writer stands still in this state and the next */
    REINDEX_RUNNING,
    REINDEX_FAILED,
    REINDEX_OVER,
};

struct reindex {
    struct work work;
    struct table *table;
    enum reindex_state state;
    int64_t since_ms; /* in this state, on the steady clock */
    int64_t pause_ms;
    uint64_t key_count;
};

/* Takes `folder`. */
static bool submit_order(const struct table *table, char *folder, struct reindex_order order,
                         struct work *work)
{
    const struct topic *topic = table->writer.topic;
    const json_t *defaults = catalog_node_defaults(table->tables->context.catalog);
    json_t *json =
        json_pack("{s:s, s:s, s:s*, s:I, s:[I,I], s:o, s:o}", "folder", folder, "metadata",
                  order.metadata_location, "base", order.base_location, "position",
                  (json_int_t)topic->position.opaque, "uuid", (json_int_t)load_le64(topic->uuid),
                  (json_int_t)load_le64(topic->uuid + 8), "settings",
                  json_deep_copy(order.explicit_settings ? order.explicit_settings
                                                         : topic->explicit_settings),
                  "defaults", defaults ? json_deep_copy(defaults) : json_object());
    char *text = json_dumps(json, JSON_COMPACT);
    bool ok = workers_submit(table->tables->options.workers, WORK_REINDEX,
                             bytes_of(text ? text : ""), work, &work->error);
    json_decref(json);
    free(text);
    free(folder);
    return ok;
}

bool reindex_submit_delta(const struct table *table, const char *metadata_location,
                          const json_t *settings, struct work *work)
{
    const struct topic *topic = table->writer.topic;
    struct reindex_order order = {
        .metadata_location = metadata_location,
        .base_location = settings_is_keyed(&topic->settings) ? topic->metadata_location : "",
        .explicit_settings = settings};
    return submit_order(
        table, keystore_delta_folder(table->tables->options.index_folder, table->id), order, work);
}

bool reindex_order_read(json_t *json, struct reindex_order *out, struct error *err)
{
    json_int_t position = 0;
    json_int_t uuid[2] = {0};
    if (json_unpack(json, "{s:s, s:s, s?s, s:I, s:[I,I], s:o, s:o}", "folder", &out->folder,
                    "metadata", &out->metadata_location, "base", &out->base_location, "position",
                    &position, "uuid", &uuid[0], &uuid[1], "settings", &out->explicit_settings,
                    "defaults", &out->node_defaults) != 0)
        return error_set(err, ERROR_PROTOCOL, "the order to rebuild an index cannot be read");
    out->position.opaque = (uint64_t)position;
    store_le64(out->uuid, (uint64_t)uuid[0]);
    store_le64(out->uuid + 8, (uint64_t)uuid[1]);
    return true;
}

static int64_t now_ms(const struct reindex *reindex)
{
    struct io *io = reindex->table->tables->runtime->io;
    return io->steady_ms(io);
}

static int64_t elapsed_ms(const struct reindex *reindex)
{
    return now_ms(reindex) - reindex->since_ms;
}

static void move_to(struct reindex *reindex, enum reindex_state state)
{
    reindex->state = state;
    reindex->since_ms = now_ms(reindex);
}

static void clear_error(struct table *table)
{
    free(table->view.error);
    table->view.error = NULL;
    table->retry_due_ms = 0;
}

static void on_output(struct work *work, struct bytes piece)
{
    struct reindex *reindex = CONTAINER_OF(work, struct reindex, work);
    if (piece.size == sizeof reindex->key_count)
        memcpy(&reindex->key_count, piece.data, piece.size);
}

static void on_done(struct work *work)
{
    struct reindex *reindex = CONTAINER_OF(work, struct reindex, work);
    struct table *table = reindex->table;
    reindex->pause_ms = MIN(MAX(2 * reindex->pause_ms, PAUSE_MS_MIN), PAUSE_MS_MAX);
    if (work->error.code) {
        error_format_context(&work->error, "cannot rebuild the key index");
        if (work->error.code == ERROR_LIMIT)
            error_format_hint(&work->error, "Raise the node setting worker.memory.");
        move_to(reindex, REINDEX_FAILED);
        table_resume(table, &work->error);
        return;
    }
    log_info("rebuilt the key index of \"%s\": %" PRIu64 " keys in %.1f s", table->view.topic->name,
             reindex->key_count, (double)elapsed_ms(reindex) / 1000);
    table->tables->rebuild_count++;
    move_to(reindex, REINDEX_OVER);
    clear_error(table);
    table_resume(table, NULL);
}

static void submit(struct reindex *reindex)
{
    struct table *table = reindex->table;
    struct work *work = &reindex->work;
    *work = (struct work){.output = on_output, .done = on_done};
    table->busy = true;
    move_to(reindex, REINDEX_RUNNING);
    struct reindex_order order = {.metadata_location = table->writer.topic->metadata_location};
    if (!submit_order(table, keystore_folder(table->tables->options.index_folder, table->id), order,
                      work))
        on_done(work);
}

static void fail_stopping(struct table *table)
{
    struct error err;
    error_format(&err, ERROR_UNAVAILABLE, "the node is stopping before the key index is rebuilt");
    table_resume(table, &err);
}

void reindex_start(struct table *table)
{
    if (!table->reindex) {
        table->reindex = mem_alloc(sizeof *table->reindex);
        *table->reindex = (struct reindex){.table = table, .state = REINDEX_OVER};
    }
    struct reindex *reindex = table->reindex;
    if (table->tables->stopping) {
        fail_stopping(table);
    } else if (elapsed_ms(reindex) >= reindex->pause_ms) {
        log_warn("rebuilding the key index of \"%s\": %s", table->view.topic->name,
                 table->writer.error.message);
        if (elapsed_ms(reindex) > 2 * (int64_t)PAUSE_MS_MAX)
            reindex->pause_ms = 0;
        move_to(reindex, REINDEX_WANTED);
    } else {
        if (reindex->state == REINDEX_OVER) {
            reindex->state = REINDEX_FAILED;
            reindex->work.error = table->writer.error;
            error_format_context(&reindex->work.error, "the key index fails although just rebuilt");
        }
        table_resume(table, &reindex->work.error);
    }
}

/* Work starts only here, so never while the node is still opening, or is closing. */
void reindex_tick(struct table *table)
{
    struct reindex *reindex = table->reindex;
    if (!reindex)
        return;
    if (reindex->state == REINDEX_WANTED)
        submit(reindex);
    if (reindex->state != REINDEX_FAILED || table->busy || table->halt || table->tables->stopping)
        return;
    if (table->writer.keystore.index) {
        reindex->state = REINDEX_OVER;
        clear_error(table);
    } else if (elapsed_ms(reindex) >= reindex->pause_ms) {
        submit(reindex);
    }
}

bool reindex_is_running(const struct table *table)
{
    return table->reindex && table->reindex->state <= REINDEX_RUNNING;
}

void reindex_cancel(struct table *table)
{
    work_cancel(&table->reindex->work);
    move_to(table->reindex, REINDEX_OVER);
    table->reindex->pause_ms = 0;
    if (table->tables->stopping)
        fail_stopping(table);
    else
        table_resume(table, NULL);
}
