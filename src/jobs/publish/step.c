#include "jobs/publish/step.h"

#include <inttypes.h>
#include <stdlib.h>

#include "iceberg/adopted.h"
#include "iceberg/json.h"
#include "jobs/publish/commit.h"
#include "jobs/publish/mirror.h"

#define RESUME_HINT                                                                                \
    "Drop it there without purging, and tarn publishes afresh. Or choose another name with "       \
    "tarn.publish-as."

/* Whose the outside table is. */
enum standing {
    STANDING_ABSENT,
    STANDING_OURS,
    STANDING_OURS_UNREADABLE, /* its files went when the table was dropped or moved */
    STANDING_ADOPTED,         /* it is as tarn found it, when it adopted the table */
    STANDING_CHANGED,         /* it was ours, until another writer committed */
    STANDING_OTHER,
};

struct step {
    struct store *store;
    struct outside *outside;
    struct outside_name name;
    const char *task, *catalog, *owner, *place, *folder, *seen, *source_file;
    struct arena arena;

    struct metadata *source;
    struct outside_table there;
    bool takes_commits; /* a REST catalog */
    json_t *mirror;

    const char *result; /* the outside table's metadata file */
    const char *summary;
};

static bool is_text(const char *text, const char *expected)
{
    return text && strcmp(text, expected) == 0;
}

static bool has_mark(const struct step *step, const char *mark, const char *expected)
{
    return is_text(json_text_at(step->there.properties, mark), expected);
}

static const char *title(struct step *step)
{
    char *name = arena_printf(&step->arena, "%s.%s", step->name.space, step->name.table);
    for (char *at = name; (at = strchr(at, OUTSIDE_LEVEL_SEPARATOR));)
        *at = '.';
    return arena_printf(&step->arena, "\"%s\" in %s", name, step->catalog);
}

/* ---- Whose it is ---- */

static bool is_origin(const struct step *step)
{
    const json_t *origin =
        step->source ? json_object_get(metadata_json(step->source), MEMBER_ADOPTED) : NULL;
    return is_text(json_text_at(origin, "metadata-location"), step->there.location);
}

/* A catalog may add properties of its own to a commit, which only "seen" tells from a stranger's.
 */
static enum standing judge(const struct step *step)
{
    if (!step->there.location)
        return STANDING_OTHER;
    if (!has_mark(step, MARK_OWNER, step->owner))
        return is_origin(step) ? STANDING_ADOPTED : STANDING_OTHER;
    return is_text(step->seen, step->there.location) || mirror_is_intact(&step->there)
               ? STANDING_OURS
               : STANDING_CHANGED;
}

static bool look(struct step *step, enum standing *standing, struct error *err)
{
    if (outside_get(step->outside, step->name, &step->there, err)) {
        step->takes_commits = step->there.metadata != NULL;
        *standing = judge(step);
        return true;
    }
    *standing = STANDING_ABSENT;
    if (err->code != ERROR_CORRUPT)
        return err->code == ERROR_NOT_FOUND;
    /* Catalogs spell a URI's start in their own ways. */
    const char *path = step->folder + strcspn(step->folder, "/");
    const char *ours = arena_printf(&step->arena, "%s/metadata/", path + strspn(path, "/"));
    *standing = STANDING_OURS_UNREADABLE;
    return strstr(err->message, ours) != NULL;
}

/* For the log and the sequence number, which a metastore does not tell. */
static bool load_pointed(struct step *step, struct error *err)
{
    struct metadata *metadata = NULL;
    if (!metadata_load(step->store, step->there.location, &metadata, err))
        return err->code == ERROR_NOT_FOUND || err->code == ERROR_FORBIDDEN;
    step->there.metadata = json_incref((json_t *)metadata_json(metadata));
    metadata_free(metadata);
    return true;
}

static bool refuse(struct step *step, const char *reason, struct error *err)
{
    error_set(err, ERROR_EXISTS, "%s %s, and tarn leaves it as it is", title(step), reason);
    return error_hint(err, RESUME_HINT);
}

