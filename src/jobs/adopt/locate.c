/* Finds a table's current metadata file. */
#include <ctype.h>
#include <stdlib.h>

#include "iceberg/json.h"
#include "jobs/adopt/steps.h"
#include "outside/outside.h"

#define SOURCES_HINT                                                                               \
    "Give the table's catalog, its current .metadata.json file, or the folder of a Hadoop "        \
    "table, which is above its metadata/."

bool adopt_check_place(const struct store *store, const char *uri, struct error *err)
{
    if (store_is_outer(store, uri))
        return true;
    if (!*store_name(uri)) {
        error_set(err, ERROR_FORBIDDEN, "\"%.300s\" is neither a full path nor on S3", uri);
        return error_hint(err, "Check its spelling. tarn reads tables in folders and on S3 only.");
    }
    error_set(err, ERROR_FORBIDDEN, "\"%.300s\" is not under any of storage.roots", uri);
    return error_hint(err, "Start the node with --set storage.roots=FOLDER,... for folders above "
                           "all of the table's files, and outside the node's own.");
}

static bool is_metadata_name(const char *name)
{
    const char *rest = strstr(name, ".metadata.json");
    return rest && (strcmp(rest, ".metadata.json") == 0 || strcmp(rest, ".metadata.json.gz") == 0);
}

/* Hadoop's tables name their files "v7.metadata.json", and catalogs "00007-UUID.metadata.json".
 * -1 for a name of neither kind. */
static long long version_of(const char *name)
{
    const char *digits = name + (name[0] == 'v');
    char *end = NULL;
    long long version = strtoll(digits, &end, 10);
    return isdigit((unsigned char)*digits) && *end == (digits == name ? '-' : '.') ? version : -1;
}

/* For the newest file of one of those kinds. */
struct search {
    bool is_hadoops;
    long long version; /* to beat */
    char *name;
    bool has_others;
};

static void consider(void *context, const char *name, bool is_folder)
{
    struct search *search = context;
    if (is_folder || !is_metadata_name(name))
        return;
    if (version_of(name) < 0 || (name[0] == 'v') != search->is_hadoops) {
        search->has_others = true;
    } else if (version_of(name) > search->version) {
        free(search->name);
        search->name = mem_strdup(name);
        search->version = version_of(name);
    }
}

char *adopt_find_newer(struct store *store, const char *file)
{
    const char *name = strrchr(file, '/') + 1;
    char *folder = mem_copy(file, (size_t)(name - 1 - file));
    struct search search = {.is_hadoops = name[0] == 'v', .version = version_of(name)};
    struct error ignored; /* The right to read a file may come without that to list. */
    if (search.version >= 0)
        (void)store_list(store, folder, consider, &search, &ignored);
    free(folder);
    return search.name;
}

/* version-hint.text may lag behind, and Hadoop's readers too look past it: so the highest counts.
 * Among a catalog's files the highest may be of a commit that failed, so none is guessed. */
static bool search_folder(struct store *store, const char *source, char **out, struct error *err)
{
    size_t size = strlen(source);
    while (size > 0 && source[size - 1] == '/')
        size--;
    char *folder = mem_printf("%.*s/metadata", (int)size, source);
    struct search search = {.is_hadoops = true, .version = -1};
    bool ok =
        adopt_check_place(store, folder, err) && store_list(store, folder, consider, &search, err);
    if (!ok && err->code == ERROR_IO && !*err->hint)
        error_format_hint(err, SOURCES_HINT);
    if (ok && search.name) {
        *out = mem_printf("%s/%s", folder, search.name);
    } else if (ok) {
        error_format(err, ERROR_INVALID,
                     search.has_others
                         ? "only its catalog knows which file of \"%.300s\" is current"
                         : "\"%.300s\" has no table's metadata",
                     folder);
        ok = error_hint(err, SOURCES_HINT);
    }
    free(search.name);
    free(folder);
    return ok;
}

static bool is_catalog(const char *source)
{
    static const char *const schemes[] = {"http://", "https://", "thrift://"};
    for (size_t i = 0; i < ARRAY_COUNT(schemes); i++)
        if (strncmp(source, schemes[i], strlen(schemes[i])) == 0)
            return true;
    return !strchr(source, '/');
}

static bool ask_catalog(const json_t *order, char **out, struct error *err)
{
    const char *name = json_text_at(order, json_object_get(order, "table") ? "table" : "topic");
    const char *dot = strrchr(name, '.');
    struct outside *outside = NULL;
    TRY(outside_open(json_text_at(order, "source"), json_object_get(order, "catalogs"), &outside,
                     err));
    char *space = dot ? mem_copy(name, (size_t)(dot - name)) : mem_strdup("default");
    bool ok = outside_locate(outside, space, dot ? dot + 1 : name, out, NULL, err);
    free(space);
    outside_close(outside);
    if (ok || err->code != ERROR_NOT_FOUND)
        return ok;
    error_set(err, ERROR_INVALID, "that catalog has no table \"%s\"", name);
    return error_hint(err, "Give its name there with --table NAMESPACE.TABLE.");
}

bool adopt_locate(struct store *store, const json_t *order, char **out, struct error *err)
{
    const char *source = json_text_at(order, "source");
    if (is_catalog(source))
        return ask_catalog(order, out, err);
    if (json_object_get(order, "table"))
        return error_set(err, ERROR_INVALID, "a table's name goes only with a catalog");
    if (!is_metadata_name(strrchr(source, '/')))
        return search_folder(store, source, out, err);
    *out = mem_strdup(source);
    return true;
}
