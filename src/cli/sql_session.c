/* Reads the answer that sql/answer.h specifies, a line at a time. */
#include "cli/sql_session.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/remote.h"
#include "sql/text.h"

struct reader {
    struct sql_session *session;
    struct sql_printer printer;
    struct buffer line;
    json_t *head; /* the first line, with no rows */
    json_t *tail; /* the last */
    struct bytes *cells;
    bool has_torn_row; /* as when a worker dies while it sends a long one */
};

static bool fail_unreadable(struct error *err)
{
    error_set(err, ERROR_PROTOCOL, "the node's answer cannot be read");
    return error_hint(err, "Check that --server or TARN_SERVER names a node's HTTP port.");
}

static bool read_head(struct reader *reader, struct error *err)
{
    buffer_text(&reader->line, "]}");
    reader->head = json_loads(buffer_string(&reader->line), 0, NULL);
    struct sql_printer *printer = &reader->printer;
    printer->columns = json_object_get(reader->head, "columns");
    if (!json_is_array(printer->columns))
        return fail_unreadable(err);
    printer->column_count = json_array_size(printer->columns);
    reader->cells = mem_zalloc(printer->column_count + 1, sizeof *reader->cells);
    if (printer->column_count > 0)
        reader->session->format->begin(printer);
    return true;
}

static bool read_tail(struct reader *reader, struct error *err)
{
    char *line = buffer_string(&reader->line);
    if (line[1] == ',') {
        line[1] = '{';
        reader->tail = json_loads(line + 1, 0, NULL);
    }
    return reader->tail || fail_unreadable(err);
}

/* Where the JSON value at `at` ends: at a comma or a closing bracket, or at the NUL. The values
 * stay text, since a JSON library would round long numbers. */
static const char *skip_value(const char *at)
{
    bool in_string = false;
    for (size_t depth = 0; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string && (*at == '[' || *at == '{'))
            depth++;
        else if (!in_string && (*at == ',' || *at == ']' || *at == '}') && depth == 0)
            break;
        else if (!in_string && (*at == ']' || *at == '}'))
            depth--;
    }
    return at;
}

static void read_row(struct reader *reader)
{
    size_t count = reader->printer.column_count;
    const char *at = buffer_string(&reader->line);
    size_t found = 0;
    while (found < count && *at == (found ? ',' : '[')) {
        const char *start = at + 1;
        at = skip_value(start);
        reader->cells[found++] = bytes_make(start, (size_t)(at - start));
    }
    if (count > 0 && found == count && *at == ']')
        reader->session->format->row(&reader->printer, reader->cells);
    else
        reader->has_torn_row = true;
}

static bool write_out(struct buffer *out, struct error *err)
{
    bool ok = fwrite(buffer_string(out), 1, out->size, stdout) == out->size && fflush(stdout) == 0;
    out->size = 0;
    return ok || error_errno(err, errno, "cannot write the result");
}

static bool on_data(void *context, struct bytes data, struct error *err)
{
    struct reader *reader = context;
    const uint8_t *newline = NULL;
    while (data.size > 0 && (newline = memchr(data.data, '\n', data.size))) {
        size_t size = (size_t)(newline - data.data);
        buffer_append(&reader->line, data.data, size);
        data = bytes_make(newline + 1, data.size - size - 1);
        if (!reader->head)
            TRY(read_head(reader, err));
        else if (*buffer_string(&reader->line) == ']' && !reader->tail)
            TRY(read_tail(reader, err));
        else
            read_row(reader);
        reader->line.size = 0;
    }
    buffer_append(&reader->line, data.data, data.size);
    return write_out(&reader->printer.out, err);
}

static bool is_interrupted(void *context)
{
    const struct reader *reader = context;
    return reader->session->interrupted && *reader->session->interrupted;
}

static bool send_statement(struct reader *reader, const char *statement, struct error *err)
{
    struct sql_session *session = reader->session;
    json_t *body =
        json_pack("{ss sb ss* ss* ss*}", "query", statement, "explain", session->explain,
                  "time_zone", session->time_zone, "at", session->at, "tag", session->tag);
    if (!body) {
        error_set(err, ERROR_INVALID, "the query is not UTF-8");
        return error_hint(err, "Save it as UTF-8, or convert it with iconv.");
    }
    char *text = json_dumps(body, JSON_COMPACT);
    struct client_request request = {.method = "POST",
                                     .path = "/api/v1/sql",
                                     .content_type = "application/json",
                                     .body = bytes_of(text),
                                     .on_data = on_data,
                                     .cancelled = is_interrupted,
                                     .context = reader};
    bool ok = client_stream(session->client, &request, err);
    free(text);
    json_decref(body);

    const json_t *failure = json_object_get(reader->tail, "error");
    if (failure) {
        error_set(err, ERROR_IO, "the result is incomplete: %s", answer_text(failure, "message"));
        return error_hint(err, "%s", answer_text(failure, "hint"));
    }
    return ok && ((reader->tail && !reader->has_torn_row) || fail_unreadable(err));
}

static bool run_statement(struct sql_session *session, const char *statement, struct error *err)
{
    struct reader reader = {.session = session, .printer.verbatim = session->verbatim};
    bool ok = send_statement(&reader, statement, err);
    if (reader.printer.column_count > 0) {
        reader.printer.is_whole = ok;
        reader.printer.plan = json_string_value(json_object_get(reader.tail, "plan"));
        session->format->end(&reader.printer);
    }
    struct error ignored;
    ok = write_out(&reader.printer.out, ok ? err : &ignored) && ok;
    if (ok) {
        free(session->time_zone);
        session->time_zone = mem_strdup(answer_text(reader.tail, "time_zone"));
    }
    buffer_free(&reader.printer.out);
    buffer_free(&reader.printer.text);
    buffer_free(&reader.line);
    json_decref(reader.head);
    json_decref(reader.tail);
    free(reader.cells);
    return ok;
}

bool sql_session_run(struct sql_session *session, const char *script, struct error *err)
{
    bool ok = true;
    while (ok && *script) {
        script += strspn(script, " \t\r\n");
        const char *end = text_statement_end(script);
        char *statement = mem_copy(script, (size_t)(end - script));
        ok = !*text_skip_blank(statement) || run_statement(session, statement, err);
        free(statement);
        script = *end ? end + 1 : end;
    }
    return ok;
}