static bool refuse_changed(struct step *step, const struct outside_table *table, struct error *err)
{
    const char *slash = strrchr(table->location, '/');
    return refuse(step,
                  arena_printf(&step->arena, "has a foreign commit (%s)",
                               slash ? slash + 1 : table->location),
                  err);
}

/* ---- Publishing ---- */

static bool point(struct step *step, const char *expected, struct error *err)
{
    char *file = NULL;
    bool ok = mirror_write(step->mirror, &step->there, step->store, &file, err);
    if (ok) {
        json_t *parameters = mirror_parameters(step->mirror, file);
        ok =
            outside_point(step->outside, step->name,
                          &(struct outside_pointer){expected, file, step->mirror, parameters}, err);
        json_decref(parameters);
    }
    struct error ignored; /* What stays is an orphan. */
    if (ok)
        mirror_prune(step->there.metadata, step->mirror, step->store);
    else if (err->code == ERROR_INVALID || err->code == ERROR_FORBIDDEN)
        (void)store_delete(step->store, file, &ignored);
    step->result = arena_strdup(&step->arena, file);
    free(file);
    return ok;
}

/* A REST catalog may keep a copy of the file in place of the file. */
static bool register_anew(struct step *step, const char *expected, struct error *err)
{
    struct outside_table after = {0};
    TRY(point(step, expected, err) && outside_get(step->outside, step->name, &after, err));
    const json_t *log = json_object_get(after.metadata, "metadata-log");
    bool ok = after.location &&
              (mirror_is_intact(&after) || (after.metadata && json_array_size(log) == 0));
    if (ok)
        step->result = arena_strdup(&step->arena, after.location);
    outside_table_free(&after);
    return ok || error_set(err, ERROR_CONFLICT, "%s has changed meanwhile", title(step));
}

/* No requirement covers all that a commit can change, so one may have slipped in before ours. */
static bool follows_directly(const struct outside_table *before, const struct outside_table *after)
{
    const json_t *log = json_object_get(after->metadata, "metadata-log");
    return json_array_size(log) == 0 ||
           is_text(json_text_at(json_array_get(log, json_array_size(log) - 1), "metadata-file"),
                   before->location);
}

static bool send_commit(struct step *step, const json_t *commit, struct error *err)
{
    struct outside_table after = {0};
    if (!outside_update(step->outside, step->name, commit, &after, err)) {
        if (err->code == ERROR_EXISTS || err->code == ERROR_NOT_FOUND)
            err->code = ERROR_CONFLICT;
        return false;
    }
    bool ok = follows_directly(&step->there, &after) || mirror_is_intact(&after) ||
              refuse_changed(step, &after, err);
    if (ok)
        mirror_prune(step->there.metadata, after.metadata, step->store);
    step->result = arena_strdup(&step->arena, after.location);
    outside_table_free(&step->there);
    step->there = after;
    return ok && (commit_has_layout(after.metadata, step->mirror) ||
                  register_anew(step, after.location, err));
}

static bool update(struct step *step, struct error *err)
{
    TRY(step->takes_commits || load_pointed(step, err));
    if (json_integer_at(step->there.metadata, "last-sequence-number", 0) >
        json_integer_at(step->mirror, "last-sequence-number", 0))
        return refuse(step, "is ahead of tarn's table, as after a restore from a backup", err);
    if (!step->takes_commits)
        return point(step, step->there.location, err);
    json_t *commit = commit_plan(step->there.metadata, step->mirror);
    bool ok =
        commit ? send_commit(step, commit, err) : register_anew(step, step->there.location, err);
    json_decref(commit);
    return ok;
}

