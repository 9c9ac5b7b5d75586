#include "cli/serve.h"

#include <stdlib.h>

#include "cli/commands.h"
#include "node/config.h"

const struct command_option serve_options[] = {
    {"data", "DIR", "the data folder (./tarn-data)", false},
    {"kafka", "HOST:PORT", "where Kafka clients connect (127.0.0.1:9092)", false},
    {"http", "HOST:PORT", "the Iceberg catalog and the API (127.0.0.1:8181)", false},
    {"advertise", "HOST[:PORT]", "the address that Kafka clients are told to use", false},
    {"config", "FILE", "read NAME = VALUE lines from this file", false},
    {"set", "NAME=VALUE", "a node setting, or the default of a table setting", true},
    {"storage", "URL", "keep tables in s3://BUCKET/PREFIX, or in another folder", false},
    {"metadata", "URL", "the metastore in PostgreSQL: not in this version", false},
    {"pg", "HOST:PORT", "where BI tools and PostgreSQL clients query (none)", false},
    {0},
};

static bool is_serve_option(const char *name)
{
    for (const struct command_option *option = serve_options; option->name; option++)
        if (strcmp(option->name, name) == 0)
            return true;
    return false;
}

/* Options lie in the process's title, which every user of the machine can read. */
static void hide_secret(const char *pair)
{
    static const char *const endings[] = {"secret", "token", "credential", "user-info"};
    size_t size = strcspn(pair, "= \t");
    char *value = strchr(pair, '=');
    for (size_t i = 0; value && i < ARRAY_COUNT(endings); i++) {
        size_t tail = strlen(endings[i]);
        if (size >= tail && strncmp(pair + size - tail, endings[i], tail) == 0)
            memset(value + 1, '*', strlen(value + 1));
    }
}

bool serve_configure(const struct invocation *call, struct node_config *config, struct error *err)
{
    const char *file =
        option_given(call, "config") ? option_value(call, "config") : getenv("TARN_CONFIG");
    if (file && *file)
        TRY(config_read_file(config, file, err));
    TRY(config_read_environment(config, err));
    for (size_t i = 0; i < call->option_count; i++) {
        const char *name = call->options[i].option->name;
        const char *value = call->options[i].value;
        if (strcmp(name, "set") == 0) {
            TRY(config_set_pair(config, value, err));
            hide_secret(value);
        } else if (strcmp(name, "config") != 0 && is_serve_option(name)) {
            TRY(config_set(config, name, value, err));
        }
    }
    return config_check(config, err);
}

enum exit_status serve_run(const struct invocation *call, const struct node_hooks *hooks)
{
    struct node_config config;
    struct error err = {0};
    enum exit_status status = EXIT_OK;
    config_init(&config);
    if (!serve_configure(call, &config, &err))
        status = command_misuse(call, &err);
    else if (!node_run(&config, hooks, &err))
        status = command_fail(call, &err);
    config_free(&config);
    return status;
}

static enum exit_status run(const struct invocation *call)
{
    return serve_run(call, NULL);
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Run a node",
    .details = "Flags override TARN_* variables, such as TARN_DATA, and those override the config\n"
               "file. SIGTERM or Ctrl-C commits every table and exits.",
    .example = "tarn serve --data /srv/tarn --set memory=1GiB --set tarn.commit-interval=10s",
    .options = serve_options,
    .run = run,
};
