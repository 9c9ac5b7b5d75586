#include "jobs/mirror/schemas.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/map.h"
#include "client/client.h"
#include "iceberg/json.h"
#include "jobs/mirror/registry_link.h"

enum {
    FRAME_BYTES = 5,
    NOTICED_MAX = 16, /* past that, one look at all subjects is cheaper than one for each id */
    REFERENCE_DEPTH_MAX = 64,
    /* An id so far past the source's highest that it lacks is taken for bytes that only look
       framed. */
    FAR_IDS = 100000,
    SETTLED_IDS_MAX = 1 << 20,
    REFUSALS_SHOWN_MAX = 20,
};

struct schemas {
    struct registry_link source, own;
    bool is_dry_run;
    bool is_importing;  /* the mode has been set in this round */
    struct arena arena; /* for this round's paths */
    json_t *copied;     /* by the path of a version: whether it is deleted here */
    json_t *subjects;   /* by their paths' segment */
    json_t *refusals;
    struct map settled_ids;
    int32_t highest_id;
    int32_t last_id; /* that was noticed */
    int32_t noticed[NOTICED_MAX + 1];
    size_t noticed_count;
};

static bool open_own(struct client *node, struct registry_link *link, struct error *err)
{
    char *url = mem_printf("%s/registry", client_url(node));
    bool ok = registry_link_open(link, url, NULL, err);
    if (ok)
        client_lend_route(node, link->curl);
    if (ok && client_authorization(node)) /* libcurl has the list's head, which stays. */
        curl_slist_append(link->headers, client_authorization(node));
    free(url);
    return ok;
}

bool schemas_open(struct client *node, const char *url, const json_t *credentials, bool is_dry_run,
                  struct schemas **out, struct error *err)
{
    if (!url)
        return true;
    struct schemas *schemas = *out = mem_alloc(sizeof *schemas);
    *schemas = (struct schemas){.is_dry_run = is_dry_run,
                                .copied = json_object(),
                                .subjects = json_object(),
                                .refusals = json_array()};
    return registry_link_open(&schemas->source, url, credentials, err) &&
           open_own(node, &schemas->own, err);
}

void schemas_close(struct schemas *schemas)
{
    if (!schemas)
        return;
    registry_link_close(&schemas->source);
    registry_link_close(&schemas->own);
    arena_free(&schemas->arena);
    json_decref(schemas->copied);
    json_decref(schemas->subjects);
    json_decref(schemas->refusals);
    map_free(&schemas->settled_ids, NULL);
    free(schemas);
}

static const char *escape(struct schemas *schemas, const char *subject)
{
    struct buffer text = {0};
    client_escape(&text, subject);
    const char *copy = arena_strdup(&schemas->arena, buffer_string(&text));
    buffer_free(&text);
    return copy;
}

/* `*out` is NULL for what the registry does not have. */
PRINTF(4)
static bool get(struct registry_link *link, json_t **out, struct error *err, const char *format,
                ...)
{
    struct buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&path, format, arguments);
    va_end(arguments);
    *out = NULL;
    bool ok = registry_link_call(link, "GET", buffer_string(&path), NULL, out, err) ||
              err->code == ERROR_NOT_FOUND;
    buffer_free(&path);
    return ok;
}

static bool set_mode(struct registry_link *own, const char *mode, struct error *err)
{
    return registry_link_call(own, "PUT", "/mode?force=true", json_pack("{s:s}", "mode", mode),
                              NULL, err);
}

static bool begin_import(struct schemas *schemas, struct error *err)
{
    if (schemas->is_importing || schemas->is_dry_run)
        return true;
    return schemas->is_importing = set_mode(&schemas->own, "IMPORT", err);
}

/* What an import would say, from a look-up under a subject that has the id here. */
static bool check_clash(struct schemas *schemas, json_t *version, struct error *err)
{
    int32_t id = json_id_at(version, "id");
    json_t *uses = NULL;
    json_t *found = NULL;
    TRY(get(&schemas->own, &uses, err, "/schemas/ids/%d/versions?deleted=true", id));
    const char *subject = json_text_at(json_array_get(uses, 0), "subject");
    bool ok = !subject ||
              registry_link_call(&schemas->own, "POST",
                                 arena_printf(&schemas->arena, "/subjects/%s?deleted=true",
                                              escape(schemas, subject)),
                                 json_incref(version), &found, err) ||
              err->code == ERROR_NOT_FOUND || err->code == ERROR_INVALID;
    if (ok && subject && json_id_at(found, "id") != id)
        ok = error_set(err, ERROR_EXISTS, "the id %d belongs to another schema", id);
    json_decref(found);
    json_decref(uses);
    return ok;
}

