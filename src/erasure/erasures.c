#include "erasure/erasures.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/dropped.h"
#include "catalog/units.h"
#include "erasure/order.h"
#include "iceberg/json.h"
#include "scheduler/kind.h"
#include "table/commit.h"
#include "table/redaction.h"

#define CONDITION_FILE "condition"

enum {
    ROW_VERSION = 1,
    WORTH = 1000000 /* before all maintenance */,
    BACK_OFF_MAX_MS = 30000,
    RETRY_MS = 1000
};

const char *const erasure_stage_names[ERASURE_STAGE_COUNT + 1] = {
    "commit", "search", "table", "changelog", "dead_letters", "leases", "sweep", "clean_up", "done",
};

struct erasures {
    struct scheduler *scheduler;
    const struct job_services *services;
    char *folder;
    struct erasure **all; /* the oldest first, but for those that were restored */
    size_t count;
    int64_t last_number;
    bool has_tidied;
};

struct erasure {
    struct job job;
    struct erasures *erasures;
    json_t *definition;
    json_t *found, *unreached;
    char *condition; /* NULL once it is of no more use, or if it is lost */
    int64_t finished_ms;
    int64_t stage_since_ms, due_ms; /* steady */
    struct call removal;
    struct error removal_error;
    enum erasure_stage stage;
    bool is_removing;
};

static struct erasure *erasure_of(const struct job *job)
{
    return CONTAINER_OF(job, struct erasure, job);
}

static int64_t defined(const struct erasure *erasure, const char *name)
{
    return json_integer_at(erasure->definition, name, 0);
}

uint64_t erasure_topic_id(const struct job *job)
{
    return (uint64_t)defined(erasure_of(job), "topic_id");
}

static char *folder_of(const struct erasures *erasures, int64_t number)
{
    return mem_printf("%s/%" PRId64, erasures->folder, number);
}

static bool needs_worker(const struct erasure *erasure)
{
    return erasure->stage < ERASURE_CLEAN_UP && erasure->stage != ERASURE_LEASES &&
           erasure->condition;
}

static void enter(struct erasure *erasure, enum erasure_stage stage)
{
    erasure->stage = stage;
    erasure->stage_since_ms = scheduler_steady_ms(erasure->erasures->scheduler);
    erasure->job.behind_since_ms = stage == ERASURE_DONE ? 0 : defined(erasure, "started_ms");
    job_set_worth(&erasure->job, needs_worker(erasure) ? WORTH : 0);
}

static void move_on(struct erasure *erasure, enum erasure_stage stage)
{
    enter(erasure, stage);
    job_store(&erasure->job);
}

/* Takes `definition`. */
static struct erasure *add(struct erasures *erasures, json_t *definition)
{
    struct erasure *erasure = mem_alloc(sizeof *erasure);
    *erasure = (struct erasure){.erasures = erasures,
                                .definition = definition,
                                .found = json_object(),
                                .unreached = json_array()};
    int64_t number = defined(erasure, "number");
    char *name = mem_printf("erase:%s:%" PRId64, json_text_at(definition, "table"), number);
    char *key = mem_printf("erase#%" PRId64, number);
    scheduler_add(erasures->scheduler, &erasure_kind, &erasure->job, name, key);
    free(key);
    free(name);
    *ARRAY_PUSH(erasures->all, erasures->count) = erasure;
    if (erasures->last_number < number)
        erasures->last_number = number;
    return erasure;
}

static void remove_erasure(struct erasure *erasure)
{
    struct erasures *erasures = erasure->erasures;
    job_remove(&erasure->job);
    size_t kept = 0;
    for (size_t i = 0; i < erasures->count; i++)
        if (erasures->all[i] != erasure)
            erasures->all[kept++] = erasures->all[i];
    erasures->count = kept;
    json_decref(erasure->definition);
    json_decref(erasure->found);
    json_decref(erasure->unreached);
    free(erasure->condition);
    free(erasure);
}

/* ---- Starting ---- */

static json_t *describe_part(const struct topic *topic)
{
    if (!topic)
        return json_null();
    return json_pack("{s:s, s:I, s:s, s:s, s:s, s:o}", "name", topic->name, "id",
                     (json_int_t)topic->id, "namespace", topic->namespace_name, "table",
                     topic->table_name, "folder", topic->own_folder, "settings",
                     json_deep_copy(topic->explicit_settings));
}

