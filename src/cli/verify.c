#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/recovery.h"
#include "cli/remote.h"
#include "cli/serve.h"
#include "jobs/backup/archive.h"

static void print(const json_t *report, struct grid *grid, struct arena *arena)
{
    const json_t *findings = json_object_get(report, "findings");
    size_t count = json_array_size(findings);
    for (size_t i = 0; i < count; i++) {
        const json_t *finding = json_array_get(findings, i);
        display_lines(arena_printf(arena, "%s: %s", answer_text(finding, "state"),
                                   answer_text(finding, "file")),
                      "");
        if (*answer_text(finding, "owner"))
            grid_row(grid, "of", answer_text(finding, "owner"));
        grid_row(grid, "problem", answer_text(finding, "problem"));
        grid_row(grid, "remedy", answer_text(finding, "remedy"));
        grid_print(grid);
    }
    if (count > 0)
        printf("%s damaged, missing or unreadable\n",
               display_amount(arena, (int64_t)count, "file"));
    else
        printf("sound: %s in %s\n",
               display_amount(arena, answer_integer(report, "tables"), "table"),
               recovery_amount(report, "files", "bytes", arena));
    recovery_rows(grid, report, "absent_indexes", "no key index to check");
}

static bool is_backup(const char *folder)
{
    struct arena arena = {0};
    bool has_list = access(arena_printf(&arena, "%s/" ARCHIVE_LIST_NAME, folder), F_OK) == 0;
    arena_free(&arena);
    return has_list;
}

static bool read_order(const struct invocation *call, struct node_config *config,
                       struct verify_order *order, struct error *err)
{
    bool is_stopped = option_given(call, "data") || option_given(call, "config");
    order->backup = option_value(call, "backup");
    if (order->backup && is_stopped)
        return error_set(err, ERROR_INVALID, "--backup goes with neither --data nor --config");
    if (!is_stopped)
        return !option_given(call, "set") ||
               error_set(err, ERROR_INVALID, "--set needs --data or --config");
    TRY(serve_configure(call, config, err));
    order->config = config;
    order->backup = is_backup(config->data) ? config->data : NULL;
    return true;
}

static enum exit_status run(const struct invocation *call)
{
    struct node_config config;
    struct error err = {0};
    struct verify_order order = {.server = call->server,
                                 .topics = call->operands,
                                 .topic_count = call->operand_count,
                                 .progress = recovery_progress()};
    config_init(&config);
    if (!read_order(call, &config, &order, &err)) {
        config_free(&config);
        return command_misuse(call, &err);
    }
    json_t *report = recovery_report_new();
    bool ok = recovery_verify(&order, report, &err);
    config_free(&config);
    return recovery_finish(call, report, ok ? NULL : &err, print);
}

static const struct command_option options[] = {
    {"data", "DIR", "check a stopped node's data folder", false},
    {"config", "FILE", "that node's config file", false},
    {"set", "NAME=VALUE", "a setting of that node, such as storage.roots", true},
    {"backup", "DIR", "check a backup", false},
    {0},
};

const struct command command_verify = {
    .name = "verify",
    .operands = "[TOPIC...]",
    .operands_max = OPERANDS_ANY,
    .summary = "Check every checksum and reference of a node or a backup",
    .details =
        "Reads the metastore, the journal, and all files of every snapshot, and changes none.\n"
        "It names each damaged or missing file with its remedy, and then exits with 1.",
    .example = "tarn verify\n"
               "tarn verify web.clicks --data /srv/tarn\n"
               "tarn verify --backup /mnt/backups/tarn",
    .options = options,
    .run = run,
};