static bool import(struct schemas *schemas, const char *subject, json_t *version, struct error *err)
{
    const char *path =
        arena_printf(&schemas->arena, "/subjects/%s/versions", escape(schemas, subject));
    if (schemas->is_dry_run
            ? check_clash(schemas, version, err)
            : begin_import(schemas, err) &&
                  registry_link_call(&schemas->own, "POST", path, json_incref(version), NULL, err))
        return true;
    error_format_context(err, "cannot copy version %d of subject \"%.200s\"",
                         json_id_at(version, "version"), subject);
    if (err->code == ERROR_EXISTS)
        return error_hint(err, "Records would be read with the wrong schema. Mirror into a node "
                               "whose registry has only this source's schemas.");
    TRY(err->code == ERROR_INVALID);
    log_error(err, "a mirror leaves a schema out");
    if (json_array_size(schemas->refusals) < REFUSALS_SHOWN_MAX)
        json_array_append_new(schemas->refusals, json_string(err->message));
    return true;
}

static const char *version_path(struct schemas *schemas, const char *subject, int32_t number)
{
    return arena_printf(&schemas->arena, "/subjects/%s/versions/%d", escape(schemas, subject),
                        number);
}

static bool copy_each(struct schemas *schemas, const json_t *uses, int depth, struct error *err);

static bool copy_version(struct schemas *schemas, const char *subject, int32_t number, int depth,
                         struct error *err)
{
    const char *path = version_path(schemas, subject, number);
    /* Another context has ids of its own, which records do not tell apart. */
    if (json_object_get(schemas->copied, path) || strncmp(subject, ":.", 2) == 0)
        return true;
    if (depth > REFERENCE_DEPTH_MAX)
        return error_set(err, ERROR_LIMIT, "the references of \"%s\" go more than %d deep", subject,
                         REFERENCE_DEPTH_MAX);
    json_t *version = NULL;
    TRY(get(&schemas->source, &version, err, "%s?deleted=true", path));
    if (!version)
        return true;
    int32_t id = json_id_at(version, "id");
    bool ok = copy_each(schemas, json_object_get(version, "references"), depth + 1, err) &&
              import(schemas, subject, version, err);
    json_decref(version);
    TRY(ok);
    json_object_set_new(schemas->copied, path, json_false());
    json_object_set_new(schemas->subjects, escape(schemas, subject), json_true());
    map_put(&schemas->settled_ids, MAP_KEY(id), schemas);
    schemas->highest_id = id > schemas->highest_id ? id : schemas->highest_id;
    return true;
}

/* `uses` lists objects with a "subject" and a "version". */
static bool copy_each(struct schemas *schemas, const json_t *uses, int depth, struct error *err)
{
    for (size_t i = 0; i < json_array_size(uses); i++) {
        const json_t *use = json_array_get(uses, i);
        const char *subject = json_text_at(use, "subject");
        TRY(!subject || copy_version(schemas, subject, json_id_at(use, "version"), depth, err));
    }
    return true;
}

/* A version that another refers to cannot be deleted yet, and is tried again in a later round. */
static void hide_version(struct schemas *schemas, const char *path)
{
    struct error err;
    if (!schemas->is_dry_run && json_is_false(json_object_get(schemas->copied, path)) &&
        (registry_link_call(&schemas->own, "DELETE", path, NULL, NULL, &err) ||
         err.code == ERROR_NOT_FOUND))
        json_object_set_new(schemas->copied, path, json_true());
}

static bool copy_subject(struct schemas *schemas, const char *subject, struct error *err)
{
    const char *segment = escape(schemas, subject);
    json_t *all = NULL;
    json_t *live = NULL;
    /* In this order, so that a version which comes in between is not taken for a deleted one. */
    bool ok = get(&schemas->source, &all, err, "/subjects/%s/versions?deleted=true", segment) &&
              get(&schemas->source, &live, err, "/subjects/%s/versions", segment);
    for (size_t i = 0; ok && i < json_array_size(all); i++) {
        int32_t number = (int32_t)json_integer_value(json_array_get(all, i));
        bool is_live = false;
        for (size_t at = 0; at < json_array_size(live) && !is_live; at++)
            is_live = json_equal(json_array_get(live, at), json_array_get(all, i));
        ok = copy_version(schemas, subject, number, 0, err);
        if (ok && !is_live)
            hide_version(schemas, version_path(schemas, subject, number));
    }
    json_decref(live);
    json_decref(all);
    return ok;
}

