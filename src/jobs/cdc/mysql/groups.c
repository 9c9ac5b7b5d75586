#include "jobs/cdc/mysql/groups.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "jobs/cdc/mysql/rows.h"
#include "jobs/cdc/mysql/words.h"

void groups_drop(struct groups *groups)
{
    groups->state = GROUP_NONE;
    groups->opening = (struct binlog_opening){0};
    groups->wanted_ids.size = 0;
    groups->has_forgotten_savepoints = false;
    if (groups->savepoints.count > 0)
        map_free(&groups->savepoints, free);
    spool_clear(&groups->spool);
}

static void free_prepared(void *spool)
{
    spool_free(spool);
    free(spool);
}

void groups_free(struct groups *groups)
{
    map_free(&groups->savepoints, free);
    map_free(&groups->prepared, free_prepared);
    spool_free(&groups->spool);
    binlog_payload_free(&groups->payload);
    buffer_free(&groups->xid);
    buffer_free(&groups->wanted_ids);
    buffer_free(&groups->plain);
    *groups = (struct groups){
        .folder = groups->folder, .wants = groups->wants, .context = groups->context};
}

/* ---- Rows ---- */

static bool take_map(struct groups *groups, const struct binlog_event *event, struct error *err)
{
    struct binlog_map_head head;
    TRY(binlog_map_head_parse(event->body, &head, err));
    if (!groups->wants(groups->context, &head))
        return true;
    store_le64(buffer_extend(&groups->wanted_ids, sizeof head.table_id), head.table_id);
    return spool_add(&groups->spool, groups->folder, event, err);
}

static bool take_rows(struct groups *groups, const struct binlog_event *event, struct error *err)
{
    struct binlog_rows rows;
    TRY(binlog_rows_peek(event, &rows, err));
    bool is_wanted = false;
    for (size_t at = 0; at < groups->wanted_ids.size; at += sizeof rows.table_id)
        is_wanted |= load_le64(groups->wanted_ids.data + at) == rows.table_id;
    if (rows.ends_statement)
        groups->wanted_ids.size = 0;
    return !is_wanted || spool_add(&groups->spool, groups->folder, event, err);
}

/* ---- Savepoints ---- */

/* The server compares their names whatever the case and the accents. Free the result. */
static char *take_savepoint_name(struct words *words)
{
    struct arena arena = {0};
    const char *name = words_take_name(words, &arena);
    utf8proc_uint8_t *folded = NULL;
    if (!name || utf8proc_map((const utf8proc_uint8_t *)name, 0, &folded,
                              UTF8PROC_NULLTERM | UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD |
                                  UTF8PROC_STRIPMARK) < 0)
        folded = (utf8proc_uint8_t *)mem_strdup(name ? name : "");
    arena_free(&arena);
    return (char *)folded;
}

static void set_savepoint(struct groups *groups, struct words *words)
{
    if (groups->savepoints.count == GROUP_SAVEPOINTS_MAX) {
        map_free(&groups->savepoints, free);
        groups->has_forgotten_savepoints = true;
    }
    char *name = take_savepoint_name(words);
    uint64_t size = spool_size(&groups->spool);
    free(map_put(&groups->savepoints, bytes_of(name), mem_copy(&size, sizeof size)));
    free(name);
}

/* A savepoint that was set before the transaction's first change may not be logged. */
static bool go_back_to_savepoint(struct groups *groups, struct words *words, struct error *err)
{
    char *name = take_savepoint_name(words);
    const uint64_t *size = map_get(&groups->savepoints, bytes_of(name));
    free(name);
    if (!size && groups->has_forgotten_savepoints)
        return error_set(err, ERROR_NOT_FOUND,
                         "a transaction goes back over more than %d savepoints",
                         GROUP_SAVEPOINTS_MAX);
    spool_cut(&groups->spool, size ? *size : 0);
    return true;
}

/* ---- XA ---- */

static struct spool *remove_prepared(struct groups *groups)
{
    struct spool *spool = map_remove(&groups->prepared, buffer_bytes(&groups->xid));
    groups->prepared_bytes -= spool ? spool->memory.capacity : 0;
    return spool;
}

