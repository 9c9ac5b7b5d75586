/* Makes topics. The order is: list the folder as an orphan, write the first metadata, add the row.
 * On a remote store the metadata is left to the table's writer, so that an outage stops no
 * producer.
 */
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/kept.h"
#include "catalog/label.h"
#include "catalog/names.h"
#include "iceberg/metadata.h"
#include "storage/store.h"

#define TABLES_AREA "tables"

struct plan {
    const char *name;
    struct identifier identifier;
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
    TRY(clashes_check_topic(catalog, name, err));
    if (partition_count < 1 || partition_count > TOPIC_PARTITIONS_MAX) {
        error_set(err, ERROR_INVALID, "a topic cannot have %d partitions", partition_count);
        return error_hint(err, "Ask for 1 to %d.", TOPIC_PARTITIONS_MAX);
    }
    TRY(clashes_check_room(catalog, partition_count, err));
    return settings_for_new_topic(name, settings, catalog->node_defaults, &plan->settings, err);
}

bool catalog_check_create(struct catalog *catalog, const char *name, int32_t partition_count,
                          const json_t *settings, struct error *err)
{
    struct plan plan;
    bool ok = plan_topic(catalog, name, partition_count, settings, &plan, err);
    json_decref(plan.settings);
    return ok;
}

static bool make_first_metadata(struct catalog *catalog, const json_t *explicit,
                                const char *location, struct metadata **out, struct error *err)
{
    struct settings settings;
    struct schema *schema = NULL;
    struct partition_spec spec;
    TRY(settings_read(explicit, catalog->node_defaults, &settings, err));
    TRY(settings_layout(&settings, &schema, &spec, err));
    struct io *io = store_io(catalog->store);
    json_t *properties = settings_properties(explicit, catalog->node_defaults);
    *out = metadata_create(io, location, schema, &spec, properties, io->wall_ms(io));
    metadata_upgrade(*out, (int)settings.format_version);
    json_decref(properties);
    schema_free(schema);
    return true;
}

bool catalog_load_metadata(struct catalog *catalog, const struct topic *topic,
                           struct metadata **out, struct error *err)
{
    return *topic->metadata_location
               ? metadata_load(catalog->store, topic->metadata_location, out, err)
               : make_first_metadata(catalog, topic->explicit_settings, topic->location, out, err);
}

static bool write_metadata(struct catalog *catalog, struct metadata *metadata, struct error *err)
{
    struct io *io = store_io(catalog->store);
    return metadata_write(metadata, catalog->store, io->wall_ms(io), NULL, NULL, err);
}

static struct topic_row begin_row(struct catalog *catalog, const struct plan *plan)
{
    struct topic_row row = {.name = plan->name,
                            .namespace_name = plan->identifier.namespace_name,
                            .table_name = plan->identifier.name,
                            .partition_count = plan->partition_count,
                            .source_id = plan->source_id,
                            .state = {.metadata_location = "", .writer_state = ""}};
    io_uuid(store_io(catalog->store), row.uuid);
    return row;
}

static bool stamp_first(struct catalog *catalog, const struct plan *plan,
                        const struct topic_row *row, struct metadata *metadata, struct error *err)
{
    const struct topic *topic = NULL;
    TRY(topic_make(row, plan->settings, catalog->node_defaults, &topic, err));
    label_stamp(catalog, topic, &(struct label_change){0}, metadata);
    topic_release(topic);
    return true;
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
    struct topic_row row = begin_row(catalog, plan);
    char *location = NULL;
    TRY(folders_reserve(catalog, TABLES_AREA, plan->name, &row.id, &location, err));
    row.own_folder = row.state.location = location;
    struct metadata *metadata = NULL;
    struct settings settings;
    bool written = settings_read(plan->settings, catalog->node_defaults, &settings, err);
    if (written && settings.has_table && !store_is_remote(location))
        written = make_first_metadata(catalog, plan->settings, location, &metadata, err) &&
                  stamp_first(catalog, plan, &row, metadata, err) &&
                  write_metadata(catalog, metadata, err);
    row.state.metadata_location = written && metadata ? metadata_file(metadata) : "";
    bool ok = written && add_row(catalog, plan, row, out, err);
    /* A row whose fate is unknown may be there after a restart, and would need its files. */
    if (!written || (!ok && err->code != ERROR_IO))
        folders_sweep_soon(catalog, location);
    metadata_free(metadata);
    free(location);
    return ok;
}

