/* Makes topics. The order is: list the folder as an orphan, write the first metadata, add the row.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/names.h"
#include "iceberg/metadata.h"
#include "storage/store.h"

/* Leaves room for the id within a file name's 255 bytes. */
enum { FOLDER_TABLE_BYTES_MAX = 200 };

struct plan {
    const char *name;
    int32_t partition_count;
    uint64_t source_id;
    json_t *settings; /* checked; the planner releases it */
};

static bool plan_topic(struct catalog *catalog, const char *name, int32_t partition_count,
                       const json_t *settings, struct plan *plan, struct error *err)
{
    if (partition_count == -1)
        partition_count = catalog->default_partition_count;
    *plan = (struct plan){.name = name, .partition_count = partition_count};
    TRY(index_check_name(catalog, name, err));
    if (partition_count < 1 || partition_count > TOPIC_PARTITIONS_MAX) {
        error_set(err, ERROR_INVALID, "a topic cannot have %d partitions", partition_count);
        return error_hint(err, "Ask for 1 to %d.", TOPIC_PARTITIONS_MAX);
    }
    TRY(index_check_room(catalog, partition_count, err));
    return settings_for_new_topic(settings, catalog->node_defaults, &plan->settings, err);
}

bool catalog_check_create(struct catalog *catalog, const char *name, int32_t partition_count,
                          const json_t *settings, struct error *err)
{
    struct plan plan;
    bool ok = plan_topic(catalog, name, partition_count, settings, &plan, err);
    json_decref(plan.settings);
    return ok;
}

static bool reserve_folder(struct catalog *catalog, const char *topic, uint64_t *id,
                           char **location, struct error *err)
{
    struct table_name name;
    names_split(topic, &name);
    char *prefix = mem_printf("%s/tables/%s/%.*s-", store_root(catalog->store), name.namespace_name,
                              FOLDER_TABLE_BYTES_MAX, name.table);
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->reserve_topic(catalog->metastore, prefix, id, err);
    pthread_mutex_unlock(&catalog->writing);
    if (ok)
        *location = mem_printf("%s%" PRIu64, prefix, *id);
    free(prefix);
    return ok;
}

/* The caller frees `*out`, also after a failure. */
static bool write_first_metadata(struct catalog *catalog, const struct plan *plan,
                                 const char *location, struct metadata **out, struct error *err)
{
    struct settings settings;
    struct schema *schema = NULL;
    struct partition_spec spec;
    TRY(settings_read(plan->settings, catalog->node_defaults, &settings, err));
    TRY(settings_layout(&settings, &schema, &spec, err));
    struct io *io = store_io(catalog->store);
    int64_t now_ms = io->wall_ms(io);
    json_t *properties = settings_properties(plan->settings, catalog->node_defaults);
    *out = metadata_create(io, location, schema, &spec, properties, now_ms);
    metadata_upgrade(*out, (int)settings.format_version);
    json_decref(properties);
    schema_free(schema);
    return metadata_write(*out, catalog->store, now_ms, NULL, NULL, err);
}

static bool add_row(struct catalog *catalog, const struct plan *plan, struct topic_row row,
                    const struct topic **out, struct error *err)
{
    const struct topic *topic = NULL;
    TRY(topic_make(&row, plan->settings, catalog->node_defaults, &topic, err));
    char *settings_text = json_dumps(plan->settings, JSON_COMPACT);
    row.state.settings = settings_text;
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->add_topic(catalog->metastore, &row, err);
    if (ok)
        index_put(catalog, &topic, 1);
    pthread_mutex_unlock(&catalog->writing);
    free(settings_text);
    if (ok)
        *out = topic;
    else
        topic_release(topic);
    return ok;
}

/* Call with `naming` held. */
static bool carry_out(struct catalog *catalog, const struct plan *plan, const struct topic **out,
                      struct error *err)
{
    struct topic_row row = {.name = plan->name,
                            .partition_count = plan->partition_count,
                            .source_id = plan->source_id,
                            .state.writer_state = ""};
    io_uuid(store_io(catalog->store), row.uuid);
    char *location = NULL;
    TRY(reserve_folder(catalog, plan->name, &row.id, &location, err));
    row.location = location;
    struct metadata *metadata = NULL;
    bool written = write_first_metadata(catalog, plan, location, &metadata, err);
    if (written)
        row.state.metadata_location = metadata_file(metadata);
    bool ok = written && add_row(catalog, plan, row, out, err);
    /* A row whose fate is unknown may be there after a restart, and would need its files. */
    if (!written || (!ok && err->code != ERROR_IO))
        catalog_sweep(catalog, location);
    metadata_free(metadata);
    free(location);
    return ok;
}

bool catalog_create(struct catalog *catalog, const char *name, int32_t partition_count,
                    const json_t *settings, const struct topic **out, struct error *err)
{
    struct plan plan;
    pthread_mutex_lock(&catalog->naming);
    bool ok = plan_topic(catalog, name, partition_count, settings, &plan, err) &&
              carry_out(catalog, &plan, out, err);
    pthread_mutex_unlock(&catalog->naming);
    json_decref(plan.settings);
    return ok;
}

static bool create_companion(struct catalog *catalog, uint64_t source_id, enum companion companion,
                             const json_t *settings, const struct topic **out, struct error *err)
{
    const struct topic *source = catalog_find_id(catalog, source_id);
    if (!source)
        return catalog_topic_gone(source_id, err);
    char *name = mem_printf("%s%s", source->name, companion_suffix(companion));
    struct plan plan = {.name = name, .partition_count = 1, .source_id = source_id};
    bool ok = (!source->source_id ||
               error_set(err, ERROR_INVALID, "companion \"%s\" cannot have one", source->name)) &&
              settings_apply_changes(NULL, settings, catalog->node_defaults, &plan.settings, err) &&
              carry_out(catalog, &plan, out, err);
    json_decref(plan.settings);
    free(name);
    topic_release(source);
    return ok;
}

bool catalog_create_companion(struct catalog *catalog, uint64_t source_id, enum companion companion,
                              const json_t *settings, const struct topic **out, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    *out = catalog_find_companion(catalog, source_id, companion);
    bool ok = *out || create_companion(catalog, source_id, companion, settings, out, err);
    pthread_mutex_unlock(&catalog->naming);
    return ok;
}
