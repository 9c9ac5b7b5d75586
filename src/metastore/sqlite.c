/* The metastore in one SQLite file. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "metastore/database.h"
#include "metastore/image.h"
#include "metastore/scrub.h"

/* METASTORE, version 3. The file's application_id is "tarn" in ASCII, and its user_version is the
 * version. `position` holds the 64 bits of a journal position as a signed number. */
enum { APPLICATION_ID = 0x7461726e };

static const char cluster_schema[] = "CREATE TABLE cluster ("
                                     " id TEXT NOT NULL,"
                                     " owner_node INTEGER NOT NULL,"
                                     " owner_epoch INTEGER NOT NULL,"
                                     " last_id INTEGER NOT NULL,"
                                     " writes INTEGER NOT NULL) STRICT";

static const char catalog_schema[] =
    "CREATE TABLE topics ("
    " id INTEGER PRIMARY KEY,"
    " uuid BLOB NOT NULL CHECK (length(uuid) = 16),"
    " name TEXT NOT NULL UNIQUE,"
    " namespace TEXT NOT NULL,"
    " table_name TEXT NOT NULL,"
    " partition_count INTEGER NOT NULL,"
    " source_id INTEGER NOT NULL,"
    " own_folder TEXT NOT NULL,"
    " location TEXT NOT NULL,"
    " settings TEXT NOT NULL,"
    " metadata_location TEXT NOT NULL,"
    " position INTEGER NOT NULL,"
    " writer_state TEXT NOT NULL) STRICT;"
    "CREATE TABLE namespaces (name TEXT PRIMARY KEY, properties TEXT NOT NULL) STRICT;"
    "CREATE TABLE views ("
    " id INTEGER PRIMARY KEY,"
    " namespace TEXT NOT NULL,"
    " name TEXT NOT NULL,"
    " own_folder TEXT NOT NULL,"
    " metadata_location TEXT NOT NULL) STRICT;"
    "CREATE TABLE jobs ("
    " name TEXT PRIMARY KEY,"
    " kind TEXT NOT NULL,"
    " definition TEXT NOT NULL,"
    " progress TEXT NOT NULL,"
    " paused INTEGER NOT NULL) STRICT;"
    "CREATE TABLE unowned ("
    " location TEXT PRIMARY KEY,"
    " kept INTEGER NOT NULL) STRICT, WITHOUT ROWID;";

static const char facts_schema[] = "CREATE TABLE facts ("
                                   " kind TEXT NOT NULL,"
                                   " name TEXT NOT NULL,"
                                   " value TEXT NOT NULL,"
                                   " PRIMARY KEY (kind, name)) STRICT";

/* In version 1 a table's identifier followed from its topic's name, and its folder was its own. */
static const char set_aside_version_1[] = "ALTER TABLE cluster RENAME last_topic_id TO last_id;"
                                          "ALTER TABLE topics RENAME TO topics_1";
static const char copy_version_1[] =
    "INSERT INTO topics SELECT id, uuid, name,"
    " iif(instr(name, '.'), substr(name, 1, instr(name, '.') - 1), 'default'),"
    " replace(substr(name, instr(name, '.') + 1), '.', '_'), partition_count, source_id,"
    " location, location, settings, metadata_location, position, writer_state FROM topics_1;"
    "INSERT INTO unowned SELECT location, 0 FROM orphans;"
    "DROP TABLE topics_1;"
    "DROP TABLE orphans";

struct sqlite_metastore {
    struct metastore metastore;
    struct database database;
};

static struct database *database_of(struct metastore *metastore)
{
    return &CONTAINER_OF(metastore, struct sqlite_metastore, metastore)->database;
}

/* Counting makes even a write that changes nothing reach the log, where it overwrites whatever a
 * failed one left. */
static bool begin_write(struct database *database, struct error *err)
{
    return database_begin(database, err) &&
           database_script(database, "UPDATE cluster SET writes = writes + 1", err);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    const unsigned char *text = sqlite3_column_text(row, column);
    return text ? (const char *)text : "";
}

