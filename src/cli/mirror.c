#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "scheduler/scheduler.h"

static void print_plan(const json_t *answer, struct arena *arena)
{
    const json_t *topics = json_object_get(answer, "topics");
    struct grid grid = {.layout = "lrr", .indent = "  "};
    if (json_array_size(topics) > 0)
        grid_row(&grid, "TOPIC", "PARTITIONS", "OFFSETS TO COPY");
    size_t index;
    json_t *topic;
    json_array_foreach(topics, index, topic)
        grid_row(&grid, answer_text(topic, "name"),
                 display_count(arena, answer_integer(topic, "partitions")),
                 display_count(arena, answer_integer(topic, "lag_records")));
    grid_print(&grid);
}

static void add_notes(const json_t *holder, struct grid *grid)
{
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(holder, "notes"), index, item)
        if (json_is_string(item))
            grid_row(grid, "note", json_string_value(item));
    json_array_foreach(json_object_get(holder, "obstacles"), index, item) {
        grid_row(grid, "obstacle", answer_text(item, "message"));
        if (*answer_text(item, "hint"))
            grid_row(grid, "", answer_text(item, "hint"));
    }
}

static void print(json_t *answer, struct arena *arena)
{
    const char *result = answer_text(answer, "result");
    printf("%s: %s\n", answer_text(answer, "name"),
           strcmp(result, "valid") == 0     ? "can go ahead; nothing was changed"
           : strcmp(result, "refused") == 0 ? "cannot go ahead as it is"
                                            : result);
    print_plan(answer, arena);
    struct grid grid = {.layout = "ll", .indent = "  "};
    add_notes(answer, &grid);
    size_t index;
    json_t *step;
    json_array_foreach(json_object_get(answer, "steps"), index, step) {
        grid_row(&grid, answer_text(step, "task"), answer_text(step, "summary"));
        add_notes(json_object_get(step, "details"), &grid);
    }
    grid_print(&grid);
}

static bool refuse_options(const struct invocation *call, const char *const *names,
                           const char *reason, struct error *err)
{
    for (; *names; names++)
        if (option_given(call, *names))
            return error_set(err, ERROR_INVALID, "--%s %s", *names, reason);
    return true;
}

static bool fill_definition(const struct invocation *call, json_t *body, struct error *err)
{
    TRY(refuse_options(call, (const char *const[]){"quiet-for", "force", NULL}, "needs --promote",
                       err));
    if (call->operand_count < 2) {
        error_set(err, ERROR_INVALID, "a mirror needs its source's brokers, or --promote");
        return error_hint(err, "Write them as kafka1:9092,kafka2:9092.");
    }
    const char *file = option_value(call, "config");
    const char *registry = option_value(call, "registry");
    char real[PATH_MAX];
    /* The node has another working folder. An absolute path keeps its links, which may be moved. */
    if (file && file[0] != '/') {
        if (!realpath(file, real))
            return error_set(err, ERROR_INVALID, "--config: there is no file %s", file);
        file = real;
    }
    json_object_update_new(body, json_pack("{s:{}, s:b, s:b}", "settings", "replace",
                                           option_given(call, "replace"), "skip_lost",
                                           option_given(call, "skip-lost")));
    return definition_put(body, "brokers", call->operands[1], err) &&
           definition_put_list(call, "topics", ",", body, err) &&
           definition_put_list(call, "exclude", ",", body, err) &&
           (!file || definition_put(body, "config_file", file, err)) &&
           (!registry || definition_put(body, "registry", registry, err)) &&
           option_pairs(call, "set", json_object_get(body, "settings"), err);
}

static bool fill_promotion(const struct invocation *call, json_t *body, struct error *err)
{
    static const char *const others[] = {"topics", "exclude",   "config",  "registry",
                                         "set",    "skip-lost", "replace", NULL};
    TRY(refuse_options(call, others, "does not go with --promote", err));
    if (call->operand_count > 1)
        return error_set(err, ERROR_INVALID, "--promote takes only the mirror's name");
    const char *quiet = option_value(call, "quiet-for");
    int64_t quiet_ms = 0;
    TRY(!quiet || units_parse_duration(quiet, &quiet_ms, err));
    json_object_update_new(body, json_pack("{s:b, s:o*}", "force", option_given(call, "force"),
                                           "quiet_ms", quiet ? json_integer(quiet_ms) : NULL));
    return true;
}

static enum exit_status run(const struct invocation *call)
{
    bool promotes = option_given(call, "promote");
    json_t *body = json_pack("{s:b}", "dry_run", option_given(call, "dry-run"));
    struct error err;
    if (!job_check_name(call->operands[0], &err) ||
        !(promotes ? fill_promotion : fill_definition)(call, body, &err)) {
        json_decref(body);
        return command_misuse(call, &err);
    }
    char *path = mem_printf("/api/v1/mirrors/%s%s", call->operands[0], promotes ? "/promote" : "");
    struct remote_call remote = {promotes ? "POST" : "PUT", NULL, body, print};
    enum exit_status status = remote_run_long_at(call, path, &remote);
    free(path);
    return status;
}

static const struct command_option options[] = {
    {"topics", "GLOB", "the topics to follow; by default all that do not start with _", true},
    {"exclude", "GLOB", "topics to leave out", true},
    {"config", "FILE", "on the node's machine: librdkafka's properties for TLS and SASL", false},
    {"registry", "URL", "the source's Schema Registry, whose schemas and ids are copied", false},
    SET_OPTION,
    {"skip-lost", NULL, "go on past records that the source deleted before they were copied",
     false},
    {"replace", NULL, "change the definition of a mirror that exists", false},
    {"promote", NULL, "drain the source, carry group positions over and open the topics", false},
    {"quiet-for", "DURATION", "with --promote: how long the source must get no record; 5s", false},
    {"force", NULL, "with --promote: open the topics as they are, without the source", false},
    {"dry-run", NULL, "only show what would be done, and what stands in the way", false},
    {0},
};

const struct command command_mirror = {
    .name = "mirror",
    .operands = "NAME [BROKERS]",
    .operands_min = 1,
    .operands_max = 2,
    .summary = "Follow topics of a Kafka cluster, or take over from it",
    .details = "Partitions and offsets stay the same. Only the mirror writes to its topics, until\n"
               "--promote. `tarn jobs show NAME` has its lag.",
    .example = "tarn mirror old kafka1:9092 --topics 'shop.*' --registry http://registry:8081\n"
               "tarn mirror old --promote",
    .options = options,
    .run = run,
};
