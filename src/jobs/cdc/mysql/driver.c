#include "jobs/cdc/mysql/driver.h"

#include <stdlib.h>

#include "base/io.h"
#include "jobs/cdc/mysql/catalogue.h"
#include "jobs/cdc/mysql/checks.h"
#include "jobs/cdc/mysql/chunk.h"
#include "jobs/cdc/mysql/files.h"
#include "jobs/cdc/mysql/playback.h"

enum { PROBE_INTERVAL_MS = 500 };

/* The server's clock, and then the end of its log: all that had committed by then is before it. */
struct probe {
    int64_t time_us;
    struct cdc_position end;
    int64_t taken_ms; /* by our steady clock */
    bool is_told;
};

struct mysql_source {
    struct cdc_source base;
    struct mysql_link link; /* for all but the feed */
    struct known_tables tables;
    struct binlog_reader reader;
    struct playback playback;

    bool is_playing;
    struct cdc_position told;
    int64_t told_time_us;
    struct probe probe;
};

static struct mysql_source *source_of(struct cdc_source *base)
{
    return CONTAINER_OF(base, struct mysql_source, base);
}

static bool wants_table(void *tables, const struct binlog_map_head *head)
{
    return known_find_logged(tables, head) != NULL;
}

static void close_source(struct cdc_source *base)
{
    struct mysql_source *source = source_of(base);
    binlog_reader_free(&source->reader);
    playback_free(&source->playback);
    known_free(&source->tables);
    link_close(&source->link);
    free(source);
}

static bool open_source(const struct cdc_options *options, struct cdc_source **out,
                        struct error *err)
{
    struct mysql_source *source = mem_zalloc(1, sizeof *source);
    source->base.driver = &cdc_mysql_driver;
    source->tables.charsets.link = source->reader.link = &source->link;
    source->playback.tables = &source->tables;
    source->reader.groups = (struct groups){
        .folder = options->scratch_folder, .wants = wants_table, .context = &source->tables};
    if (!link_open(&source->link, options, err)) {
        close_source(&source->base);
        return false;
    }
    *out = &source->base;
    return true;
}

static bool check(struct cdc_source *base, struct cdc_findings *findings, struct error *err)
{
    return checks_run(&source_of(base)->link, findings, err);
}

static bool list(struct cdc_source *base, struct cdc_tables *out, struct error *err)
{
    return catalogue_list(&source_of(base)->tables, out, err);
}

static bool copy(struct cdc_source *base, struct cdc_chunk *chunk, struct error *err)
{
    struct mysql_source *source = source_of(base);
    return mysql_chunk_copy(&source->link, &source->reader, chunk, err);
}

/* ---- Time ---- */

static bool fetch_integer(struct mysql_link *link, const char *query, int64_t *out,
                          struct error *err)
{
    struct arena arena = {0};
    const char **row;
    bool ok = link_fetch_row(link, query, 1, &arena, &row, err);
    if (ok)
        *out = strtoll(row[0], NULL, 10);
    arena_free(&arena);
    return ok;
}

static int64_t since_probe_ms(const struct mysql_source *source)
{
    return io_system()->steady_ms(io_system()) - source->probe.taken_ms;
}

static bool take_probe(struct mysql_source *source, struct error *err)
{
    struct probe *probe = &source->probe;
    *probe = (struct probe){.taken_ms = io_system()->steady_ms(io_system())};
    TRY(fetch_integer(&source->link, "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', NOW(6))",
                      &probe->time_us, err));
    return binlog_end(&source->link, &probe->end, err);
}

static int64_t tell_time(struct mysql_source *source, int64_t time_us)
{
    if (time_us > source->told_time_us)
        source->told_time_us = time_us;
    return source->told_time_us;
}

/* MariaDB logs when the committing statement began, which a session may set to any time. */
static int64_t commit_time(struct mysql_source *source)
{
    int64_t time_us = source->reader.groups.opening.time_us;
    if (source->link.is_mariadb && time_us > source->probe.time_us) {
        int64_t now_us = source->probe.time_us + since_probe_ms(source) * 1000;
        time_us = time_us < now_us ? time_us : now_us;
    }
    return tell_time(source, time_us);
}

/* ---- The log ---- */

static bool start(struct cdc_source *base, struct cdc_bookmark *bookmark, struct error *err)
{
    struct mysql_source *source = source_of(base);
    int64_t folds_names;
    TRY(fetch_integer(&source->link, "SELECT @@lower_case_table_names", &folds_names, err));
    source->playback.notices.folds_names = folds_names == 1;
    /* A statement may concern every table, so they must be known before any is read. */
    struct cdc_tables tables = {0};
    TRY(catalogue_list(&source->tables, &tables, err));
    cdc_tables_free(&tables);
    if (!bookmark->log_id[0])
        TRY(checks_warn_of_losses(&source->link, err));
    return binlog_reader_start(&source->reader, bookmark, err) && take_probe(source, err);
}

static void tell_position(struct mysql_source *source, struct cdc_event *out)
{
    out->position = source->told = source->reader.bookmark.position;
    out->log_id = source->reader.bookmark.log_id;
}

static bool next(struct cdc_source *base, struct cdc_event *out, struct error *err)
{
    struct mysql_source *source = source_of(base);
    struct binlog_reader *reader = &source->reader;
    if (source->is_playing) {
        TRY(playback_next(&source->playback, &reader->groups.spool, out, err));
        if (out->kind == CDC_COMMIT) {
            source->is_playing = false;
            out->time_us = source->told_time_us;
            tell_position(source, out);
            groups_drop(&reader->groups);
        }
        return true;
    }
    *out = (struct cdc_event){.kind = CDC_IDLE};
    struct probe *probe = &source->probe;
    if (probe->is_told && since_probe_ms(source) >= PROBE_INTERVAL_MS)
        TRY(take_probe(source, err));
    /* Only once the file has proved to be the one that the bookmark means. */
    if (!probe->is_told && reader->has_seen_file &&
        cdc_position_compare(reader->bookmark.position, probe->end) >= 0) {
        probe->is_told = true;
        out->kind = CDC_HEARTBEAT;
        out->time_us = tell_time(source, probe->time_us);
        tell_position(source, out);
        return true;
    }
    TRY(binlog_reader_step(reader, err));
    if (reader->groups.state == GROUP_COMMITTED) {
        source->is_playing = true;
        out->kind = CDC_BEGIN;
        out->time_us = commit_time(source);
    } else if (reader->has_seen_file &&
               cdc_position_compare(reader->bookmark.position, source->told) > 0) {
        out->kind = CDC_HEARTBEAT;
        tell_position(source, out);
    }
    return true;
}

static int descriptor(struct cdc_source *base)
{
    return feed_descriptor(source_of(base)->reader.feed);
}

/* The server keeps its binlog for a time, whoever has read it, and waits for a slow reader. */
static bool acknowledge(struct cdc_source *base, struct cdc_position position, struct error *err)
{
    (void)base, (void)position, (void)err;
    return true;
}

static bool mark(struct cdc_source *base, struct cdc_position *out, struct error *err)
{
    struct mysql_source *source = source_of(base);
    TRY(binlog_end(&source->link, out, err));
    source->told = (struct cdc_position){0}; /* It may be there already. */
    return true;
}

const struct cdc_driver cdc_mysql_driver = {
    .open = open_source,
    .close = close_source,
    .check = check,
    .list = list,
    .start = start,
    .next = next,
    .descriptor = descriptor,
    .acknowledge = acknowledge,
    .mark = mark,
    .copy = copy,
};