static bool read_claim(void *context, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    struct claim *claim = context;
    claim->epoch = sqlite3_column_int64(row, 0);
    snprintf(claim->cluster_id, sizeof claim->cluster_id, "%s", text_at(row, 1));
    return true;
}

static bool claim(struct metastore *metastore, int32_t node_id, struct claim *out,
                  struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err) &&
              database_query(database, read_claim, out, err,
                             "UPDATE cluster SET owner_node = ?, owner_epoch = owner_epoch + 1"
                             " RETURNING owner_epoch, id",
                             "i", (int64_t)node_id);
    return database_finish(database, ok, err);
}

struct listing {
    topic_visit *visit_topic;
    view_visit *visit_view;
    namespace_visit *visit_namespace;
    job_visit *visit_job;
    fact_visit *visit_fact;
    orphan_visit *visit_orphan;
    void *context;
};

static bool read_topic(void *context, sqlite3_stmt *row, struct error *err)
{
    const struct listing *listing = context;
    struct topic_row topic = {
        .id = (uint64_t)sqlite3_column_int64(row, 0),
        .name = text_at(row, 2),
        .partition_count = sqlite3_column_int(row, 3),
        .source_id = (uint64_t)sqlite3_column_int64(row, 4),
        .own_folder = text_at(row, 10),
        .namespace_name = text_at(row, 11),
        .table_name = text_at(row, 12),
        .state = {.location = text_at(row, 5),
                  .settings = text_at(row, 6),
                  .metadata_location = text_at(row, 7),
                  .position = {(uint64_t)sqlite3_column_int64(row, 8)},
                  .writer_state = text_at(row, 9)},
    };
    if (sqlite3_column_bytes(row, 1) != UUID_BYTES || topic.partition_count < 1)
        return error_set(err, ERROR_CORRUPT, "metastore: topic \"%s\" is damaged", topic.name);
    memcpy(topic.uuid, sqlite3_column_blob(row, 1), UUID_BYTES);
    return listing->visit_topic(listing->context, &topic, err);
}

static bool list_topics(struct metastore *metastore, topic_visit *visit, void *context,
                        struct error *err)
{
    struct listing listing = {.visit_topic = visit, .context = context};
    return database_query(database_of(metastore), read_topic, &listing, err,
                          "SELECT id, uuid, name, partition_count, source_id, location, settings,"
                          " metadata_location, position, writer_state, own_folder, namespace,"
                          " table_name FROM topics ORDER BY id",
                          "");
}

static bool reserve_id(struct metastore *metastore, const char *location_prefix, uint64_t *id,
                       struct error *err)
{
    struct database *database = database_of(metastore);
    int64_t next = 0;
    bool ok =
        begin_write(database, err) &&
        database_query(database, database_read_integer, &next, err,
                       "UPDATE cluster SET last_id = last_id + 1"
                       " RETURNING last_id",
                       "") &&
        (!location_prefix || database_run(database, err, "INSERT INTO unowned VALUES (? || ?, 0)",
                                          "ti", location_prefix, next));
    *id = (uint64_t)next;
    return database_finish(database, ok, err);
}

static bool delete_unowned(struct database *database, const char *location, struct error *err)
{
    return database_run(database, err, "DELETE FROM unowned WHERE location = ?", "t", location);
}

static bool add_topic(struct metastore *metastore, const struct topic_row *row, struct error *err)
{
    struct database *database = database_of(metastore);
    const struct table_state *state = &row->state;
    bool ok =
        begin_write(database, err) && delete_unowned(database, row->own_folder, err) &&
        database_run(database, err, "INSERT INTO topics VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
                     "iutttiittttit", (int64_t)row->id, row->uuid, row->name, row->namespace_name,
                     row->table_name, (int64_t)row->partition_count, (int64_t)row->source_id,
                     row->own_folder, state->location, state->settings, state->metadata_location,
                     (int64_t)state->position.opaque, state->writer_state);
    return database_finish(database, ok, err);
}

