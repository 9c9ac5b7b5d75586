/* The rounds of an audit, and its part on the metastore and the journal. */
#include <stdlib.h>

#include "base/arena.h"
#include "iceberg/json.h"
#include "jobs/backup/inspect.h"
#include "journal/survey.h"
#include "metastore/image.h"
#include "stream/salvage.h"

#define REMEDY_METASTORE                                                                           \
    "Restore a backup. Or move metastore.db and metastore.db-wal aside, and run `tarn rebuild`."
#define REMEDY_PARCEL                                                                              \
    "Copy it from a backup's files/store/. Or delete its records, or lower retention.ms, to read " \
    "on after them."

enum { CUTS_TO_CONFIRM = 3, CUTS_MAX = 50 };

struct round {
    struct audit *audit;
    struct survey survey;
    struct arena arena;
    const char *suspect; /* the file that the survey is reading */
};

static const char *inside(struct round *round, const char *name)
{
    return arena_printf(&round->arena, "%s/%s", round->audit->origin->folder, name);
}

/* Fetches it for a keeper, unless it is missing. */
static bool fetch_changing(void *context, const char *path, struct error *err)
{
    struct round *round = context;
    struct keeper *keeper = round->audit->keeper;
    bool is_new = false;
    round->suspect = arena_strdup(&round->arena, path);
    if (!keeper ||
        keeper->fetch(keeper, &(struct wanted_file){.name = path, .nature = FILE_CHANGING}, &is_new,
                      err))
        return true;
    keeper->discard(keeper, path);
    return err->code == ERROR_NOT_FOUND && !keeper->failure.code;
}

static bool check_state(void *context, struct bytes state, struct error *err)
{
    (void)context;
    return stream_check_state(state, err);
}

static bool check_entry(void *context, const struct journal_entry *entry, bool is_replayed,
                        struct error *err)
{
    (void)context;
    return !is_replayed || stream_check_entry(entry, err);
}

struct part_of {
    struct survey *survey;
    const struct journal_part *part;
};

static bool check_part(struct audit *audit, const struct inspection *file, struct error *err)
{
    (void)audit;
    const struct part_of *of = file->subject;
    return journal_survey_check(of->survey, of->part, err);
}

static bool inspect_segment_index(struct round *round, const struct journal_part *part,
                                  struct error *err)
{
    struct audit *audit = round->audit;
    struct bytes key = bytes_of(arena_printf(&round->arena, "index %s", part->uri));
    char *path = NULL;
    bool ok =
        map_get(&audit->sound, key) || journal_survey_check_index(&round->survey, part, &path, err);
    if (ok)
        map_put(&audit->sound, key, audit);
    ok = ok || inspect_note(audit, path, "Delete it. It is rebuilt from its segment.", err);
    free(path);
    return ok;
}

static bool inspect_part(struct round *round, const struct journal_part *part, struct error *err)
{
    struct audit *audit = round->audit;
    if (audit->topic_count > 0 && !map_get(&audit->chosen, MAP_KEY(part->topic_id)))
        return true;
    /* Checking is not to chase what has come since it began. */
    if (!audit->keeper && audit->cut.has_end && !position_before(part->start, audit->first_end))
        return true;
    struct inspection file = {.uri = part->uri,
                              .size_bytes = part->size_bytes,
                              .nature = part->parcel ? FILE_FIXED : FILE_SEGMENT,
                              .remedy = part->parcel ? REMEDY_PARCEL : REMEDY_JOURNAL,
                              .check = check_part,
                              .subject = &(struct part_of){&round->survey, part}};
    TRY(inspect(audit, &file, err));
    return !audit->checks_indexes || part->parcel || part->is_replayed ||
           inspect_segment_index(round, part, err);
}

static bool inspect_journal(struct round *round, struct error *err)
{
    struct audit *audit = round->audit;
    struct survey *survey = &round->survey;
    for (size_t i = 0; i < survey->part_count; i++)
        TRY(inspect_part(round, &survey->parts[i], err));
    audit->journal_end = survey->end;
    audit->knows_journal_end =
        !audit->cut.has_end && audit->topic_count == 0 && audit->trouble_count == 0;
    return true;
}

struct choice {
    struct audit *audit;
    const char *name;
    bool is_found;
};

/* A companion has a higher id than its topic, and so comes later. */
static bool choose_row(void *context, const struct topic_row *row, struct error *err)
{
    (void)err;
    struct choice *choice = context;
    struct map *chosen = &choice->audit->chosen;
    bool is_named = strcmp(row->name, choice->name) == 0;
    choice->is_found |= is_named;
    if (is_named || map_get(chosen, MAP_KEY(row->source_id)))
        map_put(chosen, MAP_KEY(row->id), chosen);
    return true;
}

static bool choose_topics(struct audit *audit, struct error *err)
{
    for (size_t i = 0; i < audit->topic_count; i++) {
        struct choice choice = {audit, audit->topics[i], false};
        TRY(audit->metastore->list_topics(audit->metastore, choose_row, &choice, err));
        if (!choice.is_found) {
            error_set(err, ERROR_NOT_FOUND, "there is no topic \"%s\"", choice.name);
            return error_hint(err, "Name none to check all. A backup goes after --backup, and a "
                                   "stopped node's folder after --data.");
        }
    }
    return true;
}

static void drop_cut(struct audit *audit)
{
    if (audit->metastore)
        audit->metastore->close(audit->metastore);
    audit->metastore = NULL;
    buffer_free(&audit->cut.image);
}

