/* Tables in a Hive Metastore. A change is made as Iceberg's HiveCatalog makes it: under the table's
 * lock, or else with a parameter that the metastore compares. */
#include <unistd.h>

#include "outside/hive_link.h"
#include "outside/hive_table.h"

#define OWNER_DEFAULT "tarn"

enum { LOCK_EXCLUSIVE = 3, LOCK_ON_TABLE = 2, LOCK_ACQUIRED = 1, LOCK_WAITING = 2 };
enum { LOCK_LOOKS_MAX = 50, LOCK_LOOK_US = 100000, HOST_BYTES = 256 };

struct visit {
    struct hive_link link;
    struct buffer database;
    struct buffer name;
    const char *user;
    int64_t lock_id;   /* or 0 */
    struct buffer old; /* the table as it was read */
};

static struct visit visit_begin(const struct outside *outside, struct outside_name name)
{
    const struct target *target = &outside->target;
    struct visit visit = {.link = {.target = target},
                          .user = target->user ? target->user : OWNER_DEFAULT};
    hive_add_name(&visit.database, name.space);
    hive_add_name(&visit.name, name.table);
    return visit;
}

static void put_names(struct visit *visit, struct buffer *out, int first_id)
{
    thrift_put_text(out, first_id, buffer_string(&visit->database));
    thrift_put_text(out, first_id + 1, buffer_string(&visit->name));
}

/* ---- Locks ---- */

static void unlock(struct visit *visit, int64_t id)
{
    struct error ignored; /* The next lock clears it away, or the metastore's time-out does. */
    struct buffer *out = hive_begin(&visit->link, "unlock");
    thrift_put_struct(out, 1);
    thrift_put_i64(out, 1, id);
    thrift_put_stop(out);
    (void)hive_call(&visit->link, (struct hive_faults){0}, NULL, &ignored);
}

/* One worker at a time publishes a table, so an older lock of its agent is a dead one's. */
static bool clear_stale_lock(struct visit *visit, const char *agent, struct error *err)
{
    struct thrift answer = {0};
    struct buffer *out = hive_begin(&visit->link, "show_locks");
    thrift_put_struct(out, 1);
    put_names(visit, out, 1);
    thrift_put_stop(out);
    TRY(hive_call(&visit->link, (struct hive_faults){0}, &answer, err));
    for (struct wire locks = thrift_structs(thrift_field(answer, 1)); locks.left > 0;) {
        struct thrift held = thrift_take(&locks, THRIFT_STRUCT);
        int64_t id = thrift_integer(thrift_field(held, 1));
        if (id < visit->lock_id &&
            bytes_equal(thrift_text(thrift_field(held, 13)), bytes_of(agent))) {
            unlock(visit, id);
            break;
        }
    }
    return true;
}

static bool ask_for_lock(struct visit *visit, const char *agent, struct thrift *answer,
                         struct error *err)
{
    char host[HOST_BYTES] = "";
    (void)gethostname(host, sizeof host - 1);
    struct buffer *out = hive_begin(&visit->link, "lock");
    thrift_put_struct(out, 1);
    thrift_put_list(out, 1, THRIFT_STRUCT, 1);
    thrift_put_i32(out, 1, LOCK_EXCLUSIVE);
    thrift_put_i32(out, 2, LOCK_ON_TABLE);
    put_names(visit, out, 3);
    thrift_put_stop(out);
    thrift_put_text(out, 3, visit->user);
    thrift_put_text(out, 4, host);
    thrift_put_text(out, 5, agent);
    thrift_put_stop(out);
    return hive_call(&visit->link, (struct hive_faults){0}, answer, err);
}

/* No heartbeat is sent: the few calls under a lock are done, or have timed out, within minutes. */
static bool lock(struct visit *visit, struct error *err)
{
    static const char agent[] = "tarn-publisher";
    if (!visit->link.target->uses_locks)
        return true;
    struct thrift answer = {0};
    /* A metastore without the tables for locks fails the call, or hangs up. */
    if (!ask_for_lock(visit, agent, &answer, err))
        return !visit->link.target->needs_locks;
    visit->lock_id = thrift_integer(thrift_field(answer, 1));
    for (int looks = 0;
         thrift_integer(thrift_field(answer, 2)) == LOCK_WAITING && looks < LOCK_LOOKS_MAX;
         looks++) {
        TRY(clear_stale_lock(visit, agent, err));
        usleep(LOCK_LOOK_US);
        struct buffer *out = hive_begin(&visit->link, "check_lock");
        thrift_put_struct(out, 1);
        thrift_put_i64(out, 1, visit->lock_id);
        thrift_put_stop(out);
        TRY(hive_call(&visit->link, (struct hive_faults){0}, &answer, err));
    }
    if (thrift_integer(thrift_field(answer, 2)) == LOCK_ACQUIRED)
        return true;
    error_set(err, ERROR_UNAVAILABLE, "somebody holds the table's lock in %s",
              visit->link.target->uri);
    return error_hint(err, "SHOW LOCKS in Hive tells who.");
}

static void visit_end(struct visit *visit)
{
    if (visit->lock_id)
        unlock(visit, visit->lock_id);
    hive_link_free(&visit->link);
    buffer_free(&visit->database);
    buffer_free(&visit->name);
    buffer_free(&visit->old);
}

/* ---- Tables ---- */