static bool swap_table(struct database *database, const struct table_swap *swap, struct error *err)
{
    const struct table_state *state = &swap->state;
    TRY(database_run(database, err,
                     "UPDATE topics SET settings = ?, metadata_location = ?, position = ?,"
                     " writer_state = ?, location = ? WHERE id = ? AND metadata_location = ?"
                     " AND (SELECT owner_epoch FROM cluster) = ?",
                     "ttittiti", state->settings, state->metadata_location,
                     (int64_t)state->position.opaque, state->writer_state, state->location,
                     (int64_t)swap->topic_id, swap->previous_metadata_location, swap->epoch));
    if (sqlite3_changes(database->connection) == 1)
        return true;
    return error_set(err, ERROR_CONFLICT,
                     "table %" PRIu64 " has another owner or a newer commit than \"%s\"",
                     swap->topic_id, swap->previous_metadata_location);
}

static bool swap_tables(struct metastore *metastore, const struct table_swap *swaps, size_t count,
                        struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = swap_table(database, &swaps[i], err);
    return database_finish(database, ok, err);
}

static bool update_topics(struct metastore *metastore, const struct topic_row *rows, size_t count,
                          struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err);
    for (const struct topic_row *row = rows; ok && row < rows + count; row++)
        ok = database_run(database, err,
                          "UPDATE topics SET name = ?, namespace = ?, table_name = ?, "
                          "partition_count = ? WHERE id = ?",
                          "tttii", row->name, row->namespace_name, row->table_name,
                          (int64_t)row->partition_count, (int64_t)row->id);
    return database_finish(database, ok, err);
}

static bool drop_topic(struct metastore *metastore, uint64_t id, bool keeps_files,
                       struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err) &&
              database_run(database, err,
                           "INSERT INTO unowned SELECT own_folder, ? FROM topics"
                           " WHERE ? IN (id, source_id) AND own_folder != ''",
                           "ii", (int64_t)keeps_files, (int64_t)id) &&
              database_run(database, err, "DELETE FROM topics WHERE ? IN (id, source_id)", "i",
                           (int64_t)id);
    return database_finish(database, ok, err);
}

static bool read_namespace(void *context, sqlite3_stmt *row, struct error *err)
{
    const struct listing *listing = context;
    return listing->visit_namespace(listing->context, text_at(row, 0), text_at(row, 1), err);
}

static bool list_namespaces(struct metastore *metastore, namespace_visit *visit, void *context,
                            struct error *err)
{
    struct listing listing = {.visit_namespace = visit, .context = context};
    return database_query(database_of(metastore), read_namespace, &listing, err,
                          "SELECT name, properties FROM namespaces", "");
}

static bool put_namespace(struct metastore *metastore, const char *name, const char *properties,
                          struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err) &&
              database_run(database, err, "DELETE FROM namespaces WHERE name = ?", "t", name) &&
              (!properties || database_run(database, err, "INSERT INTO namespaces VALUES (?, ?)",
                                           "tt", name, properties));
    return database_finish(database, ok, err);
}

static bool read_view(void *context, sqlite3_stmt *row, struct error *err)
{
    const struct listing *listing = context;
    struct view_row view = {(uint64_t)sqlite3_column_int64(row, 0), text_at(row, 1),
                            text_at(row, 2), text_at(row, 3), text_at(row, 4)};
    return listing->visit_view(listing->context, &view, err);
}

static bool list_views(struct metastore *metastore, view_visit *visit, void *context,
                       struct error *err)
{
    struct listing listing = {.visit_view = visit, .context = context};
    return database_query(database_of(metastore), read_view, &listing, err,
                          "SELECT id, namespace, name, own_folder, metadata_location FROM views",
                          "");
}

static bool put_view(struct metastore *metastore, const struct view_row *row, struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err) && delete_unowned(database, row->own_folder, err) &&
              database_run(database, err, "REPLACE INTO views VALUES (?,?,?,?,?)", "itttt",
                           (int64_t)row->id, row->namespace_name, row->name, row->own_folder,
                           row->metadata_location);
    return database_finish(database, ok, err);
}

static bool drop_view(struct metastore *metastore, uint64_t id, bool keeps_files, struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err) &&
              database_run(database, err,
                           "INSERT INTO unowned SELECT own_folder, ? FROM views"
                           " WHERE id = ? AND own_folder != ''",
                           "ii", (int64_t)keeps_files, (int64_t)id) &&
              database_run(database, err, "DELETE FROM views WHERE id = ?", "i", (int64_t)id);
    return database_finish(database, ok, err);
}