static bool take_cut(struct audit *audit, struct error *err)
{
    drop_cut(audit);
    audit->counts.cuts++;
    TRY(audit->origin->cut(audit->origin, &audit->cut, err));
    if (audit->counts.cuts == 1)
        audit->first_end = audit->cut.end;
    if (audit->cut.image.size == 0)
        return error_set(err, ERROR_NOT_FOUND, "it is missing or empty");
    return metastore_open_image(io_system(), buffer_bytes(&audit->cut.image), &audit->metastore,
                                err) &&
           metastore_check(audit->metastore, err);
}

/* The checkpoint comes before the cut: a later one may have let go of records that the cut's tables
 * have yet to commit. */
static bool inspect_all(struct round *round, struct error *err)
{
    struct audit *audit = round->audit;
    round->survey.options = (struct survey_options){.io = &audit->lens.io,
                                                    .folder = inside(round, "journal"),
                                                    .store = audit->lens.store,
                                                    .context = round,
                                                    .state = check_state,
                                                    .before_list = fetch_changing,
                                                    .entry = check_entry};
    bool has_journal =
        fetch_changing(round, inside(round, FORMATS_NAME), err) &&
        fetch_changing(round, inside(round, "journal/" JOURNAL_CHECKPOINT_NAME), err) &&
        journal_survey_open(&round->survey, err);
    TRY(has_journal || inspect_note(audit, round->suspect, REMEDY_JOURNAL, err));
    bool has_catalog = take_cut(audit, err);
    if (!has_catalog && audit->origin->is_running && audit->cut.image.size == 0)
        return false;
    TRY(has_catalog ? choose_topics(audit, err)
                    : inspect_note(audit, inside(round, METASTORE_NAME), REMEDY_METASTORE, err));
    const struct position *end = audit->cut.has_end ? &audit->cut.end : NULL;
    TRY(!has_journal || journal_survey_list(&round->survey, end, err) ||
        inspect_note(audit, round->survey.options.folder, REMEDY_JOURNAL, err));
    /* Of what is new in a running node, tables' metadata is the first to go. In a stopped one the
     * tables are held against the journal's end. */
    bool is_running = audit->origin->is_running;
    return (!has_catalog || !is_running || inspect_catalog(audit, err)) &&
           (!has_journal || inspect_journal(round, err)) &&
           (!has_catalog || is_running || inspect_catalog(audit, err));
}

static bool has_damage(const json_t *findings)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (strcmp(json_text_at(json_array_get(findings, i), "state"), "damaged") == 0)
            return true;
    return false;
}

static bool run_round(struct audit *audit, struct error *err)
{
    struct round round = {.audit = audit};
    bool is_first = audit->counts.cuts == 0;
    if (audit->keeper)
        audit->keeper->begin_round(audit->keeper, has_damage(audit->findings));
    json_array_clear(audit->findings);
    map_free(&audit->troubled, NULL);
    bool ok = inspect_all(&round, err);
    /* A keeper must hear of all that this cut names, and has it at hand by now. */
    if (ok && audit->keeper && !is_first && json_array_size(audit->findings) == 0) {
        map_free(&audit->sound, NULL);
        for (size_t i = 0; ok && i < round.survey.part_count; i++)
            ok = !round.survey.parts[i].parcel || inspect_part(&round, &round.survey.parts[i], err);
        ok = ok && inspect_catalog(audit, err);
    }
    journal_survey_close(&round.survey);
    arena_free(&round.arena);
    return ok;
}

/* `streaks` says for each finding how many cuts in a row have had it. True if none is in doubt. */
static bool confirm(const json_t *findings, json_t **streaks)
{
    json_t *next = json_object();
    bool is_settled = true;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        char *key = json_dumps(json_array_get(findings, i), JSON_COMPACT);
        int64_t count = json_integer_at(*streaks, key, 0) + 1;
        json_set_integer(next, key, count);
        is_settled &= count >= CUTS_TO_CONFIRM;
        free(key);
    }
    json_decref(*streaks);
    *streaks = next;
    return is_settled;
}

static bool give_up(const struct audit *audit, struct error *err)
{
    error_set(err, ERROR_UNAVAILABLE,
              "%d times over, the node replaced files before they were read, such as \"%s\"",
              CUTS_MAX, json_text_at(json_array_get(audit->findings, 0), "file"));
    return error_hint(err, "Try again from a faster place or under less load, or raise live.lease "
                           "and journal.hot-bytes.");
}

bool audit_run(struct audit *audit, struct error *err)
{
    struct origin *origin = audit->origin;
    audit->findings = json_array();
    audit->outer_tables = json_array();
    audit->absent_indexes = json_array();
    json_t *streaks = NULL;
    bool ok = lens_open(&audit->lens, audit->keeper ? audit->keeper->source : origin->source,
                        origin->root, origin->outer_roots, err);
    for (bool is_settled = false; ok && !is_settled;) {
        ok = run_round(audit, err);
        /* Each commit replaces a key index's version. */
        bool awaits_index =
            json_array_size(audit->absent_indexes) > 0 && audit->counts.cuts < CUTS_TO_CONFIRM;
        is_settled = !origin->is_running || (confirm(audit->findings, &streaks) && !awaits_index);
        ok = ok && (is_settled || audit->counts.cuts < CUTS_MAX || give_up(audit, err));
    }
    json_decref(streaks);
    return ok;
}

void audit_free(struct audit *audit)
{
    drop_cut(audit);
    lens_close(&audit->lens);
    json_decref(audit->findings);
    json_decref(audit->outer_tables);
    json_decref(audit->absent_indexes);
    map_free(&audit->sound, NULL);
    map_free(&audit->troubled, NULL);
    map_free(&audit->chosen, NULL);
}