static bool take_prepare(struct groups *groups, const struct binlog_event *event, struct error *err)
{
    bool is_one_phase;
    TRY(binlog_prepare_parse(event, &is_one_phase, &groups->xid, err));
    if (is_one_phase) {
        groups->state = GROUP_COMMITTED;
        return true;
    }
    if (groups->prepared.count == GROUPS_PREPARED_MAX)
        return error_set(err, ERROR_LIMIT, "more than %d XA transactions are prepared at once",
                         GROUPS_PREPARED_MAX);
    struct spool *spool = remove_prepared(groups);
    if (spool)
        free_prepared(spool);
    spool = mem_zalloc(1, sizeof *spool);
    if (groups->spool.file ||
        groups->prepared_bytes + groups->spool.memory.size > GROUPS_PREPARED_MEMORY_BYTES) {
        if (!spool_spill(&groups->spool, groups->folder, err)) {
            free(spool);
            return false;
        }
        *spool = groups->spool;
        groups->spool = (struct spool){0};
    } else { /* A copy, since the spool's own memory has the size of the largest transaction. */
        buffer_append(&spool->memory, groups->spool.memory.data, groups->spool.memory.size);
    }
    groups->prepared_bytes += spool->memory.capacity;
    map_put(&groups->prepared, buffer_bytes(&groups->xid), spool);
    groups_drop(groups);
    return true;
}

/* `words` are at the xid, which the server has spelled. */
static void end_prepared(struct groups *groups, struct words *words, bool commits)
{
    groups->xid.size = 0;
    for (; words->kind != WORD_END; words_next(words))
        for (size_t i = 0; i < words->text.size; i++)
            buffer_byte(&groups->xid, words->kind == WORD_STRING
                                          ? (uint8_t)tolower(words->text.data[i])
                                          : words->text.data[i]);
    struct spool *spool = remove_prepared(groups);
    groups->state = commits && !spool ? GROUP_ORPHANED : GROUP_COMMITTED;
    if (spool && commits) {
        struct spool empty = groups->spool;
        groups->spool = *spool;
        *spool = empty;
    }
    if (spool)
        free_prepared(spool);
}

/* ---- Events ---- */

static bool take_query(struct groups *groups, const struct binlog_event *event, struct error *err)
{
    struct binlog_query query;
    TRY(binlog_query_parse(event, &groups->plain, &query, err));
    struct words words = words_start(query.text, query.sql_mode);
    if (words_take(&words, "BEGIN") || words_take(&words, "XA START|END")) {
        groups->opening.is_transaction = true;
    } else if (words_take(&words, "COMMIT")) {
        groups->state = GROUP_COMMITTED;
    } else if (words_take(&words, "SAVEPOINT")) {
        set_savepoint(groups, &words);
    } else if (words_take(&words, "ROLLBACK TO")) {
        return go_back_to_savepoint(groups, &words, err);
    } else if (words_take(&words, "ROLLBACK")) {
        groups_drop(groups); /* Rows of a table that cannot roll back have a group of their own. */
    } else if (words_take(&words, "XA COMMIT")) {
        end_prepared(groups, &words, true);
    } else if (words_take(&words, "XA ROLLBACK")) {
        end_prepared(groups, &words, false);
    } else {
        if (!groups->opening.is_transaction)
            groups->state = GROUP_COMMITTED;
        return groups->opening.is_void || spool_add(&groups->spool, groups->folder, event, err);
    }
    return true;
}

static bool take_inner(void *groups, const struct binlog_event *event, struct error *err)
{
    return groups_take(groups, event, err);
}

static bool take_member(struct groups *groups, const struct binlog_event *event, struct error *err)
{
    if (binlog_rows_kind(event->type) != CDC_IDLE)
        return take_rows(groups, event, err);
    switch (event->type) {
    case BINLOG_TABLE_MAP:
        return take_map(groups, event, err);
    case BINLOG_QUERY:
    case BINLOG_LOAD_QUERY:
    case BINLOG_COMPRESSED_QUERY:
        return take_query(groups, event, err);
    case BINLOG_XID:
        groups->state = GROUP_COMMITTED;
        return true;
    case BINLOG_XA_PREPARE:
        return take_prepare(groups, event, err);
    case BINLOG_PAYLOAD:
        return binlog_payload_visit(&groups->payload, event->body, take_inner, groups, err);
    default:
        error_set(err, ERROR_UNSUPPORTED, "the binlog has an event of the unknown type %u",
                  event->type);
        return error_hint(err, "This server is newer than this tarn.");
    }
}

bool groups_take(struct groups *groups, const struct binlog_event *event, struct error *err)
{
    if (binlog_event_opens_group(event->type)) {
        groups_drop(groups);
        groups->state = GROUP_OPEN;
        return binlog_opening_parse(event, &groups->opening, err);
    }
    if (event->type == BINLOG_INCIDENT)
        return error_set(err, ERROR_NOT_FOUND,
                         "the server says that its binlog lacks some changes");
    if (binlog_event_is_inert(event))
        return true;
    if (groups->state != GROUP_OPEN)
        return error_set(err, ERROR_NOT_FOUND,
                         "the binlog has an event of type %u outside any "
                         "transaction, so it is not the one that was being read",
                         event->type);
    return take_member(groups, event, err);
}