static bool read_job(void *context, sqlite3_stmt *row, struct error *err)
{
    const struct listing *listing = context;
    struct job_row job = {text_at(row, 0), text_at(row, 1), text_at(row, 2), text_at(row, 3),
                          sqlite3_column_int(row, 4) != 0};
    return listing->visit_job(listing->context, &job, err);
}

static bool list_jobs(struct metastore *metastore, job_visit *visit, void *context,
                      struct error *err)
{
    struct listing listing = {.visit_job = visit, .context = context};
    return database_query(database_of(metastore), read_job, &listing, err,
                          "SELECT name, kind, definition, progress, paused FROM jobs", "");
}

static bool put_jobs(struct metastore *metastore, const struct job_row *rows, size_t count,
                     struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err);
    for (const struct job_row *row = rows; ok && row < rows + count; row++)
        ok = row->kind
                 ? database_run(database, err, "REPLACE INTO jobs VALUES (?,?,?,?,?)", "tttti",
                                row->name, row->kind, row->definition, row->progress,
                                (int64_t)row->is_paused)
                 : database_run(database, err, "DELETE FROM jobs WHERE name = ?", "t", row->name);
    return database_finish(database, ok, err);
}

static bool read_fact(void *context, sqlite3_stmt *row, struct error *err)
{
    const struct listing *listing = context;
    struct fact fact = {text_at(row, 0), text_at(row, 1), text_at(row, 2)};
    return listing->visit_fact(listing->context, &fact, err);
}

static bool list_facts(struct metastore *metastore, const char *kind, fact_visit *visit,
                       void *context, struct error *err)
{
    struct listing listing = {.visit_fact = visit, .context = context};
    return database_query(database_of(metastore), read_fact, &listing, err,
                          "SELECT kind, name, value FROM facts WHERE kind = ?", "t", kind);
}

bool metastore_scrub_sqlite(struct facts facts, struct error *err)
{
    pthread_mutex_lock(facts.lock);
    bool ok = database_scrub(database_of(facts.metastore), err);
    pthread_mutex_unlock(facts.lock);
    return ok;
}

static bool put_facts(struct metastore *metastore, const struct fact *facts, size_t count,
                      struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err);
    for (const struct fact *fact = facts; ok && fact < facts + count; fact++)
        ok = fact->value
                 ? database_run(database, err, "REPLACE INTO facts VALUES (?,?,?)", "ttt",
                                fact->kind, fact->name, fact->value)
                 : database_run(database, err, "DELETE FROM facts WHERE kind = ? AND name = ?",
                                "tt", fact->kind, fact->name);
    return database_finish(database, ok, err);
}

static bool is_kept(struct metastore *metastore, const char *location, bool *out, struct error *err)
{
    int64_t kept = 0;
    TRY(database_query(database_of(metastore), database_read_integer, &kept, err,
                       "SELECT kept FROM unowned WHERE location = ?", "t", location));
    *out = kept == UNOWNED_KEPT;
    return true;
}

static bool read_orphan(void *context, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    const struct listing *listing = context;
    listing->visit_orphan(listing->context, text_at(row, 0));
    return true;
}

static bool list_unowned(struct metastore *metastore, enum unowned_kind kind, orphan_visit *visit,
                         void *context, struct error *err)
{
    struct listing listing = {.visit_orphan = visit, .context = context};
    return database_query(database_of(metastore), read_orphan, &listing, err,
                          "SELECT location FROM unowned WHERE kept = ?", "i", (int64_t)kind);
}

