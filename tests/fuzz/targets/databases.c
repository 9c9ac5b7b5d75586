/* What MySQL, MariaDB and PostgreSQL send to a job that follows them. */
#include <stdlib.h>

#include "fuzz.h"
#include "jobs/cdc/mysql/binary_json.h"
#include "jobs/cdc/mysql/groups.h"
#include "jobs/cdc/mysql/rows.h"
#include "jobs/cdc/mysql/statement.h"
#include "jobs/cdc/mysql/text_values.h"
#include "jobs/cdc/postgres/pgoutput.h"

struct binlog {
    struct arena *arena;
    bool is_mariadb;
    struct binlog_map map;
    struct binlog_image image;
    struct buffer plain;
    size_t row_count;
};

static bool wants_all(void *context, const struct binlog_map_head *table)
{
    (void)context, (void)table;
    return true;
}

static bool play_event(struct binlog *binlog, const struct binlog_event *event, struct error *err)
{
    struct binlog_map_head head;
    struct binlog_rows rows;
    if (event->type == BINLOG_TABLE_MAP)
        return binlog_map_head_parse(event->body, &head, err) &&
               binlog_map_parse(head.columns, binlog->is_mariadb, binlog->arena, &binlog->map, err);
    if (binlog_rows_kind(event->type) == CDC_IDLE)
        return true;
    TRY(binlog_rows_parse(event, &binlog->plain, &rows, err));
    TRY(rows.is_whole && binlog->map.count > 0 && rows.column_count == binlog->map.count);
    for (; rows.images.left > 0; binlog->row_count++)
        TRY(binlog_image_read(&binlog->image, &binlog->map, &rows.images, err));
    return true;
}

static bool play_group(struct binlog *binlog, struct groups *groups, struct error *err)
{
    for (struct binlog_event event;;) {
        TRY(spool_read(&groups->spool, &event, err));
        if (event.type == 0)
            break;
        event.body.data = (uint8_t *)arena_copy(binlog->arena, event.body.data, event.body.size);
        TRY(play_event(binlog, &event, err));
    }
    groups_drop(groups);
    return true;
}

/* Each part is an event's type and then its body. */
static bool run_binlog(struct fuzz_input *input)
{
    struct groups groups = {.folder = "/nonexistent", .wants = wants_all};
    struct binlog binlog = {.arena = &input->arena};
    struct error err;
    bool ok = true;
    while (ok && !input->is_used_up) {
        struct bytes part = fuzz_bytes(input);
        struct wire wire = wire_make(part);
        struct binlog_event event;
        binlog_event_parse(part, binlog_checksum_holds(part) ? BINLOG_CHECKSUM_BYTES : 0, &event,
                           &err);
        event = (struct binlog_event){.type = wire_u8(&wire)};
        event.body = binlog_rest(&wire);
        binlog.is_mariadb |= event.type == BINLOG_MARIADB_GTID;
        ok = groups_take(&groups, &event, &err) && groups.state != GROUP_ORPHANED &&
             (groups.state != GROUP_COMMITTED || play_group(&binlog, &groups, &err));
    }
    groups_free(&groups);
    binlog_image_free(&binlog.image);
    buffer_free(&binlog.plain);
    return ok && binlog.row_count > 0;
}

FUZZ_TARGET(binlog, run_binlog, NULL)

static bool run_mysql_json(struct fuzz_input *input)
{
    struct buffer text = {0};
    bool ok = binary_json_text(fuzz_bytes(input), &text);
    buffer_free(&text);
    return ok;
}

FUZZ_TARGET(mysql_json, run_mysql_json, NULL)

/* A logged statement, and then a value as SELECT gives it, for a column of each type. */
static bool run_mysql_text(struct fuzz_input *input)
{
    struct bytes statement = fuzz_bytes(input), text = fuzz_bytes(input);
    size_t effect_count = 0;
    for (int is_ansi = 0; is_ansi < 2; is_ansi++) {
        uint64_t mode = is_ansi ? SQL_MODE_ANSI_QUOTES | SQL_MODE_NO_BACKSLASH_ESCAPES : 0;
        struct effects effects = {0};
        statement_read(words_start(statement, mode), bytes_of("shop"), &effects);
        effect_count += effects.count;
        effects_free(&effects);
    }
    for (enum type_id id = TYPE_BOOLEAN; id < TYPE_STRUCT; id++) {
        struct cdc_column column = {.name = "c", .type = {id, 20, 4, 4}, .source_type = "int"};
        struct text_room room;
        struct cdc_value value;
        text_value_read(&column, text, &room, &value);
    }
    return effect_count > 0;
}

FUZZ_TARGET(mysql_text, run_mysql_text, NULL)

struct replication {
    struct cdc_table *table;
    struct pg_form *forms;
    struct pg_row before, after;
    size_t change_count;
};

/* A column whose name starts with "_" is an array. */
static bool take_table(struct replication *log, const struct pg_message *message,
                       struct arena *arena, struct error *err)
{
    struct pg_logged_table logged;
    TRY(pg_message_read_table(message, arena, &logged, err));
    cdc_table_free(log->table);
    log->table = cdc_table_new(logged.schema, logged.name, logged.column_count);
    log->forms = arena_alloc(arena, logged.column_count, sizeof *log->forms);
    for (size_t i = 0; i < logged.column_count; i++) {
        const struct pg_logged_column *column = &logged.columns[i];
        log->table->columns[i].is_in_old_rows = column->is_in_identity;
        log->forms[i] = pg_form_of(column->type, column->modifier, 2);
        log->forms[i].delimiter = column->name[0] == '_' ? ',' : 0;
    }
    return true;
}

static void read_copy_line(struct bytes line)
{
    uint8_t *at = (uint8_t *)line.data;
    const uint8_t *end = line.data + line.size;
    while (at < end && end[-1] == '\n')
        fuzz_touch(pg_copy_field(&at, end));
}

/* A line of a COPY, and then the messages of a replication connection. */
static bool run_pgoutput(struct fuzz_input *input)
{
    struct replication log = {0};
    struct error err;
    bool ok = true;
    read_copy_line(fuzz_bytes(input));
    while (ok && !input->is_used_up) {
        struct pg_message message;
        struct cdc_event event;
        ok = pg_message_read(fuzz_bytes(input), &message, &err);
        if (ok && message.kind == PG_RELATION) {
            ok = take_table(&log, &message, &input->arena, &err);
        } else if (ok && log.table && message.kind >= PG_INSERT && message.kind <= PG_DELETE) {
            ok = pg_message_read_change(&message, log.table, log.forms, &log.before, &log.after,
                                        &event, &err);
            log.change_count++;
        }
    }
    pg_row_free(&log.before);
    pg_row_free(&log.after);
    cdc_table_free(log.table);
    return ok && log.change_count > 0;
}

FUZZ_TARGET(pgoutput, run_pgoutput, NULL)