json_t *erasure_order(struct catalog *catalog, const struct topic *topic, const char *task,
                      const char *condition)
{
    const struct topic *changelog = catalog_find_companion(catalog, topic->id, COMPANION_CHANGELOG);
    const struct topic *letters =
        catalog_find_companion(catalog, topic->id, COMPANION_DEAD_LETTERS);
    json_t *order =
        json_pack("{s:s, s:s, s:o*, s:[o, o, o]}", "task", task, "where", condition, "defaults",
                  json_deep_copy(catalog_node_defaults(catalog)), "tables", describe_part(topic),
                  describe_part(changelog), describe_part(letters));
    topic_release(changelog);
    topic_release(letters);
    return order;
}

static void store_condition(struct call *call)
{
    struct erasure_wish *wish = CONTAINER_OF(call, struct erasure_wish, call);
    struct io *io = wish->erasures->services->runtime->io;
    struct error *err = &wish->error;
    char *folder = folder_of(wish->erasures, wish->number);
    char *path = mem_printf("%s/" CONDITION_FILE, folder);
    struct io_file *file = NULL;
    bool ok = io_remove_tree(io, folder, err) && io_make_folders(io, folder, err) &&
              io->open(io, path, IO_WRITE | IO_CREATE, &file, err) &&
              io->write(io, file, 0, bytes_of(wish->condition), err) && io->sync(io, file, err) &&
              io->sync_folder(io, folder, err);
    if (file)
        io->close(io, file);
    struct error ignored;
    if (ok)
        err->code = ERROR_NONE;
    else
        io_remove_tree(io, folder, &ignored);
    free(path);
    free(folder);
}

static void on_row_stored(struct job_request *storing)
{
    struct erasure_wish *wish = CONTAINER_OF(storing, struct erasure_wish, storing);
    wish->error = storing->error;
    wish->done(wish);
}

static void add_job(struct call *call)
{
    struct erasure_wish *wish = CONTAINER_OF(call, struct erasure_wish, call);
    struct erasures *erasures = wish->erasures;
    if (!wish->error.code && scheduler_is_stopping(erasures->scheduler))
        error_format(&wish->error, ERROR_UNAVAILABLE, "the node is stopping");
    if (wish->error.code) {
        wish->done(wish);
        return;
    }
    struct position cut = stream_topic_end(erasures->services->stream, wish->topic->id);
    struct erasure *erasure =
        add(erasures, json_pack("{s:i, s:I, s:s, s:I, s:I, s:I}", "version", ROW_VERSION, "number",
                                (json_int_t)wish->number, "table", wish->topic->name, "topic_id",
                                (json_int_t)wish->topic->id, "cut", (json_int_t)cut.opaque,
                                "started_ms", (json_int_t)scheduler_wall_ms(erasures->scheduler)));
    erasure->condition = mem_strdup(wish->condition);
    json_array_extend(erasure->unreached, wish->unreached);
    move_on(erasure, ERASURE_COMMIT);
    log_info("job \"%s\" has begun", erasure->job.name);
    wish->job = mem_strdup(erasure->job.name);
    wish->storing.done = on_row_stored;
    if (!scheduler_store(erasures->scheduler, &wish->storing, &wish->error))
        wish->done(wish);
}

static bool make_room(struct erasures *erasures, struct error *err)
{
    for (size_t i = 0; erasures->count >= ERASURES_MAX && i < erasures->count; i++)
        if (erasures->all[i]->stage == ERASURE_DONE)
            remove_erasure(erasures->all[i]);
    if (erasures->count < ERASURES_MAX)
        return true;
    error_set(err, ERROR_LIMIT, "%d erasures are under way", ERASURES_MAX);
    return error_hint(err, "Wait for one to end. One condition can name many people, with IN.");
}

static void note_folder(void *context, const char *name, bool is_folder)
{
    (void)is_folder;
    json_array_append_new(context, json_integer(strtoll(name, NULL, 10)));
}

/* Deletes the folders of jobs that were never stored. It blocks, but once, and finds next to none.
 */
static void tidy(struct erasures *erasures)
{
    struct io *io = erasures->services->runtime->io;
    json_t *numbers = json_array();
    struct error err;
    erasures->has_tidied = true;
    io->list(io, erasures->folder, note_folder, numbers, &err);
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        int64_t number = json_integer_value(json_array_get(numbers, i));
        bool is_used = false;
        for (size_t j = 0; j < erasures->count; j++)
            is_used |= defined(erasures->all[j], "number") == number;
        char *folder = folder_of(erasures, number);
        if (!is_used && !io_remove_tree(io, folder, &err))
            log_error(&err, "cannot delete the condition of an erasure");
        free(folder);
    }
    json_decref(numbers);
}