static bool end_round(struct schemas *schemas, bool ok)
{
    arena_free(&schemas->arena);
    schemas->is_importing = false;
    schemas->noticed_count = 0;
    schemas->last_id = 0;
    return ok;
}

bool schemas_copy_all(struct schemas *schemas, struct error *err)
{
    if (!schemas)
        return true;
    json_t *subjects = NULL;
    bool ok = registry_link_call(&schemas->source, "GET", "/subjects?deleted=true", NULL, &subjects,
                                 err) &&
              (json_is_array(subjects) ||
               error_set(err, ERROR_UNAVAILABLE, "%s lists no subjects", schemas->source.url)) &&
              begin_import(schemas, err);
    for (size_t i = 0; ok && i < json_array_size(subjects); i++) {
        const char *subject = json_string_value(json_array_get(subjects, i));
        ok = !subject || copy_subject(schemas, subject, err);
    }
    json_decref(subjects);
    return end_round(schemas, ok);
}

void schemas_notice(struct schemas *schemas, struct bytes framed)
{
    if (!schemas || framed.size < FRAME_BYTES || framed.data[0] != 0)
        return;
    int32_t id = (int32_t)load_be32(framed.data + 1);
    if (id < 1 || id == schemas->last_id || schemas->noticed_count > NOTICED_MAX)
        return;
    schemas->last_id = id;
    for (size_t i = 0; i < schemas->noticed_count; i++)
        if (schemas->noticed[i] == id)
            return;
    if (!map_get(&schemas->settled_ids, MAP_KEY(id)))
        schemas->noticed[schemas->noticed_count++] = id;
}

bool schemas_copy_noticed(struct schemas *schemas, struct error *err)
{
    if (!schemas)
        return true;
    if (schemas->noticed_count > NOTICED_MAX)
        return schemas_copy_all(schemas, err);
    bool ok = true;
    for (size_t i = 0; ok && i < schemas->noticed_count; i++) {
        int32_t id = schemas->noticed[i];
        json_t *uses = NULL;
        ok = get(&schemas->source, &uses, err, "/schemas/ids/%d/versions?deleted=true", id) &&
             copy_each(schemas, uses, 0, err);
        json_decref(uses);
        if (ok && id - schemas->highest_id > FAR_IDS &&
            schemas->settled_ids.count < SETTLED_IDS_MAX)
            map_put(&schemas->settled_ids, MAP_KEY(id), schemas);
    }
    return end_round(schemas, ok);
}

static bool copy_level(struct schemas *schemas, const char *segment, struct error *err)
{
    const char *path = arena_printf(&schemas->arena, "/config/%s", segment);
    json_t *theirs = NULL;
    json_t *ours = NULL;
    bool ok = get(&schemas->source, &theirs, err, "%s?defaultToGlobal=true", path) &&
              get(&schemas->own, &ours, err, "%s?defaultToGlobal=true", path);
    json_t *level = json_object_get(theirs, "compatibilityLevel");
    if (ok && level && !json_equal(level, json_object_get(ours, "compatibilityLevel")))
        ok = registry_link_call(&schemas->own, "PUT", path,
                                json_pack("{s:O}", "compatibility", level), NULL, err);
    json_decref(theirs);
    json_decref(ours);
    return ok;
}

bool schemas_copy_levels(struct schemas *schemas, struct error *err)
{
    if (!schemas)
        return true;
    const char *segment;
    json_t *value;
    json_object_foreach(schemas->subjects, segment, value)
        TRY(copy_level(schemas, segment, err));
    return end_round(schemas, true);
}

void schemas_describe(const struct schemas *schemas, json_t *notes)
{
    if (!schemas)
        return;
    size_t versions = json_object_size(schemas->copied);
    size_t subjects = json_object_size(schemas->subjects);
    json_array_append_new(notes, json_sprintf("schemas: %zu version%s of %zu subject%s", versions,
                                              versions == 1 ? "" : "s", subjects,
                                              subjects == 1 ? "" : "s"));
    json_array_extend(notes, schemas->refusals);
}

bool schemas_end_import(struct client *node, struct error *err)
{
    struct registry_link own = {0};
    bool ok = open_own(node, &own, err) && set_mode(&own, "READWRITE", err);
    registry_link_close(&own);
    return ok;
}
