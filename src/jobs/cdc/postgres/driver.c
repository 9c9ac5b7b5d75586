#include "jobs/cdc/postgres/driver.h"

#include <stdlib.h>

#include "jobs/cdc/postgres/state.h"

static void close_source(struct cdc_source *base)
{
    struct pg_source *source = pg_source_of(base);
    pg_stream_close(&source->stream);
    pg_disconnect(&source->link);
    map_free(&source->relations, pg_relation_free);
    map_free(&source->types, NULL);
    buffer_free(&source->unseen);
    pg_row_free(&source->copied);
    arena_free(&source->arena);
    free(source);
}

static bool open_source(const struct cdc_options *options, struct cdc_source **out,
                        struct error *err)
{
    if (!options->database) {
        error_set(err, ERROR_INVALID, "the URL names no database");
        return error_hint(err, "Write it as postgres://USER@HOST/DATABASE.");
    }
    struct pg_source *source = mem_zalloc(1, sizeof *source);
    source->base.driver = &cdc_postgres_driver;
    source->options = options;
    if (!pg_connect(&source->link, options, PG_LINK_QUERIES, err) ||
        !pg_run(&source->link, err, "SELECT scale(1::money::numeric)")) {
        close_source(&source->base);
        return false;
    }
    source->money_scale = (uint8_t)pg_integer(&source->link, 0, 0);
    *out = &source->base;
    return true;
}

static int descriptor(struct cdc_source *base)
{
    return pq.socket(pg_source_of(base)->stream.link.connection);
}

const struct cdc_driver cdc_postgres_driver = {
    .open = open_source,
    .close = close_source,
    .check = pg_check,
    .list = pg_list,
    .start = pg_start,
    .next = pg_next,
    .descriptor = descriptor,
    .acknowledge = pg_acknowledge,
    .mark = pg_mark,
    .admit = pg_admit,
    .copy = pg_copy,
    .drift = pg_drift,
    .forget = pg_forget,
};
