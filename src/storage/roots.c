/* URIs, and the roots under which the store may be used.
 *
 * A URI is a scheme and a name, with nothing escaped: PyIceberg, Hadoop and Iceberg's S3FileIO all
 * take the path as it stands. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "storage/internal.h"

#define FILE_SCHEME "file://"
#define BUCKET_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

enum {
    BUCKET_BYTES_MAX = 255,
    PREFIX_BYTES_MAX = 256, /* leaves room for tarn's own names within a key's 1,024 bytes */
};

static const char *after(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

const char *store_name(const char *uri)
{
    static const char *const schemes[] = {"s3://",  "s3a://", "s3n://",
                                          "oss://", "cos://", "cosn://"};
    const char *name = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(schemes); i++)
        if ((name = after(uri, schemes[i])))
            return *name == '/' ? "" : name;
    if (!(name = after(uri, FILE_SCHEME)) && !(name = after(uri, "file:")))
        name = uri;
    return *name == '/' ? name : "";
}

bool store_is_remote(const char *uri)
{
    return name_is_remote(store_name(uri));
}

static char *spell(const char *name)
{
    return mem_printf("%s%s", name_is_remote(name) ? "s3://" : FILE_SCHEME, name);
}

static bool check_readable(const char *name, struct error *err)
{
    bool usable = utf8_valid(bytes_of(name));
    /* PyIceberg cuts a URI at these two and drops line ends, and no escape is undone. */
    for (const char *at = name; usable && *at; at++)
        usable = *at != '#' && *at != '?' && (uint8_t)*at >= ' ';
    if (usable)
        return true;
    error_format(err, ERROR_INVALID, "Iceberg engines could not read tables in \"%s\"", name);
    return error_hint(err, "Use a folder whose full path is UTF-8 and has no \"#\", \"?\" or "
                           "control character.");
}

/* Whether `rest` is one or more of "/name", where no name is empty, "." or "..". */
static bool stays_below(const char *rest)
{
    do {
        if (*rest++ != '/')
            return false;
        size_t size = strcspn(rest, "/");
        if (size <= 2 && strspn(rest, ".") == size)
            return false;
        rest += size;
    } while (*rest);
    return true;
}

static bool is_below(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && stays_below(path + size);
}

static bool overlap(const char *a, const char *b)
{
    return strcmp(a, b) == 0 || is_below(a, b) || is_below(b, a);
}

static bool check_remote_root(const char *name, struct error *err)
{
    size_t bucket = strspn(name, BUCKET_CHARACTERS);
    const char *prefix = name + bucket;
    /* What stands before an "@" may be a key, so the text stays out of the message. */
    if (bucket == 0 || bucket > BUCKET_BYTES_MAX || *name == '.' || (*prefix && *prefix != '/')) {
        error_format(err, ERROR_INVALID, "the URL does not begin with the name of a bucket");
        return error_hint(err, "Write s3://BUCKET/PREFIX. The server goes in AWS_ENDPOINT_URL, and "
                               "the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
    }
    if (!*prefix || (stays_below(prefix) && strlen(prefix + 1) <= PREFIX_BYTES_MAX))
        return true;
    error_format(err, ERROR_INVALID, "\"%.300s\" cannot be a prefix", prefix + 1);
    return error_hint(err, "Give one of at most %d bytes, with no \"//\", \".\" or \"..\" in it.",
                      PREFIX_BYTES_MAX);
}

static bool check_root(const char *uri, const char *name, struct error *err)
{
    const char *scheme_end = strstr(uri, "://");
    if (name_is_remote(name))
        return check_remote_root(name, err) && check_readable(name, err);
    if (stays_below(name))
        return check_readable(name, err);
    if (scheme_end && !after(uri, "s3") && !after(uri, "file:") && *uri != '/')
        error_format(err, ERROR_UNSUPPORTED, "this version cannot reach \"%.*s://\" URLs",
                     (int)(scheme_end - uri), uri);
    else
        error_format(err, ERROR_INVALID, "\"%s\" is not the full path of a folder", uri);
    return error_hint(err, "Give one such as /srv/lake, with no \"..\" in it, or "
                           "s3://BUCKET/PREFIX.");
}

bool store_spell_root(const char *uri, char **out, struct error *err)
{
    char *name = mem_strdup(store_name(uri));
    for (size_t size = strlen(name); size > 1 && name[size - 1] == '/';)
        name[--size] = '\0';
    bool ok = check_root(uri, name, err);
    if (ok)
        *out = spell(name);
    free(name);
    return ok;
}

bool roots_is_own(const struct store *store, const char *name)
{
    return is_below(name, store_name(store->root));
}

const char *roots_find(const struct store *store, const char *name)
{
    if (roots_is_own(store, name))
        return store_name(store->root);
    if (overlap(name, store_name(store->root)) || (store->barred && overlap(name, store->barred)))
        return NULL;
    for (size_t i = 0; i < store->outer_count; i++)
        if (is_below(name, store->outer_roots[i]))
            return store->outer_roots[i];
    return NULL;
}

static bool add_root(struct store *store, char *uri, struct error *err)
{
    for (size_t size = strlen(uri); uri[size - 1] == ' ';)
        uri[--size] = '\0';
    char *root = NULL;
    TRY(store_spell_root(uri, &root, err));
    bool ok = store->s3 || !store_is_remote(root) ||
              error_set(err, ERROR_UNSUPPORTED, "this process cannot reach \"%s\"", root);
    if (ok)
        *ARRAY_PUSH(store->outer_roots, store->outer_count) = mem_strdup(store_name(root));
    free(root);
    return ok;
}

bool store_add_roots(struct store *store, const char *list, const char *barred, struct error *err)
{
    store->barred = barred ? mem_strdup(barred) : NULL;
    char *copy = mem_strdup(list);
    bool ok = true;
    for (char *rest = copy, *uri; ok && (uri = strsep(&rest, ","));) {
        uri += strspn(uri, " ");
        ok = !*uri || add_root(store, uri, err);
    }
    free(copy);
    return ok;
}

bool store_is_outer(const struct store *store, const char *uri)
{
    const char *name = store_name(uri);
    struct error ignored;
    return !roots_is_own(store, name) && roots_find(store, name) && check_readable(name, &ignored);
}

char *store_own_uri(const struct store *store, const char *uri)
{
    return roots_is_own(store, store_name(uri)) ? spell(store_name(uri)) : NULL;
}

bool store_is_under(const struct store *store, const char *uri, const char *folder)
{
    const char *above = store_name(folder);
    return roots_find(store, above) && is_below(store_name(uri), above);
}

bool store_check(const struct store *store, const char *uri, struct error *err)
{
    if (roots_find(store, store_name(uri)))
        return true;
    error_format(err, ERROR_FORBIDDEN, "\"%s\" is outside the store at \"%s\"", uri, store->root);
    return error_hint(err, "To use files elsewhere, list their folder in the node setting "
                           "storage.roots. If the data folder was moved, move it back.");
}

bool roots_admit(const struct store *store, const char *uri, const char **name, struct error *err)
{
    *name = store_name(uri);
    return store_check(store, uri, err);
}

bool store_local_path(const struct store *store, const char *uri, const char **out,
                      struct error *err)
{
    TRY(store_check(store, uri, err));
    if (store_is_remote(uri))
        return error_set(err, ERROR_UNSUPPORTED, "\"%s\" is not a local file", uri);
    *out = store_name(uri);
    return true;
}