void erasure_start(struct scheduler *scheduler, struct erasure_wish *wish)
{
    struct erasures *erasures = wish->erasures = scheduler_state(scheduler, &erasure_kind);
    if (!make_room(erasures, &wish->error)) {
        wish->done(wish);
        return;
    }
    if (!erasures->has_tidied)
        tidy(erasures);
    wish->number = ++erasures->last_number;
    runtime_call(erasures->services->runtime, &wish->call, store_condition, add_job);
}

/* ---- Steps ---- */

static bool changes_files(const struct erasure *erasure)
{
    return needs_worker(erasure) && erasure->stage != ERASURE_COMMIT;
}

bool erasures_occupy(struct scheduler *scheduler, const struct topic *topic)
{
    const struct erasures *erasures = scheduler_state(scheduler, &erasure_kind);
    uint64_t id = topic->source_id ? topic->source_id : topic->id;
    for (size_t i = 0; i < erasures->count; i++) {
        const struct job *job = &erasures->all[i]->job;
        bool is_due = !job->is_paused && job->not_before_ms <= scheduler_steady_ms(scheduler);
        if (changes_files(erasures->all[i]) && (job->step || is_due) && erasure_topic_id(job) == id)
            return true;
    }
    return false;
}

const char *erasures_find_unfinished(struct scheduler *scheduler, uint64_t topic_id)
{
    const struct erasures *erasures = scheduler_state(scheduler, &erasure_kind);
    for (size_t i = 0; i < erasures->count; i++) {
        const struct erasure *erasure = erasures->all[i];
        if (erasure->stage != ERASURE_DONE && erasure_topic_id(&erasure->job) == topic_id)
            return erasure->job.name;
    }
    return NULL;
}

static bool is_maintained_now(struct scheduler *scheduler, const struct topic *topic)
{
    static const char *const suffixes[] = {"", CHANGELOG_SUFFIX, DEAD_LETTERS_SUFFIX};
    bool has_step = false;
    for (size_t i = 0; i < ARRAY_COUNT(suffixes); i++) {
        char *name = mem_printf(JOB_MAINTENANCE_PREFIX "%s%s", topic->name, suffixes[i]);
        struct job *job = NULL;
        struct error ignored;
        has_step |= scheduler_has(scheduler, name) &&
                    scheduler_find(scheduler, name, &job, &ignored) && job->step;
        free(name);
    }
    return has_step;
}

static const struct topic *find_topic(const struct erasure *erasure)
{
    return catalog_find_id(erasure->erasures->services->catalog, erasure_topic_id(&erasure->job));
}

static bool has_rival(const struct erasure *erasure)
{
    const struct erasures *erasures = erasure->erasures;
    for (size_t i = 0; i < erasures->count; i++) {
        const struct job *other = &erasures->all[i]->job;
        if (other->step && erasure_topic_id(other) == erasure_topic_id(&erasure->job))
            return true;
    }
    return false;
}

static bool is_ready(struct job *job)
{
    const struct erasure *erasure = erasure_of(job);
    const struct topic *topic = find_topic(erasure);
    bool ready = topic && !has_rival(erasure) &&
                 scheduler_steady_ms(job->scheduler) >= erasure->due_ms &&
                 !(changes_files(erasure) && is_maintained_now(job->scheduler, topic));
    topic_release(topic);
    return ready;
}

static json_t *begin(struct job *job, struct job_request *request)
{
    const struct erasure *erasure = erasure_of(job);
    const struct topic *topic = request || !needs_worker(erasure) ? NULL : find_topic(erasure);
    if (!topic)
        return NULL;
    json_t *order = erasure_order(erasure->erasures->services->catalog, topic,
                                  erasure_stage_names[erasure->stage], erasure->condition);
    char *folder = folder_of(erasure->erasures, defined(erasure, "number"));
    json_object_set_new(order, "folder", json_string(folder));
    free(folder);
    topic_release(topic);
    return order;
}

/* A transaction that was open when the job began holds its records back. */
static bool has_passed_cut(const struct erasure *erasure)
{
    const struct topic *topic = find_topic(erasure);
    struct stream_progress at = topic ? commit_read_progress(topic) : (struct stream_progress){0};
    topic_release(topic);
    return !position_before(at.open_since.opaque ? at.open_since : at.position,
                            (struct position){(uint64_t)defined(erasure, "cut")});
}

static void add_unreached(struct erasure *erasure, const json_t *more)
{
    for (size_t i = 0; i < json_array_size(more); i++) {
        bool is_known = false;
        for (size_t j = 0; j < json_array_size(erasure->unreached); j++)
            is_known |= json_equal(json_array_get(more, i), json_array_get(erasure->unreached, j));
        if (!is_known)
            json_array_append(erasure->unreached, json_array_get(more, i));
    }
}