static bool publish(struct step *step, struct error *err)
{
    enum standing standing = STANDING_ABSENT;
    if (!metadata_load(step->store, step->source_file, &step->source, err)) {
        if (err->code == ERROR_NOT_FOUND) /* Later commits may have deleted it. */
            err->code = ERROR_CONFLICT;
        return false;
    }
    TRY(look(step, &standing, err));
    if (standing == STANDING_CHANGED)
        return refuse_changed(step, &step->there, err);
    if (standing == STANDING_OTHER)
        return refuse(step, "is a foreign table", err);
    if (strcmp(step->task, "probe") == 0)
        return true;

    step->mirror =
        mirror_make(step->source, step->owner, step->place,
                    standing == STANDING_ADOPTED || has_mark(step, MARK_ADOPTED, "true"));
    step->result = step->there.location;
    if (standing == STANDING_OURS &&
        has_mark(step, MARK_DIGEST,
                 json_text_at(json_object_get(step->mirror, "properties"), MARK_DIGEST)))
        return true;
    struct snapshot head;
    step->summary =
        metadata_current_snapshot(step->source, &head)
            ? arena_printf(&step->arena, "snapshot %" PRId64 " as %s", head.id, title(step))
            : arena_printf(&step->arena, "no rows yet, as %s", title(step));
    if (standing == STANDING_ABSENT || standing == STANDING_OURS_UNREADABLE)
        return register_anew(step, standing == STANDING_ABSENT ? NULL : step->folder, err);
    return update(step, err);
}

/* Under another place's mark, it is the same table by another spelling of its catalog or name. */
static bool withdraw(struct step *step, struct error *err)
{
    enum standing standing = STANDING_ABSENT;
    TRY(look(step, &standing, err));
    bool is_here = has_mark(step, MARK_PLACE, step->place);
    if (standing == STANDING_CHANGED || (is_here && has_mark(step, MARK_ADOPTED, "true"))) {
        step->summary = arena_printf(&step->arena,
                                     "%s stays, since it is not tarn's alone, but "
                                     "is no longer kept current",
                                     title(step));
        return true;
    }
    if (standing != STANDING_OURS_UNREADABLE && !(standing == STANDING_OURS && is_here))
        return true;
    step->summary = arena_printf(&step->arena, "%s is removed", title(step));
    return outside_remove(step->outside, step->name, step->there.location, err);
}

/* ---- The step ---- */

static bool run(struct step *step, struct map *catalogs, json_t *input, struct error *err)
{
    if (json_unpack(input, "{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s?s, s?s}", "task", &step->task,
                    "catalog", &step->catalog, "namespace", &step->name.space, "table",
                    &step->name.table, "owner", &step->owner, "place", &step->place, "folder",
                    &step->folder, "seen", &step->seen, "metadata", &step->source_file) != 0)
        return error_set(err, ERROR_PROTOCOL, "the input is not a step of publishing");
    if (!(step->outside = map_get(catalogs, bytes_of(step->catalog)))) {
        TRY(outside_open(step->catalog, json_object_get(input, "catalogs"), &step->outside, err));
        map_put(catalogs, bytes_of(step->catalog), step->outside);
    }
    return step->source_file ? publish(step, err) : withdraw(step, err);
}

bool job_publish(const struct job_site *site, struct map *catalogs, struct bytes input,
                 struct error *err)
{
    enum { CATALOGS_MAX = 16 };
    if (catalogs->count > CATALOGS_MAX)
        job_publish_close(catalogs);
    struct step step = {.store = site->store};
    struct buffer text = {0};
    json_t *json = json_loadb((const char *)input.data, input.size, 0, NULL);
    bool ok = run(&step, catalogs, json, err);
    if (ok) {
        json_t *answer = json_pack("{s:s*, s:s*}", "seen", step.result, "summary", step.summary);
        json_format(answer, &text);
        ok = site->write(buffer_bytes(&text), err);
        json_decref(answer);
    }
    buffer_free(&text);
    json_decref(step.mirror);
    outside_table_free(&step.there);
    metadata_free(step.source);
    arena_free(&step.arena);
    json_decref(json);
    return ok;
}

static void close_catalog(void *outside)
{
    outside_close(outside);
}

void job_publish_close(struct map *catalogs)
{
    map_free(catalogs, close_catalog);
}
