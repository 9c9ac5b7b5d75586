#include "admin.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "machine.h"
#include "storage/store.h"

/* An alter sets the commit interval to this plus its number. */
enum { INTERVAL_MS = 2000 };

static void set(json_t *settings, const char *name, const char *value)
{
    json_object_set_new(settings, name, json_string(value));
}

static json_t *choose_table_settings(enum topic_kind kind)
{
    json_t *settings =
        json_pack("{s:s, s:s, s:o, s:s, s:s}", "tarn.format", "json", "tarn.columns",
                  "id long, n long, part long, seq long, pad string", "tarn.commit-interval",
                  json_sprintf("%dms", INTERVAL_MS), "tarn.orphan-age", "1h", "tarn.max-snapshots",
                  one_in(2) ? "1" : "3");
    if (!one_in(4))
        set(settings, "write.parquet.compression-codec", "uncompressed");
    if (one_in(3))
        set(settings, "tarn.partition-by", "part");
    if (one_in(3))
        set(settings, "format-version", "3");
    if (one_in(4))
        set(settings, "tarn.sort-by", "n desc");
    if (one_in(4))
        set(settings, "write.target-file-size-bytes", "4096");
    if (!one_in(4))
        set(settings, "commit.manifest-merge.enabled", "false");
    if (kind != KIND_APPEND)
        set(settings, "tarn.key", "id");
    if (kind == KIND_SEQUENCED) {
        set(settings, "tarn.sequence", "seq");
        set(settings, "delete.retention.ms", "31536000000"); /* longer than any jump of the clock */
    }
    return settings;
}

static void adopt(struct model_topic *topic, const struct topic *stored)
{
    CHECK(!topic->id || topic->id == stored->id, "%s has another id", topic->name);
    topic->id = stored->id;
    topic->folder = topic->folder ? topic->folder : mem_strdup(store_name(stored->own_folder));
    topic->state = TOPIC_LIVE;
}

/* Only ERROR_IO leaves an outcome unknown. */
static void heard_create(struct request *request)
{
    struct model_topic *topic = request->topic;
    const struct error *err = &request->table.error;
    if (err->code) {
        machine_judge(err);
        topic->state = err->code == ERROR_IO ? TOPIC_IN_DOUBT : TOPIC_GONE;
        return;
    }
    const struct topic *stored = catalog_find_id(node.catalog, request->table.topic_id);
    adopt(topic, stored);
    topic_release(stored);
    request->is_good = true;
    reach(STEP_CREATE);
}

struct request *admin_create(enum topic_kind kind)
{
    if (model.topic_count == TOPICS_MAX)
        return NULL;
    struct model_topic *topic = &model.topics[model.topic_count];
    *topic = (struct model_topic){.kind = kind, .expires = one_in(2)};
    snprintf(topic->name, sizeof topic->name, "t%u", (unsigned)model.topic_count++ % 100);
    json_t *settings = kind == KIND_PLAIN ? json_pack("{s:s}", "tarn.table", "false")
                                          : choose_table_settings(kind);
    json_object_set_new(settings, "retention.ms",
                        json_sprintf("%d", topic->expires ? RETENTION_MS : -1));
    note("%s is made, of kind %d", topic->name, kind);
    struct request *request = request_table(topic, heard_create);
    AS_NODE(tables_create(node.tables, topic->name, PARTITIONS, settings, &request->table));
    json_decref(settings);
    return request;
}

static void check_alters(const struct model_topic *topic)
{
    const struct topic *stored = catalog_find_id(node.catalog, topic->id);
    int64_t applied = stored->settings.commit_interval_ms - INTERVAL_MS;
    CHECK(applied >= topic->alter_acknowledged && applied <= topic->alters_sent,
          "%s has the settings of alter %" PRId64 ", though %d was acknowledged", topic->name,
          applied, topic->alter_acknowledged);
    topic_release(stored);
}

static void check_committed(const struct request *request)
{
    const struct topic *stored = catalog_find_id(node.catalog, request->topic->id);
    CHECK(stored->position.opaque >= request->end, "%s is answered for, and not committed",
          stored->name);
    topic_release(stored);
}

static void heard_alter(struct request *request)
{
    struct model_topic *topic = request->topic;
    topic->is_altering = false;
    if (!request_succeeded(request) || topic->state != TOPIC_LIVE)
        return;
    topic->alter_acknowledged = (int)request->number;
    check_alters(topic);
    check_committed(request);
    reach(STEP_ALTER);
}

void admin_alter(struct model_topic *topic)
{
    if (topic->is_altering)
        return;
    topic->is_altering = true;
    struct request *request = request_table(topic, heard_alter);
    request->number = ++topic->alters_sent;
    json_t *changes = json_pack("{s:o}", "tarn.commit-interval",
                                json_sprintf("%dms", INTERVAL_MS + topic->alters_sent));
    if (one_in(2))
        json_object_set_new(changes, "tarn.partition-by",
                            one_in(2) ? json_string("part") : json_null());
    else
        json_object_set_new(
            changes, "tarn.columns",
            json_pack("{s:o}", "add", json_sprintf("added%d long", topic->alters_sent)));
    note("alter %d of %s", topic->alters_sent, topic->name);
    AS_NODE(tables_alter(node.tables, topic->id, changes, false, &request->table));
    json_decref(changes);
}

static void heard_flush(struct request *request)
{
    if (request_succeeded(request) && request->topic->state == TOPIC_LIVE)
        check_committed(request);
}

struct request *admin_flush(struct model_topic *topic)
{
    note("a flush of %s", topic->name);
    struct request *request = request_table(topic, heard_flush);
    AS_NODE(tables_flush(node.tables, topic->id, &request->table));
    return request;
}

static void heard_drop(struct request *request)
{
    if (request->table.error.code) {
        machine_judge(&request->table.error);
        return;
    }
    request->topic->state = TOPIC_GONE;
    reach(STEP_DROP);
}

void admin_drop(struct model_topic *topic)
{
    note("%s is dropped", topic->name);
    topic->state = TOPIC_IN_DOUBT;
    topic->may_leave_files = machine.worker_end != NULL;
    struct request *request = request_table(topic, heard_drop);
    AS_NODE(tables_drop_now(node.tables, topic->id, false, &request->table));
}

static void check_gone(const struct model_topic *topic)
{
    int64_t ms = 0;
    struct error err;
    CHECK(!topic->folder || topic->kind == KIND_PLAIN || topic->may_leave_files ||
              catalog_wants_sweep(node.catalog) ||
              !machine.disk->changed_ms(machine.disk, topic->folder, &ms, &err),
          "the files of the dropped %s stay for ever", topic->name);
}

void admin_recover(void)
{
    EACH_TOPIC(topic) {
        const struct topic *stored = catalog_find(node.catalog, bytes_of(topic->name));
        CHECK(stored || topic->state != TOPIC_LIVE, "the topic %s is lost", topic->name);
        CHECK(!stored || topic->state != TOPIC_GONE, "the topic %s is back", topic->name);
        if (!stored) {
            topic->state = TOPIC_GONE;
            check_gone(topic);
            continue;
        }
        adopt(topic, stored);
        topic_release(stored);
        topic->is_altering = false;
        if (topic->kind != KIND_PLAIN)
            check_alters(topic);
    }
}