static void end(struct job *job, struct job_request *request, const json_t *answer)
{
    (void)request;
    struct erasure *erasure = erasure_of(job);
    if (!answer)
        return;
    json_object_update(erasure->found, json_object_get(answer, "found"));
    add_unreached(erasure, json_object_get(answer, "unreached"));
    if (erasure->stage == ERASURE_COMMIT && !has_passed_cut(erasure))
        erasure->due_ms = scheduler_steady_ms(job->scheduler) + RETRY_MS;
    else
        move_on(erasure, erasure->stage + 1);
}

/* ---- The node's own stages ---- */

static void remove_folder(struct call *call)
{
    struct erasure *erasure = CONTAINER_OF(call, struct erasure, removal);
    struct io *io = erasure->erasures->services->runtime->io;
    char *folder = folder_of(erasure->erasures, defined(erasure, "number"));
    struct error *err = &erasure->removal_error;
    if (io_remove_tree(io, folder, err) &&
        (io_sync_parent(io, folder, err) || err->code == ERROR_NOT_FOUND))
        err->code = ERROR_NONE;
    free(folder);
}

static void finish(struct call *call)
{
    struct erasure *erasure = CONTAINER_OF(call, struct erasure, removal);
    struct job *job = &erasure->job;
    erasure->is_removing = false;
    if (erasure->removal_error.code) {
        job_fail(job, erasure_stage_names[ERASURE_CLEAN_UP], &erasure->removal_error);
        erasure->due_ms = scheduler_steady_ms(job->scheduler) + BACK_OFF_MAX_MS;
        return;
    }
    free(erasure->condition);
    erasure->condition = NULL;
    erasure->finished_ms = scheduler_wall_ms(job->scheduler);
    job_forgive(job);
    move_on(erasure, ERASURE_DONE);
    log_info("job \"%s\" is done", job->name);
}

static void give_up_on_table(struct erasure *erasure)
{
    json_array_append_new(
        erasure->unreached,
        json_pack(
            "{s:s, s:s}", "what",
            "The table was dropped for good before the job ended, so the rows may still lie in the "
            "journal's files, and in any files that the drop kept",
            "remedy",
            "The journal's go as they are trimmed or offloaded. Register kept files again, and "
            "erase there."));
    job_interrupt(&erasure->job);
    move_on(erasure, ERASURE_CLEAN_UP);
}

static int64_t lease_left_ms(const struct erasure *erasure)
{
    return tables_leased_ms(erasure->erasures->services->tables, erasure->stage_since_ms);
}

static void advance(struct erasure *erasure)
{
    const struct job_services *services = erasure->erasures->services;
    struct job *job = &erasure->job;
    if (erasure->stage < ERASURE_CLEAN_UP &&
        !catalog_keeps(services->catalog, erasure_topic_id(job)))
        give_up_on_table(erasure);
    if (erasure->stage == ERASURE_LEASES && lease_left_ms(erasure) == 0)
        move_on(erasure, ERASURE_SWEEP);
    if (erasure->stage == ERASURE_CLEAN_UP && !erasure->is_removing && job_is_stored(job) &&
        scheduler_steady_ms(job->scheduler) >= erasure->due_ms) {
        erasure->is_removing = true;
        runtime_call(services->runtime, &erasure->removal, remove_folder, finish);
    }
    if (erasure->stage < ERASURE_CLEAN_UP && !erasure->condition && !job->is_failing) {
        struct error err;
        error_format(&err, ERROR_EXISTS, "its condition is lost, as after a restore");
        error_format_hint(&err, "Drop this job, and run `tarn erase` again.");
        job_fail(job, erasure_stage_names[erasure->stage], &err);
    }
}

static void tick(void *state)
{
    struct erasures *erasures = state;
    if (!erasures->has_tidied)
        tidy(erasures);
    for (size_t i = 0; i < erasures->count && !scheduler_is_stopping(erasures->scheduler); i++)
        if (erasures->all[i]->stage != ERASURE_DONE)
            advance(erasures->all[i]);
}

/* ---- The rest of the kind ---- */

static void *open_erasures(struct scheduler *scheduler, const struct job_services *services)
{
    struct erasures *erasures = mem_alloc(sizeof *erasures);
    *erasures = (struct erasures){.scheduler = scheduler,
                                  .services = services,
                                  .folder = mem_printf("%s/erasures", services->data_folder)};
    return erasures;
}

