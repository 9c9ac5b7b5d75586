#include "jobs/cdc/mysql/playback.h"

#include <stdlib.h>

#include "base/log.h"
#include "jobs/cdc/mysql/checks.h"

struct mapped_table {
    uint64_t id;
    struct known_table *table;
};

static bool take_map(struct playback *playback, const struct binlog_event *event, struct error *err)
{
    struct binlog_map_head head;
    TRY(binlog_map_head_parse(event->body, &head, err));
    struct known_table *table = known_find_logged(playback->tables, &head);
    if (!known_define(playback->tables, table, head.columns, err))
        return error_wrap(err, "table \"%s.%s\"", table->schema, table->name);
    for (size_t i = 0; i < playback->mapped_count; i++) {
        if (playback->mapped[i].id == head.table_id) {
            playback->mapped[i].table = table;
            return true;
        }
    }
    *ARRAY_PUSH(playback->mapped, playback->mapped_count) =
        (struct mapped_table){head.table_id, table};
    return true;
}

static bool give_up_rows(struct playback *playback, struct cdc_event *out, struct error *err)
{
    struct known_table *table = playback->table;
    playback->rows.images.left = 0;
    if (table->stale_in == playback->transactions + 1)
        return true;
    table->stale_in = playback->transactions + 1;
    TRY(checks_require_settings(playback->tables->charsets.link, err));
    log_warn("table \"%s.%s\" must be loaded again: %s", table->schema, table->name,
             table->flaw ? table->flaw : "a session has logged only a part of its rows");
    *out = (struct cdc_event){.kind = CDC_STALE_ROWS, .schema = table->schema, .name = table->name};
    return true;
}

static bool take_rows(struct playback *playback, const struct binlog_event *event,
                      struct cdc_event *out, struct error *err)
{
    struct binlog_rows *rows = &playback->rows;
    TRY(binlog_rows_parse(event, &playback->plain, rows, err));
    playback->kind = binlog_rows_kind(event->type);
    playback->table = NULL;
    for (size_t i = 0; i < playback->mapped_count; i++)
        if (playback->mapped[i].id == rows->table_id)
            playback->table = playback->mapped[i].table;
    if (!playback->table)
        return binlog_malformed("a row event", err);
    if (!playback->table->definition || !rows->is_whole)
        return give_up_rows(playback, out, err);
    return rows->column_count == playback->table->map.count || binlog_malformed("a row event", err);
}

static bool take_statement(struct playback *playback, const struct binlog_event *event,
                           struct error *err)
{
    struct mysql_charsets *charsets = &playback->tables->charsets;
    struct binlog_query query;
    struct mysql_charset *charset;
    TRY(binlog_query_parse(event, &playback->plain, &query, err));
    TRY(mysql_charsets_find(charsets, query.collation, &charset, err));
    if (charset)
        TRY(mysql_charset_convert(charset, query.text, &playback->converted, &query.text, err));
    notices_read(&playback->notices, playback->tables, &query);
    playback->notices_told = 0;
    if (!playback->notices.has_unlogged_rows)
        return true;
    TRY(checks_require_settings(charsets->link, err));
    log_warn("table \"%s.%s\" must be loaded again: a session has logged a statement in place of "
             "its rows",
             playback->notices.events[0].schema, playback->notices.events[0].name);
    return true;
}

static bool give_row(struct playback *playback, struct cdc_event *out, struct error *err)
{
    const struct known_table *table = playback->table;
    struct wire *images = &playback->rows.images;
    bool has_before = playback->kind != CDC_INSERT;
    bool has_after = playback->kind != CDC_DELETE;
    if ((has_before && !binlog_image_read(&playback->before, &table->map, images, err)) ||
        (has_after && !binlog_image_read(&playback->after, &table->map, images, err)))
        return error_wrap(err, "table \"%s.%s\"", table->schema, table->name);
    out->kind = playback->kind;
    out->table = table->definition;
    out->before = has_before ? playback->before.values : NULL;
    out->after = has_after ? playback->after.values : NULL;
    return true;
}

bool playback_next(struct playback *playback, struct spool *spool, struct cdc_event *out,
                   struct error *err)
{
    *out = (struct cdc_event){.kind = CDC_IDLE};
    while (out->kind == CDC_IDLE) {
        if (playback->rows.images.left > 0)
            return give_row(playback, out, err);
        if (playback->notices_told < playback->notices.count) {
            *out = playback->notices.events[playback->notices_told++];
            return true;
        }
        struct binlog_event event;
        TRY(spool_read(spool, &event, err));
        if (event.type == 0) {
            out->kind = CDC_COMMIT;
            playback->mapped_count = 0;
            playback->transactions++;
        } else if (event.type == BINLOG_TABLE_MAP) {
            TRY(take_map(playback, &event, err));
        } else if (binlog_rows_kind(event.type) != CDC_IDLE) {
            TRY(take_rows(playback, &event, out, err));
        } else {
            TRY(take_statement(playback, &event, err));
        }
    }
    return true;
}

void playback_free(struct playback *playback)
{
    notices_free(&playback->notices);
    binlog_image_free(&playback->before);
    binlog_image_free(&playback->after);
    buffer_free(&playback->plain);
    buffer_free(&playback->converted);
    free(playback->mapped);
}