static bool move_tables(struct metastore *metastore, const struct moved_rows *rows,
                        struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err);
    for (size_t i = 0; ok && i < rows->topic_count; i++) {
        const struct topic_row *row = &rows->topics[i];
        ok = database_run(database, err,
                          "UPDATE topics SET own_folder = ?, location = ?, settings = ?,"
                          " metadata_location = ?, writer_state = ? WHERE id = ?",
                          "ttttti", row->own_folder, row->state.location, row->state.settings,
                          row->state.metadata_location, row->state.writer_state, (int64_t)row->id);
    }
    for (size_t i = 0; ok && i < rows->view_count; i++) {
        const struct view_row *row = &rows->views[i];
        ok = database_run(database, err,
                          "UPDATE views SET own_folder = ?, metadata_location = ? WHERE id = ?",
                          "tti", row->own_folder, row->metadata_location, (int64_t)row->id);
    }
    ok = ok &&
         database_run(
             database, err,
             "UPDATE OR REPLACE unowned SET location = ?2 || substr(location, length(?1) + 1)"
             " WHERE instr(location, ?1 || '/') = 1",
             "tt", rows->from, rows->to) &&
         delete_unowned(database, rows->to, err) &&
         database_run(database, err, "REPLACE INTO unowned VALUES (?, ?)", "ti", rows->from,
                      (int64_t)UNOWNED_FORMER_ROOT);
    return database_finish(database, ok, err);
}

static bool forget_orphan(struct metastore *metastore, const char *location, struct error *err)
{
    struct database *database = database_of(metastore);
    bool ok = begin_write(database, err) && delete_unowned(database, location, err);
    return database_finish(database, ok, err);
}

static void close_metastore(struct metastore *metastore)
{
    database_close(database_of(metastore));
    free(metastore);
}

/* 16 bytes in URL-safe base64. It starts with a letter, so that no tool takes it for an option. */
static void make_cluster_id(struct io *io, char out[CLUSTER_ID_TEXT_BYTES])
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint8_t random[CLUSTER_ID_TEXT_BYTES - 1];
    io->random(io, random, sizeof random);
    random[0] &= 0x1f;
    random[sizeof random - 1] &= 0x30; /* The last digit holds two bits. */
    for (size_t i = 0; i < sizeof random; i++)
        out[i] = digits[random[i] & 0x3f];
    out[sizeof random] = '\0';
}

static bool stamp(struct database *database, struct error *err)
{
    char sql[96];
    snprintf(sql, sizeof sql, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, METASTORE_VERSION);
    return database_script(database, sql, err);
}

static bool create_schema(struct database *database, struct error *err)
{
    char cluster_id[CLUSTER_ID_TEXT_BYTES];
    make_cluster_id(database->vfs.io, cluster_id);
    bool ok =
        database_begin(database, err) && database_script(database, cluster_schema, err) &&
        database_script(database, catalog_schema, err) &&
        database_script(database, facts_schema, err) && stamp(database, err) &&
        database_run(database, err, "INSERT INTO cluster VALUES (?, 0, 0, 0, 0)", "t", cluster_id);
    return database_finish(database, ok, err);
}

static bool upgrade_from_1(struct database *database, struct error *err)
{
    return database_script(database, set_aside_version_1, err) &&
           database_script(database, catalog_schema, err) &&
           database_script(database, copy_version_1, err);
}

static bool upgrade(struct database *database, int64_t version, struct error *err)
{
    bool ok = database_begin(database, err) && (version > 1 || upgrade_from_1(database, err)) &&
              database_script(database, facts_schema, err) && stamp(database, err);
    return database_finish(database, ok, err);
}

static bool query_integer(struct database *database, const char *sql, int64_t *out,
                          struct error *err)
{
    return database_query(database, database_read_integer, out, err, sql, "");
}

static bool prepare(struct database *database, struct error *err)
{
    int64_t application = 0;
    int64_t version = 0;
    int64_t objects = 0;
    TRY(query_integer(database, "PRAGMA application_id", &application, err));
    TRY(query_integer(database, "PRAGMA user_version", &version, err));
    if (application == APPLICATION_ID && version > METASTORE_VERSION) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the metastore has format version %" PRId64 ", and this tarn reads up to %d",
                  version, METASTORE_VERSION);
        return error_hint(err, "Run the newer tarn that wrote it. Nothing was changed.");
    }
    TRY(query_integer(database, "SELECT count(*) FROM sqlite_schema", &objects, err));
    if (objects > 0 && (application != APPLICATION_ID || version < 1)) {
        error_set(err, ERROR_CORRUPT, "the database is not a tarn metastore");
        return error_hint(err, "Give --data a folder that only tarn uses.");
    }
    TRY(database_start_writing(database, err));
    if (objects == 0)
        return create_schema(database, err);
    return version == METASTORE_VERSION || upgrade(database, version, err);
}

