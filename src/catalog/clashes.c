/* Whether a name is free. Tables and views share identifiers, and letter case does not set two
 * apart, since SQL could not tell them from each other. */
#include "catalog/internal.h"
#include "catalog/names.h"
#include "catalog/namespaces.h"
#include "catalog/room.h"

/* Call with `index` held. */
static bool check_topic(struct catalog *catalog, const char *topic, struct error *err)
{
    struct flat_name name;
    struct name_key storage;
    names_split(topic, &name);
    struct bytes key = names_key(name.namespace_name, name.table, &storage);
    const struct topic *other = map_get(&catalog->by_flat, key);
    if (other || (other = map_get(&catalog->by_table, key))) {
        error_set(err, ERROR_CONFLICT, "topic \"%s\" would have the same table as topic \"%s\"",
                  topic, other->name);
        return error_hint(err, "Use that topic, or another name. In a table's name letter case "
                               "does not count, and dots after the first become \"_\".");
    }
    if (map_get(&catalog->views, key)) {
        error_set(err, ERROR_CONFLICT, "the table of topic \"%s\" would have a view's name", topic);
        return error_hint(err, "Use another name, or drop the view. `tarn describe` says whether "
                               "consumers can read it.");
    }
    return namespaces_check_spelling(catalog, name.namespace_name, err);
}

bool clashes_check_topic(struct catalog *catalog, const char *name, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    bool ok = map_get(&catalog->by_name, bytes_of(name))
                  ? error_set(err, ERROR_EXISTS, "topic \"%s\" already exists", name)
                  : catalog_check_name(bytes_of(name), err) && check_topic(catalog, name, err);
    pthread_mutex_unlock(&catalog->index);
    return ok;
}

/* The words are those that Iceberg's clients expect. */
static bool refuse_taken(struct identifier wanted, struct claimant claimant, bool by_view,
                         const char *other_name, struct error *err)
{
    struct identifier_text from, to;
    const char *kind = by_view ? "View" : "Table";
    identifier_format(wanted, &to);
    if (claimant.id)
        error_format(err, ERROR_EXISTS, "Cannot rename %s to %s. %s already exists",
                     identifier_format(claimant.from, &from), to.text, kind);
    else
        error_format(err, ERROR_EXISTS, "%s%s already exists: %s", kind,
                     by_view == claimant.is_view ? "" : " with same name", to.text);
    if (strcmp(other_name, wanted.name) != 0)
        error_format_hint(err, "It is spelt \"%s\", and letter case does not count.", other_name);
    return false;
}

/* Call with `index` held. */
static bool check_identifier(struct catalog *catalog, struct identifier wanted,
                             struct claimant claimant, struct error *err)
{
    struct name_key storage;
    struct bytes key = names_key(wanted.namespace_name, wanted.name, &storage);
    const struct view_row *view = map_get(&catalog->views, key);
    if (view && (view->id != claimant.id || strcmp(view->name, wanted.name) == 0))
        return refuse_taken(wanted, claimant, true, view->name, err);
    const struct topic *other = map_get(&catalog->by_table, key);
    if (other && !other->settings.has_table) {
        error_set(err, ERROR_EXISTS, "the plain stream \"%s\" has that name", other->name);
        return error_hint(err, "Choose another name, or drop the stream.");
    }
    if (other && (other->id != claimant.id || strcmp(other->table_name, wanted.name) == 0))
        return refuse_taken(wanted, claimant, false, other->table_name, err);

    char topic[NAME_BYTES];
    names_topic(wanted, topic);
    other = map_get(&catalog->by_flat, names_flat_key(topic, &storage));
    if (claimant.is_view || !other || other->id == claimant.id)
        return true;
    error_set(err, ERROR_EXISTS, "the table's topic \"%s\" would clash with topic \"%s\"", topic,
              other->name);
    return error_hint(err, "Choose another name. In a topic's name letter case does not count, "
                           "and dots after the first count as \"_\".");
}

bool clashes_check_identifier(struct catalog *catalog, struct identifier identifier,
                              struct claimant claimant, struct error *err)
{
    TRY(catalog_check_namespace(catalog, identifier.namespace_name, err));
    TRY(identifier_check(identifier, err));
    pthread_mutex_lock(&catalog->index);
    bool ok = check_identifier(catalog, identifier, claimant, err);
    pthread_mutex_unlock(&catalog->index);
    return ok;
}

void catalog_set_room(struct catalog *catalog, size_t topics_max, size_t partitions_max)
{
    catalog->topics_max = topics_max;
    catalog->partitions_max = partitions_max;
}

bool clashes_check_partitions(struct catalog *catalog, int32_t added_count, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    size_t partitions = catalog->partition_count + (size_t)added_count;
    pthread_mutex_unlock(&catalog->index);
    if (partitions <= catalog->partitions_max)
        return true;
    error_set(err, ERROR_LIMIT, "the node would have %zu partitions, and the limit is %zu",
              partitions, catalog->partitions_max);
    return error_hint(err,
                      "Ask for fewer, drop a topic, or raise the node setting partitions.max.");
}

bool clashes_check_room(struct catalog *catalog, int32_t partition_count, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    size_t topics = catalog->topic_count;
    pthread_mutex_unlock(&catalog->index);
    if (topics >= catalog->topics_max) {
        error_set(err, ERROR_LIMIT, "the node has its limit of %zu topics", catalog->topics_max);
        return error_hint(
            err, "Drop a topic that is no longer used, or raise the node setting topics.max.");
    }
    return clashes_check_partitions(catalog, partition_count, err);
}
