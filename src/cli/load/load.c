#include <stdlib.h>

#include "cli/commands.h"
#include "cli/load/report.h"
#include "cli/remote.h"
#include "sql/duckdb.h"

enum { CATCH_UP_TRIES = 12 }; /* of five seconds each */

struct load {
    const char *topic;
    struct client *client;
    struct transaction transaction;
    struct plan plan;
    const struct format *format; /* from --format, or NULL */
    struct input *inputs;
    size_t input_count; /* of those that have been opened */
    json_t *before;     /* the table's description, or NULL if there is none */
    json_t *after;
};

/* ---- Options ---- */

static bool read_character(const struct invocation *call, const char *name, int *out,
                           struct error *err)
{
    const char *text = option_value(call, name);
    if (!text)
        *out = CHARACTER_UNKNOWN;
    else if (strcmp(text, "none") == 0)
        *out = CHARACTER_NONE;
    else if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
        *out = '\t';
    else if (strlen(text) == 1 && (uint8_t)text[0] < 0x80 && !strchr("\r\n", text[0]))
        *out = (uint8_t)text[0];
    else
        return error_set(err, ERROR_INVALID, "--%s takes one ASCII character, tab or none", name);
    return true;
}

static bool read_choices(const struct invocation *call, struct load *load, struct error *err)
{
    static const struct format *const formats[] = {&format_json, &format_json,    &format_csv,
                                                   &format_csv,  &format_parquet, NULL};
    int format = ARRAY_COUNT(formats) - 1;
    int header = HEADER_UNKNOWN;
    int order = ORDER_UNKNOWN;
    int mark = MARK_UNKNOWN;
    int days = DAYS_UNKNOWN;
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
    TRY(option_choice(call, "format", CHOICES("json", "jsonl", "csv", "tsv", "parquet"), &format,
                      err));
    TRY(option_choice(call, "header", CHOICES("yes", "no"), &header, err));
    TRY(option_choice(call, "date-order", CHOICES("dmy", "mdy", "ymd"), &order, err));
    TRY(option_choice(call, "decimal", CHOICES("point", "comma"), &mark, err));
    TRY(option_choice(call, "day-numbers", CHOICES("excel", "unix"), &days, err));
    struct load_options *options = &load->plan.options;
    load->format = formats[format];
    options->header = header;
    options->date_order = order;
    options->decimal_mark = mark;
    options->day_numbers = days;
    if (load->format && options->separator == CHARACTER_UNKNOWN &&
        strcmp(option_value(call, "format"), "tsv") == 0)
        options->separator = '\t';
    return true;
}

static bool read_options(const struct invocation *call, struct load *load, struct error *err)
{
    struct load_options *options = &load->plan.options;
    const char *text;
    options->encoding = option_value(call, "encoding");
    options->records = option_value(call, "records");
    options->names = option_value(call, "names");
    options->skip_lines = -1;
    while ((text = option_value_at(call, "text", options->text_column_count)))
        *ARRAY_PUSH(options->text_columns, options->text_column_count) = text;
    while ((text = option_value_at(call, "null", options->null_count)))
        *ARRAY_PUSH(options->nulls, options->null_count) = text;
    TRY(option_integer(call, "skip", 0, INT32_MAX, &options->skip_lines, err));
    TRY(read_character(call, "separator", &options->separator, err));
    TRY(read_character(call, "quote", &options->quote, err));
    return read_choices(call, load, err);
}

/* ---- The table ---- */

static bool call_table(struct load *load, const char *method, const json_t *body, json_t **out,
                       struct error *err)
{
    char *path = client_table_path(load->topic, "");
    bool ok = client_call(load->client, method, path, body, out, err);
    free(path);
    return ok;
}

/* Waits for the counters to cover every record, unless the table is stuck. */
static bool describe(struct load *load, json_t **out, struct error *err)
{
    for (int tries = 0; tries < CATCH_UP_TRIES; tries++) {
        json_decref(*out);
        *out = NULL;
        if (!call_table(load, "GET", NULL, out, err))
            return err->code == ERROR_NOT_FOUND;
        if (json_is_true(json_object_get(*out, "caught_up")) ||
            json_is_object(json_object_get(*out, "error")))
            break;
    }
    return true;
}