bool catalog_create(struct catalog *catalog, const char *name, int32_t partition_count,
                    const json_t *settings, const struct topic **out, struct error *err)
{
    struct plan plan;
    pthread_mutex_lock(&catalog->naming);
    bool ok = plan_topic(catalog, name, partition_count, settings, &plan, err);
    struct flat_name flat;
    names_split(name, &flat);
    plan.identifier = (struct identifier){flat.namespace_name, flat.table};
    ok = ok && carry_out(catalog, &plan, out, err);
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
    char *table = mem_printf("%s%s", source->table_name, companion_suffix(companion));
    struct plan plan = {.name = name,
                        .identifier = {source->namespace_name, table},
                        .partition_count = 1,
                        .source_id = source_id};
    bool ok = (!source->source_id ||
               error_set(err, ERROR_INVALID, "companion \"%s\" cannot have one", source->name)) &&
              settings_apply_changes(NULL, settings, catalog->node_defaults, &plan.settings, err) &&
              carry_out(catalog, &plan, out, err);
    json_decref(plan.settings);
    free(table);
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

bool catalog_check_table(struct catalog *catalog, struct identifier identifier, struct error *err)
{
    return clashes_check_identifier(catalog, identifier, (struct claimant){0}, err) &&
           clashes_check_room(catalog, catalog->default_partition_count, err);
}

bool catalog_place_table(struct catalog *catalog, struct identifier identifier,
                         const char *requested, char **location, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    bool ok = catalog_check_table(catalog, identifier, err) &&
              folders_place(catalog, TABLES_AREA, identifier, requested, location, err);
    pthread_mutex_unlock(&catalog->naming);
    return ok;
}

/* Call with `naming` held. A failure deletes nothing: the files may be all that a client has. */
static bool add_table(struct catalog *catalog, const struct plan *plan, const char *own,
                      struct metadata *metadata, const struct topic **out, struct error *err)
{
    struct topic_row row = begin_row(catalog, plan);
    row.own_folder = own;
    row.state.location = metadata_location(metadata);
    row.state.metadata_location = metadata_file(metadata);
    TRY(catalog_take_id(catalog, &row.id, err) && dropped_yield_folder(catalog, own, err));
    bool ok = add_row(catalog, plan, row, out, err);
    if (ok || err->code == ERROR_IO)
        folders_unstage(catalog, own);
    return ok;
}

static bool check_wants_table(const json_t *explicit, struct error *err)
{
    struct settings settings;
    TRY(settings_read(explicit, NULL, &settings, err));
    if (settings.has_table)
        return true;
    error_set(err, ERROR_INVALID, "a table cannot have " SETTING_TABLE "=false");
    return error_hint(err, "Make a plain stream with `tarn create` or a Kafka client.");
}

/* The offsets in its rows are those of some earlier topic. */
static void note_older_rows(const struct metadata *metadata, json_t *settings)
{
    if (metadata_snapshot_count(metadata) == 0 ||
        !schema_find_path(metadata_schema(metadata), COLUMN_KAFKA))
        return;
    const json_t *last = json_object_get(metadata_json(metadata), "last-sequence-number");
    json_object_set_new(settings, SETTING_REPLAY_AFTER,
                        json_sprintf("%lld", json_integer_value(last)));
}

bool catalog_create_table(struct catalog *catalog, struct identifier identifier,
                          struct metadata *metadata, const json_t *settings,
                          const struct topic **out, struct error *err)
{
    char name[NAME_BYTES];
    names_topic(identifier, name);
    struct plan plan = {.name = name,
                        .identifier = identifier,
                        .partition_count = catalog->default_partition_count};
    char *own = NULL;
    const char *registered = metadata_file(metadata);
    bool ok = catalog_check_table(catalog, identifier, err) &&
              settings_apply_changes(NULL, settings, catalog->node_defaults, &plan.settings, err) &&
              check_wants_table(plan.settings, err) &&
              (registered || (catalog_check_location(catalog, metadata, err) &&
                              write_metadata(catalog, metadata, err)));
    if (ok)
        note_older_rows(metadata, plan.settings);
    pthread_mutex_lock(&catalog->naming);
    ok = ok && catalog_check_table(catalog, identifier, err) &&
         folders_admit(catalog, metadata_location(metadata), registered, &own, err) &&
         add_table(catalog, &plan, own, metadata, out, err);
    pthread_mutex_unlock(&catalog->naming);
    if (ok)
        label_store(catalog, *out, false);
    json_decref(plan.settings);
    free(own);
    return ok;
}

bool catalog_check_location(struct catalog *catalog, const struct metadata *metadata,
                            struct error *err)
{
    char *own = NULL;
    pthread_mutex_lock(&catalog->naming);
    bool ok =
        folders_admit(catalog, metadata_location(metadata), metadata_file(metadata), &own, err);
    pthread_mutex_unlock(&catalog->naming);
    free(own);
    return ok;
}