/* get_table_req came with Hive 2.3, and get_table went with 4.0.1. */
static bool read_table(struct visit *visit, struct outside_table *out, struct error *err)
{
    static const struct hive_faults faults = {{ERROR_NONE, ERROR_NOT_FOUND}};
    struct thrift table = {0};
    struct buffer *request = hive_begin(&visit->link, "get_table_req");
    thrift_put_struct(request, 1);
    put_names(visit, request, 1);
    thrift_put_stop(request);
    if (hive_call(&visit->link, faults, &table, err)) {
        table = thrift_field(table, 1);
    } else {
        TRY(err->code == ERROR_UNSUPPORTED);
        put_names(visit, hive_begin(&visit->link, "get_table"), 1);
        TRY(hive_call(&visit->link, faults, &table, err));
    }
    if (table.type != THRIFT_STRUCT)
        return error_set(err, ERROR_PROTOCOL, "%s answered without the table",
                         visit->link.target->uri);
    buffer_append(&visit->old, table.bytes.data, table.bytes.size);
    hive_table_read(table, out);
    return true;
}

static bool get(struct outside *outside, struct outside_name name, struct outside_table *out,
                struct error *err)
{
    struct visit visit = visit_begin(outside, name);
    bool ok = read_table(&visit, out, err);
    visit_end(&visit);
    return ok;
}

static bool lock_unchanged(struct visit *visit, const char *expected, struct error *err)
{
    struct outside_table table = {0};
    TRY(lock(visit, err) && read_table(visit, &table, err));
    bool is_same = table.location && strcmp(table.location, expected) == 0;
    outside_table_free(&table);
    return is_same || error_set(err, ERROR_CONFLICT, "the table in %s has changed meanwhile",
                                visit->link.target->uri);
}

static bool make_database(struct visit *visit, struct error *err)
{
    thrift_put_text(hive_begin(&visit->link, "get_database"), 1, buffer_string(&visit->database));
    if (hive_call(&visit->link, (struct hive_faults){{ERROR_NOT_FOUND}}, NULL, err))
        return true;
    TRY(err->code == ERROR_NOT_FOUND);
    struct buffer *out = hive_begin(&visit->link, "create_database");
    thrift_put_struct(out, 1);
    thrift_put_text(out, 1, buffer_string(&visit->database));
    thrift_put_texts(out, 4, NULL);
    thrift_put_text(out, 6, visit->user);
    thrift_put_stop(out);
    return hive_call(&visit->link, (struct hive_faults){{ERROR_EXISTS, ERROR_INVALID}}, NULL,
                     err) ||
           err->code == ERROR_EXISTS;
}

/* A metastore looks at a new table's folder, and many have no driver for s3:// URIs. Only the text
 * of its error tells that. */
static bool create_table(struct visit *visit, struct hive_table *table, struct error *err)
{
    hive_table_put(hive_begin(&visit->link, "create_table"), 1, table);
    if (hive_call(&visit->link, (struct hive_faults){{ERROR_CONFLICT, ERROR_INVALID}}, NULL, err))
        return true;
    TRY(!table->has_no_folder && strstr(err->message, "FileSystem"));
    table->has_no_folder = true;
    return create_table(visit, table, err);
}

static bool alter_table(struct visit *visit, struct hive_table *table, struct error *err)
{
    json_t *context = json_pack("{s:s}", "DO_NOT_UPDATE_STATS", "true");
    if (!visit->lock_id) {
        json_object_set_new(context, "expected_parameter_key",
                            json_string(HIVE_LOCATION_PARAMETER));
        json_object_set_new(context, "expected_parameter_value",
                            json_string(table->pointer->expected));
    }
    struct buffer *out = hive_begin(&visit->link, "alter_table_with_environment_context");
    put_names(visit, out, 1);
    hive_table_put(out, 3, table);
    thrift_put_struct(out, 4);
    thrift_put_texts(out, 1, context);
    thrift_put_stop(out);
    json_decref(context);
    return hive_call(&visit->link, (struct hive_faults){{ERROR_INVALID}}, NULL, err);
}

static bool point(struct outside *outside, struct outside_name name,
                  const struct outside_pointer *pointer, struct error *err)
{
    struct visit visit = visit_begin(outside, name);
    struct hive_table table = {.database = buffer_string(&visit.database),
                               .name = buffer_string(&visit.name),
                               .owner = visit.user,
                               .pointer = pointer};
    bool ok = pointer->expected ? lock_unchanged(&visit, pointer->expected, err)
                                : make_database(&visit, err);
    if (pointer->expected)
        table.old = (struct thrift){THRIFT_STRUCT, buffer_bytes(&visit.old)};
    bool (*store)(struct visit *, struct hive_table *, struct error *) =
        pointer->expected ? alter_table : create_table;
    /* A metastore has rules for the names and changes of columns that Iceberg has not. Its list of
     * them only informs, since readers take the schema from the metadata. */
    if (ok && !store(&visit, &table, err)) {
        table.keeps_columns = true;
        ok = err->code == ERROR_INVALID && store(&visit, &table, err);
    }
    visit_end(&visit);
    return ok;
}

static bool remove_table(struct outside *outside, struct outside_name name, const char *expected,
                         struct error *err)
{
    struct visit visit = visit_begin(outside, name);
    bool ok = lock_unchanged(&visit, expected, err);
    if (ok) {
        struct buffer *out = hive_begin(&visit.link, "drop_table");
        put_names(&visit, out, 1);
        thrift_put_bool(out, 3, false); /* deleteData */
        ok = hive_call(&visit.link, (struct hive_faults){{ERROR_NOT_FOUND}}, NULL, err);
    }
    visit_end(&visit);
    return ok;
}

const struct outside_kind hive_kind = {get, point, remove_table};