static void read_columns(json_t *table, struct schema *schema)
{
    size_t index;
    json_t *column;
    json_array_foreach(json_object_get(table, "columns"), index, column) {
        struct buffer text = {0};
        struct schema *one = NULL;
        struct error err;
        duck_quote_name(&text, answer_text(column, "name"));
        buffer_printf(&text, " %s", answer_text(column, "type"));
        if (schema_parse(buffer_string(&text), &one, &err)) /* which refuses tarn's own */
            schema_add_copy(schema, &schema->root, schema->root.child_count, one->root.children[0]);
        schema_free(one);
        buffer_free(&text);
    }
}

static bool has_setting(const json_t *table, const char *name, const char *value)
{
    const json_t *setting = json_object_get(json_object_get(table, "settings"), name);
    return strcmp(answer_text(setting, "value"), value) == 0;
}

static bool declare_columns(struct load *load, struct error *err)
{
    const char *columns = buffer_string(&load->plan.declarations);
    if (!*columns || has_setting(load->before, "tarn.table", "false") ||
        has_setting(load->before, "tarn.evolve", "false") ||
        has_setting(load->before, "tarn.format", "raw"))
        return true;
    json_t *body = load->before ? json_pack("{s:s}", "add_columns", columns)
                                : json_pack("{s:s,s:{s:s}}", "name", load->topic, "settings",
                                            "tarn.columns", columns);
    bool ok = load->before ? call_table(load, "PATCH", body, NULL, err)
                           : client_call(load->client, "POST", "/api/v1/tables", body, NULL, err);
    json_decref(body);
    return ok;
}

/* ---- The files ---- */

static bool choose_format(const struct load *load, struct input *input, struct error *err)
{
    if (load->format && input->source.is_parquet != (load->format == &format_parquet)) {
        error_format(err, ERROR_INVALID, "it is %sParquet", input->source.is_parquet ? "" : "not ");
        return error_hint(err, "Leave out --format.");
    }
    input->format = input->source.is_parquet ? &format_parquet : load->format;
    if (input->format)
        return true;
    struct reader reader;
    bool ok = reader_open(&reader, &input->source, err);
    bool is_json = ok && (load->plan.options.records || json_is_likely(reader_window(&reader)));
    input->format = is_json ? &format_json : &format_csv;
    reader_close(&reader);
    return ok;
}

static bool check_text_columns(struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->options.text_column_count; i++) {
        const char *name = plan->options.text_columns[i];
        if (!map_get(&plan->text_found, plan_fold(plan, bytes_of(name))))
            return error_set(err, ERROR_INVALID, "--text: no CSV or JSON file has a column \"%s\"",
                             name);
    }
    return true;
}

static bool survey_files(struct load *load, const char **paths, size_t count, struct error *err)
{
    struct plan *plan = &load->plan;
    load->inputs = arena_alloc(&plan->arena, count, sizeof *load->inputs);
    for (size_t i = 0; i < count; i++) {
        struct input *input = &load->inputs[load->input_count++];
        if (!source_open(&input->source, paths[i], plan, err) || !choose_format(load, input, err) ||
            !input->format->survey(input, plan, err))
            return error_wrap(err, "%s", plan->file);
    }
    TRY(check_text_columns(plan, err));
    for (struct input *input = load->inputs; input < load->inputs + count; input++) {
        plan->file = input->source.name;
        if (input->format->settle && !input->format->settle(input, plan, err))
            return error_wrap(err, "%s", plan->file);
    }
    return true;
}

static bool send_files(struct load *load, struct error *err)
{
    struct sender *sender = sender_start(&load->transaction);
    bool ok = true;
    for (size_t i = 0; ok && i < load->input_count; i++) {
        struct input *input = &load->inputs[i];
        bool is_whole = input->format->send(input, &load->plan, sender, err);
        ok = sender_finish(sender, is_whole, &input->delivery, err);
        if (!ok)
            error_format_context(err, "%s", input->source.name);
    }
    sender_stop(sender);
    return ok;
}

