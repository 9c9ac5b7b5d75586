#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "base/arena.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/demo_clicks.h"
#include "cli/demo_layers.h"
#include "cli/remote.h"
#include "cli/serve.h"
#include "client/client.h"

#define DEMO_DATA "./tarn-demo"
#define KCAT_LOGIN                                                                                 \
    " -X sasl.mechanism=SCRAM-SHA-512 -X sasl.username=\"$TARN_USER\" -X "                         \
    "sasl.password=\"$TARN_PASSWORD\""
#define PYTHON_LOGIN "PYICEBERG_CATALOG__TARN__CREDENTIAL=\"$TARN_USER:$TARN_PASSWORD\" "
#define SPARK_LOGIN "  --conf spark.sql.catalog.tarn.credential=\"$TARN_USER:$TARN_PASSWORD\" \\\n"
#define SPARK_PACKAGE "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0"

enum {
    HISTORY_EVENTS = 3000, /* a new table starts with a past, so that it has several partitions */
    HISTORY_MS = 3 * 24 * 3600 * 1000,
    BEAT_EVENTS = 5,
    BEAT_MS = 500,
};

struct demo {
    const struct invocation *call;
    const struct node_addresses *addresses;
    uv_thread_t thread;
    bool has_thread;
    uv_mutex_t mutex;
    uv_cond_t wake;
    bool is_stopping; /* under `mutex` */

    /* The thread's. */
    struct client *client;
    struct clicks clicks;
};