static struct sqlite_metastore *metastore_new(void)
{
    struct sqlite_metastore *sqlite = mem_zalloc(1, sizeof *sqlite);
    sqlite->metastore = (struct metastore){
        .claim = claim,
        .list_topics = list_topics,
        .reserve_id = reserve_id,
        .add_topic = add_topic,
        .swap_tables = swap_tables,
        .update_topics = update_topics,
        .drop_topic = drop_topic,
        .list_namespaces = list_namespaces,
        .put_namespace = put_namespace,
        .list_views = list_views,
        .put_view = put_view,
        .drop_view = drop_view,
        .list_jobs = list_jobs,
        .put_jobs = put_jobs,
        .list_facts = list_facts,
        .put_facts = put_facts,
        .is_kept = is_kept,
        .list_unowned = list_unowned,
        .move_tables = move_tables,
        .forget_orphan = forget_orphan,
        .close = close_metastore,
    };
    return sqlite;
}

bool metastore_open_sqlite(struct io *io, const char *path, struct metastore **out,
                           struct error *err)
{
    struct sqlite_metastore *sqlite = metastore_new();
    if (!database_open(&sqlite->database, io, path, err) || !prepare(&sqlite->database, err)) {
        close_metastore(&sqlite->metastore);
        return error_wrap(err, "\"%s\"", path);
    }
    *out = &sqlite->metastore;
    return true;
}

bool metastore_take_image(struct metastore *metastore, struct buffer *out, struct error *err)
{
    return database_take_image(database_of(metastore), out, err);
}

bool metastore_read_image(struct io *io, const char *path, struct buffer *out, struct error *err)
{
    struct database database = {0};
    bool ok = database_open(&database, io, path, err) && database_take_image(&database, out, err);
    database_close(&database);
    return ok || error_wrap(err, "\"%s\"", path);
}

bool metastore_open_image(struct io *io, struct bytes image, struct metastore **out,
                          struct error *err)
{
    struct sqlite_metastore *sqlite = metastore_new();
    if (!database_open_image(&sqlite->database, io, image, err) ||
        !prepare(&sqlite->database, err)) {
        close_metastore(&sqlite->metastore);
        return false;
    }
    *out = &sqlite->metastore;
    return true;
}

static bool report_damage(void *context, sqlite3_stmt *row, struct error *err)
{
    (void)context;
    return strcmp(text_at(row, 0), "ok") == 0 ||
           error_set(err, ERROR_CORRUPT, "metastore: %s", text_at(row, 0));
}

bool metastore_check(struct metastore *metastore, struct error *err)
{
    struct database *database = database_of(metastore);
    return database_query(database, report_damage, NULL, err, "PRAGMA integrity_check(1)", "") &&
           database_query(
               database, report_damage, NULL, err,
               "SELECT printf('the JSON of %s \"%s\" is damaged', what, name) FROM ("
               " SELECT 'topic' AS what, name, settings AS value FROM topics UNION ALL"
               " SELECT 'topic', name, writer_state FROM topics WHERE writer_state != '' UNION ALL"
               " SELECT 'namespace', name, properties FROM namespaces UNION ALL"
               " SELECT 'job', name, definition FROM jobs UNION ALL"
               " SELECT 'job', name, progress FROM jobs UNION ALL"
               " SELECT kind, name, value FROM facts) WHERE NOT json_valid(value)",
               "");
}

bool metastore_succeed(struct metastore *metastore, const char *cluster_id, int64_t epoch,
                       uint64_t last_id, struct error *err)
{
    return database_run(database_of(metastore), err,
                        "UPDATE cluster SET id = coalesce(?, id), owner_epoch = ?, last_id = ?",
                        "tii", cluster_id, epoch, (int64_t)last_id);
}