static bool load_rows(const struct invocation *call, struct load *load, struct error *err)
{
    read_columns(load->before, load->plan.table);
    if (survey_files(load, call->operands + 1, call->operand_count - 1, err) &&
        declare_columns(load, err) && send_files(load, err) &&
        transaction_commit(&load->transaction, option_given(call, "strict"), err))
        return true;
    if (!load->transaction.is_unsure)
        return error_wrap(err, "nothing was loaded");
    error_format_context(err, "either all rows were loaded or none");
    return error_hint(err, "%s",
                      option_given(call, "id")
                          ? "Run the same command again: the id keeps it from loading twice."
                          : "Look at the table. With --id a load is safe to repeat.");
}

static bool load_files(const struct invocation *call, struct load *load, struct error *err)
{
    load->transaction = (struct transaction){.client = load->client, .topic = load->topic};
    TRY(transaction_begin(&load->transaction, option_value(call, "id"), err));
    if (!load->transaction.is_repeated) {
        TRY(describe(load, &load->before, err) && load_rows(call, load, err));
        /* The rows are stored whether or not the node still answers, and the report says so. */
        describe(load, &load->after, err);
    }
    json_t *report = report_make(load->topic, load->inputs, load->input_count, load->before,
                                 load->after, load->transaction.is_repeated, &load->plan);
    if (call->json)
        command_print_json(report);
    else
        report_print(report, &load->plan.arena);
    json_decref(report);
    return true;
}

static enum exit_status run(const struct invocation *call)
{
    struct load load = {.topic = call->operands[0]};
    struct error err;
    enum exit_status status = EXIT_OK;
    plan_init(&load.plan);
    if (!read_options(call, &load, &err) || !client_open(call->server, &load.client, &err))
        status = command_misuse(call, &err);
    else if (!load_files(call, &load, &err))
        status = command_fail(call, &err);
    for (size_t i = 0; i < load.input_count; i++) {
        struct input *input = &load.inputs[i];
        if (input->layout && input->format->release)
            input->format->release(input);
        source_close(&input->source);
    }
    json_decref(load.before);
    json_decref(load.after);
    transaction_close(&load.transaction);
    client_close(load.client);
    plan_free(&load.plan);
    return status;
}

static const struct command_option options[] = {
    {"format", "FORMAT", "json, csv, tsv or parquet", false},
    {"encoding", "NAME", "of text with no byte order mark, such as windows-1251", false},
    {"records", "PATH", "JSON: the array that holds the rows, such as data.items", false},
    {"separator", "CHAR", "CSV: a character, tab or none", false},
    {"quote", "CHAR", "CSV: a character or none", false},
    {"skip", "N", "CSV: the lines above the header", false},
    {"header", "yes|no", "CSV: whether the first row has the names", false},
    {"names", "A,B,...", "CSV: the columns' names", false},
    {"null", "TEXT", "CSV: a cell that stands for null", true},
    {"decimal", "point|comma", "CSV: the decimal mark, for numbers such as 1.234", false},
    {"date-order", "dmy|mdy|ymd", "for dates such as 01/02/2024", false},
    {"day-numbers", "excel|unix", "what a number such as 45657 counts in a date column", false},
    {"text", "COLUMN", "keep this column's values as they are written", true},
    {"strict", NULL, "load nothing if a value would be rescued, or a row not decoded", false},
    {"id", "ID", "do nothing if a load with this id is already in the table", false},
    {0},
};

const struct command command_load = {
    .name = "load",
    .operands = "TOPIC FILE...",
    .operands_min = 2,
    .operands_max = OPERANDS_ANY,
    .summary = "Load JSON, CSV or Parquet files into a table",
    .details = "All rows are loaded or none. Files may be gzipped, and - is standard input. Most\n"
               "options are needed only where a file does not show how to read it.",
    .example = "tarn load shop.orders orders.csv more-orders.jsonl.gz",
    .options = options,
    .run = run,
};