static void close_erasures(void *state)
{
    struct erasures *erasures = state;
    while (erasures->count > 0)
        remove_erasure(erasures->all[erasures->count - 1]);
    free(erasures->all);
    free(erasures->folder);
    free(erasures);
}

static char *load_condition(const struct erasure *erasure)
{
    char *folder = folder_of(erasure->erasures, defined(erasure, "number"));
    char *path = mem_printf("%s/" CONDITION_FILE, folder);
    struct buffer text = {0};
    struct error ignored;
    bool ok = io_read_file(erasure->erasures->services->runtime->io, path,
                           ERASURE_CONDITION_BYTES_MAX, &text, &ignored);
    char *condition = ok ? mem_strdup(buffer_string(&text)) : NULL;
    buffer_free(&text);
    free(path);
    free(folder);
    return condition;
}

static struct job *restore(void *state, const json_t *definition, const json_t *progress)
{
    struct erasure *erasure = add(state, json_deep_copy(definition));
    const char *name = json_text_at(progress, "stage");
    int stage = ERASURE_COMMIT;
    struct error ignored;
    (void)units_parse_choice(name ? name : "", erasure_stage_names, &stage, &ignored);
    json_object_update(erasure->found, json_object_get(progress, "found"));
    add_unreached(erasure, json_object_get(progress, "unreached"));
    erasure->finished_ms = json_integer_at(progress, "finished_ms", 0);
    if (stage < ERASURE_CLEAN_UP && defined(erasure, "version") == ROW_VERSION)
        erasure->condition = load_condition(erasure);
    enter(erasure, (enum erasure_stage)stage);
    return &erasure->job;
}

static json_t *definition(const struct job *job)
{
    return json_incref(erasure_of(job)->definition);
}

static json_t *progress(const struct job *job)
{
    const struct erasure *erasure = erasure_of(job);
    return json_pack("{s:s, s:O, s:O, s:I}", "stage", erasure_stage_names[erasure->stage], "found",
                     erasure->found, "unreached", erasure->unreached, "finished_ms",
                     (json_int_t)erasure->finished_ms);
}

/* NULL unless it waits for something that the user may want to know of. */
static const char *find_obstacle(const struct erasure *erasure)
{
    const struct topic *topic = find_topic(erasure);
    topic_release(topic);
    if (erasure->stage >= ERASURE_CLEAN_UP)
        return NULL;
    if (!topic)
        return "its table, which is dropped, to be brought back or purged";
    if (erasure->stage == ERASURE_LEASES)
        return "live.lease to pass, so that the queries under way can finish";
    return erasure->stage == ERASURE_COMMIT && erasure->due_ms ? "an open transaction to end"
                                                               : NULL;
}

static json_t *details(const struct job *job)
{
    const struct erasure *erasure = erasure_of(job);
    json_t *details = progress(job);
    json_object_update_new(
        details,
        json_pack("{s:O, s:b, s:s?, s:I}", "table", json_object_get(erasure->definition, "table"),
                  "done", erasure->stage == ERASURE_DONE, "waits_for", find_obstacle(erasure),
                  "wait_ms",
                  (json_int_t)(erasure->stage == ERASURE_LEASES ? lease_left_ms(erasure) : 0)));
    return details;
}

static const char *hindrance(struct job *job)
{
    return erasure_of(job)->stage == ERASURE_DONE ? "done" : NULL;
}

static void rerun(struct job *job)
{
    erasure_of(job)->due_ms = 0;
}

static bool drop(struct job *job, struct error *err)
{
    struct erasure *erasure = erasure_of(job);
    struct erasures *erasures = erasure->erasures;
    if (erasure->is_removing)
        return error_set(err, ERROR_CONFLICT, "job \"%s\" is about to end", job->name);
    bool has_folder = erasure->stage != ERASURE_DONE;
    char *folder = folder_of(erasures, defined(erasure, "number"));
    remove_erasure(erasure);
    struct error failure;
    if (has_folder && !io_remove_tree(erasures->services->runtime->io, folder, &failure))
        log_error(&failure, "the condition of an erasure stays until the next start");
    free(folder);
    return true;
}

const struct job_kind erasure_kind = {
    .name = WORK_ERASURE,
    .back_off_max_ms = BACK_OFF_MAX_MS,
    .open = open_erasures,
    .restore = restore,
    .tick = tick,
    .close = close_erasures,
    .definition = definition,
    .progress = progress,
    .details = details,
    .hindrance = hindrance,
    .is_ready = is_ready,
    .begin = begin,
    .end = end,
    .rerun = rerun,
    .drop = drop,
};