/* The word as a shell must be given it. */
static const char *shell_word(struct arena *arena, const char *word)
{
    if (!word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:")])
        return word;
    const char *quoted = "";
    for (; *word; word++)
        quoted = *word == '\'' ? arena_printf(arena, "%s'\\''", quoted)
                               : arena_printf(arena, "%s%c", quoted, *word);
    return arena_printf(arena, "'%s'", quoted);
}

static void add_example(json_t *examples, const char *title, const char *command)
{
    json_array_append_new(examples, json_pack("{s:s,s:s}", "title", title, "command", command));
}

/* The file by which clients verify the node, for a shell in any folder; or NULL for the system's.
 */
static const char *ca_file(const struct node_addresses *addresses, struct arena *arena)
{
    const char *given = getenv("TARN_CA_FILE");
    const char *path = given && *given && addresses->has_tls ? given : addresses->ca_file;
    char *absolute = path ? realpath(path, NULL) : NULL;
    const char *word = absolute ? shell_word(arena, arena_strdup(arena, absolute)) : NULL;
    free(absolute);
    return word;
}

static json_t *make_examples(const struct node_addresses *addresses, struct arena *arena)
{
    const char *url = addresses->http;
    const char *tarn = shell_word(arena, program_invocation_name);
    const char *broker = shell_word(arena, addresses->kafka);
    const char *python = addresses->has_users ? PYTHON_LOGIN "python3" : "python3";
    const char *ca = ca_file(addresses, arena);
    bool has_users = addresses->has_users;
    if (has_users)
        broker = arena_printf(arena, "%s -X security.protocol=%s" KCAT_LOGIN, broker,
                              addresses->has_tls ? "sasl_ssl" : "sasl_plaintext");
    else if (addresses->has_tls)
        broker = arena_printf(arena, "%s -X security.protocol=ssl", broker);
    if (ca) {
        tarn = arena_printf(arena, "TARN_CA_FILE=%s %s", ca, tarn);
        broker = arena_printf(arena, "%s -X ssl.ca.location=%s", broker, ca);
        python = arena_printf(arena, "REQUESTS_CA_BUNDLE=%s %s", ca, python);
    }
    const char *server = strcmp(url, CLIENT_SERVER_DEFAULT) == 0
                             ? ""
                             : arena_printf(arena, " --server %s", shell_word(arena, url));
    json_t *examples = json_array();
    add_example(examples, "Read the stream with any Kafka client",
                arena_printf(arena, "kcat -b %s -C -t " CLICKS_TOPIC " -o -5 -e -q", broker));
    add_example(examples, "Query it as a table",
                arena_printf(arena,
                             "%s sql%s 'SELECT country, count(*) AS clicks, sum(amount) AS sales "
                             "FROM " CLICKS_TOPIC " GROUP BY ALL ORDER BY clicks DESC'",
                             tarn, server));
    add_example(
        examples,
        "Read the summary, which follows " DETAIL_TOPIC ", the clicks joined with " PRODUCTS_TOPIC,
        arena_printf(arena,
                     "%s sql%s 'FROM " SUMMARY_TOPIC " ORDER BY hour DESC, category LIMIT 6'\n"
                     "%s jobs show%s detail",
                     tarn, server, tarn, server));
    add_example(examples, "Subscribe to a view of the purchases, which is a topic with no copy",
                arena_printf(arena, "kcat -b %s -C -t " PURCHASES_TOPIC " -c 3 -q", broker));
    add_example(examples, "Split the clicks into a table for each country; they appear in a moment",
                arena_printf(arena,
                             "%s route%s by-country --from " DETAIL_TOPIC
                             " --to \"'clicks.' || lower(country)\"\n%s tables%s",
                             tarn, server, tarn, server));
    add_example(examples, "Produce to a new topic, and it is a table at once",
                arena_printf(arena,
                             "echo '{\"name\": \"Ada\", \"score\": 42}' | kcat -b %s -P -t hello\n"
                             "%s sql%s 'SELECT * FROM hello'",
                             broker, tarn, server));
    add_example(examples, "PyIceberg (on a table that you keep, refresh() brings in new rows)",
                arena_printf(arena,
                             "%s -c 'from pyiceberg.catalog import load_catalog\n"
                             "catalog = load_catalog(\"tarn\", uri=\"%s\", warehouse=\"live\")\n"
                             "print(catalog.load_table(\"" CLICKS_TOPIC
                             "\").scan().to_arrow().num_rows, \"rows\")'",
                             python, url));
    add_example(
        examples, ca ? "Spark 4.1, once Java trusts the CA (docs/tls.md)" : "Spark 4.1",
        arena_printf(arena,
                     "spark-sql --packages " SPARK_PACKAGE " \\\n"
                     "  --conf spark.sql.catalog.tarn=org.apache.iceberg.spark.SparkCatalog \\\n"
                     "  --conf spark.sql.catalog.tarn.type=rest \\\n"
                     "  --conf spark.sql.catalog.tarn.uri=%s \\\n%s"
                     "  --conf spark.sql.catalog.tarn.warehouse=live \\\n"
                     "  --conf spark.sql.catalog.tarn.cache-enabled=false \\\n"
                     "  -e 'SELECT count(*) FROM tarn." CLICKS_TOPIC "'",
                     shell_word(arena, url), has_users ? SPARK_LOGIN : ""));
    return examples;
}

static void print_welcome(const struct demo *demo)
{
    const struct node_addresses *addresses = demo->addresses;
    struct arena arena = {0};
    json_t *examples = make_examples(addresses, &arena);
    if (demo->call->json) {
        json_t *welcome = json_pack("{s:s,s:s,s:s,s:O}", "kafka", addresses->kafka, "http",
                                    addresses->http, "topic", CLICKS_TOPIC, "examples", examples);
        command_print_json(welcome);
        json_decref(welcome);
    } else {
        printf("\ntarn is running: Kafka on %s, Iceberg on %s, data in %s.\n"
               "The console is at %s/\n"
               "Sample clicks are flowing into " CLICKS_TOPIC ". Paste these into another "
               "terminal:\n",
               addresses->kafka, addresses->http, addresses->data, addresses->http);
        if (addresses->has_users)
            puts("It has users, so first export TARN_USER and TARN_PASSWORD there.");
        size_t index;
        json_t *example;
        /* Not indented, since Python would refuse the pasted lines. */
        json_array_foreach(examples, index, example)
            printf("\n# %s\n%s\n", answer_text(example, "title"), answer_text(example, "command"));
        puts("\nCtrl-C stops it.");
    }
    fflush(stdout);
    json_decref(examples);
    arena_free(&arena);
}

static bool send_clicks(struct demo *demo, unsigned count, int64_t span_ms, struct error *err)
{
    struct io *io = demo->clicks.io;
    struct buffer lines = {0};
    clicks_append(&demo->clicks, count, span_ms, io->wall_ms(io), &lines);
    bool ok = demo_send(demo->client, CLICKS_TOPIC, buffer_bytes(&lines), err);
    buffer_free(&lines);
    return ok;
}

static bool set_up(struct demo *demo, struct error *err)
{
    bool is_new = false;
    client_set_token(demo->client, demo->addresses->token);
    TRY(demo_make_sources(demo->client, &is_new, err));
    TRY(!is_new || send_clicks(demo, HISTORY_EVENTS, HISTORY_MS, err));
    if (!demo_define_layers(demo->client, err))
        log_error(err, "the demo goes on without some of its layers");
    return true;
}

/* False once the node is stopping. */
static bool wait_for_beat(struct demo *demo)
{
    uv_mutex_lock(&demo->mutex);
    if (!demo->is_stopping)
        (void)uv_cond_timedwait(&demo->wake, &demo->mutex, BEAT_MS * UINT64_C(1000000));
    bool goes_on = !demo->is_stopping;
    uv_mutex_unlock(&demo->mutex);
    return goes_on;
}

static void run_traffic(void *context)
{
    struct demo *demo = context;
    struct error err;
    if (!client_open(demo->addresses->local, &demo->client, &err) || !set_up(demo, &err)) {
        log_error(&err, "the demo cannot start its sample traffic");
        return;
    }
    print_welcome(demo);
    for (bool was_ok = true; wait_for_beat(demo);) {
        bool ok = send_clicks(demo, BEAT_EVENTS, BEAT_MS, &err);
        if (was_ok && !ok)
            log_error(&err, "the demo's sample traffic is held up");
        was_ok = ok;
    }
}

static void on_ready(void *context, const struct node_addresses *addresses)
{
    struct demo *demo = context;
    demo->addresses = addresses;
    demo->has_thread = uv_thread_create(&demo->thread, run_traffic, demo) == 0;
    if (!demo->has_thread)
        log_warn("the demo cannot start a thread for its sample traffic");
}

static void on_stopping(void *context)
{
    struct demo *demo = context;
    uv_mutex_lock(&demo->mutex);
    demo->is_stopping = true;
    uv_cond_signal(&demo->wake);
    uv_mutex_unlock(&demo->mutex);
    if (demo->has_thread)
        uv_thread_join(&demo->thread);
    client_close(demo->client);
}

static enum exit_status run(const struct invocation *call)
{
    struct demo demo = {.call = call, .clicks.io = io_system()};
    uv_mutex_init(&demo.mutex);
    uv_cond_init(&demo.wake);
    /* Only --data moves it, so that sample rows never reach the folder of a real node whose
     * variable or config file happens to be in effect. */
    setenv("TARN_DATA", DEMO_DATA, 1);
    enum exit_status status = serve_run(
        call, &(struct node_hooks){.context = &demo, .ready = on_ready, .stopping = on_stopping});
    uv_cond_destroy(&demo.wake);
    uv_mutex_destroy(&demo.mutex);
    return status;
}

const struct command command_demo = {
    .name = "demo",
    .summary = "Run a node with sample traffic, and show how to read it",
    .details = "Takes the options of `tarn serve`, but keeps its data in " DEMO_DATA " unless\n"
               "--data is given. Ten invented clicks a second go to " CLICKS_TOPIC ", and on\n"
               "through " DETAIL_TOPIC " to " SUMMARY_TOPIC ".",
    .example = "tarn demo",
    .options = serve_options,
    .run = run,
};
