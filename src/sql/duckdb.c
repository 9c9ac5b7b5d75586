#include "sql/duckdb.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "sql/remote/mount.h"

enum { VERSION_MAJOR_MIN = 1, VERSION_MINOR_MIN = 5 };

#define INSTALL_HINT                                                                               \
    "Build or install tarn again, or put libduckdb.so from DuckDB 1.5 or later on the system's "   \
    "library path."

struct duck_api duck;
static void *loaded_library;

/* Where the library is relative to the executable: in a build folder, and once installed. */
static const char *const places[] = {"duckdb/libduckdb.so", DUCKDB_INSTALLED_PATH};

static void *open_library(void)
{
    char folder[PATH_MAX] = "";
    char *slash =
        readlink("/proc/self/exe", folder, sizeof folder - 1) > 0 ? strrchr(folder, '/') : NULL;
    if (slash)
        *slash = '\0';
    for (size_t i = 0; slash && i < ARRAY_COUNT(places); i++) {
        char *path = mem_printf("%s/%s", folder, places[i]);
        bool exists = access(path, F_OK) == 0;
        void *library = exists ? dlopen(path, RTLD_LAZY) : NULL;
        free(path);
        if (exists)
            return library;
    }
    return dlopen(DUCKDB_SYSTEM_PATH, RTLD_LAZY);
}

static bool find_functions(void *library, struct duck_api *api, struct error *err)
{
    const struct {
        const char *name;
        void *slot;
    } functions[] = {
#define DUCK_SLOT(name) {"duckdb_" #name, &api->name},
        DUCK_FUNCTIONS(DUCK_SLOT)
#undef DUCK_SLOT
    };
    for (size_t i = 0; i < ARRAY_COUNT(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return error_set(err, ERROR_IO, "DuckDB's library has no %s", functions[i].name);
        memcpy(functions[i].slot, &function, sizeof function);
    }
    return true;
}

static bool check_version(const char *version, struct error *err)
{
    char *rest = NULL;
    long major = strtol(version + (version[0] == 'v'), &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    if (major > VERSION_MAJOR_MIN || (major == VERSION_MAJOR_MIN && minor >= VERSION_MINOR_MIN))
        return true;
    return error_set(err, ERROR_IO, "DuckDB %s is too old", version);
}

bool duck_load(struct error *err)
{
    if (duck.open_ext)
        return true;
    struct duck_api api = {0};
    void *library = open_library();
    if (!library) {
        error_set(err, ERROR_IO, "cannot load DuckDB: %s", dlerror());
    } else if (find_functions(library, &api, err) && check_version(api.library_version(), err)) {
        duck = api;
        loaded_library = library;
        return true;
    }
    return error_hint(err, INSTALL_HINT);
}

bool duck_fail(const char *message, struct error *err)
{
    static const struct {
        const char *start;
        enum error_code code;
    } classes[] = {
        {"Out of Memory Error", ERROR_LIMIT},
        {"Permission Error", ERROR_FORBIDDEN},
        {"IO Error", ERROR_IO},
        {"INTERNAL Error", ERROR_IO},
        {"FATAL Error", ERROR_IO},
        {"Not implemented Error", ERROR_UNSUPPORTED},
    };
    if (!message)
        return error_set(err, ERROR_IO, "DuckDB failed without a message");
    enum error_code code = ERROR_INVALID;
    for (size_t i = 0; i < ARRAY_COUNT(classes); i++)
        if (strncmp(message, classes[i].start, strlen(classes[i].start)) == 0)
            code = classes[i].code;
    error_format(err, code, "%s", message);
    mount_explain(err);
    return false;
}

static bool open_database(duckdb_database *out, struct error *err)
{
    static const char *const settings[][2] = {
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
        {"allow_community_extensions", "false"},
        {"allow_persistent_secrets", "false"},
        {"temp_directory", ""},
    };
    duckdb_config config = NULL;
    bool ok = duck.create_config(&config) == DuckDBSuccess;
    for (size_t i = 0; ok && i < ARRAY_COUNT(settings); i++)
        ok = duck.set_config(config, settings[i][0], settings[i][1]) == DuckDBSuccess;
    char *message = NULL;
    if (!ok || duck.open_ext(NULL, out, config, &message) != DuckDBSuccess)
        ok = duck_fail(message, err);
    duck.free(message);
    duck.destroy_config(&config);
    return ok;
}

bool duck_open(struct duck_session *session, struct error *err)
{
    *session = (struct duck_session){0};
    TRY(duck_load(err));
    TRY(open_database(&session->database, err));
    bool ok = duck.connect(session->database, &session->connection) == DuckDBSuccess
                  ? duck_run(session,
                             "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'", err)
                  : duck_fail(NULL, err);
    if (!ok)
        duck_close(session);
    return ok;
}

void duck_mount(struct duck_session *session, size_t memory_bytes, bool is_query)
{
    session->mount = mount_new(loaded_library, memory_bytes, is_query);
}

void duck_close(struct duck_session *session)
{
    if (session->connection)
        duck.disconnect(&session->connection);
    if (session->database)
        duck.close(&session->database);
    mount_free(session->mount);
    session->mount = NULL;
}

bool duck_run(struct duck_session *session, const char *sql, struct error *err)
{
    duckdb_result result;
    bool ok = duck.query(session->connection, sql, &result) == DuckDBSuccess ||
              duck_fail(duck.result_error(&result), err);
    duck.destroy_result(&result);
    return ok;
}

bool duck_stream_prepared(duckdb_prepared_statement statement, duckdb_result *out,
                          struct error *err)
{
    *out = (duckdb_result){0};
    if (duck.execute_prepared_streaming(statement, out) == DuckDBSuccess)
        return true;
    duck_fail(duck.result_error(out), err);
    duck.destroy_result(out);
    return false;
}

static bool stream_with(struct duck_session *session, const char *sql, const char *argument,
                        duckdb_result *out, struct error *err)
{
    duckdb_prepared_statement statement = NULL;
    bool ok = duck.prepare(session->connection, sql, &statement) == DuckDBSuccess &&
              (!argument ||
               duck.bind_varchar_length(statement, 1, argument, strlen(argument)) == DuckDBSuccess);
    ok = ok ? duck_stream_prepared(statement, out, err)
            : duck_fail(duck.prepare_error(statement), err);
    duck.destroy_prepare(&statement);
    return ok;
}

bool duck_stream(struct duck_session *session, const char *sql, duckdb_result *out,
                 struct error *err)
{
    return stream_with(session, sql, NULL, out, err);
}

bool duck_collect(duckdb_result *result, idx_t column, struct buffer *out, struct error *err)
{
    duckdb_data_chunk chunk = NULL;
    bool ok = duck_fetch(result, &chunk, err);
    while (chunk) {
        duckdb_vector vector = duck.data_chunk_get_vector(chunk, column);
        for (idx_t row = 0; row < duck.data_chunk_get_size(chunk); row++) {
            if (duck_is_null(duck.vector_get_validity(vector), row))
                continue;
            struct bytes text = duck_bytes(duck.vector_get_data(vector), row);
            buffer_append(out, text.data, text.size);
        }
        duck.destroy_data_chunk(&chunk);
        ok = duck_fetch(result, &chunk, err);
    }
    duck.destroy_result(result);
    return ok;
}

bool duck_evaluate(struct duck_session *session, const char *expression, const char *argument,
                   struct buffer *out, struct error *err)
{
    char *sql = mem_printf("SELECT (%s)::VARCHAR", expression);
    duckdb_result result = {0};
    bool ok =
        stream_with(session, sql, argument, &result, err) && duck_collect(&result, 0, out, err);
    free(sql);
    return ok;
}

bool duck_fetch(duckdb_result *result, duckdb_data_chunk *out, struct error *err)
{
    *out = duck.fetch_chunk(*result);
    const char *message = *out ? NULL : duck.result_error(result);
    return !message || duck_fail(message, err);
}

bool duck_each(struct duck_session *session, const char *sql,
               void (*take)(void *context, duckdb_data_chunk chunk), void *context,
               struct error *err)
{
    duckdb_result result = {0};
    duckdb_data_chunk chunk = NULL;
    TRY(duck_stream(session, sql, &result, err));
    bool ok;
    while ((ok = duck_fetch(&result, &chunk, err)) && chunk) {
        take(context, chunk);
        duck.destroy_data_chunk(&chunk);
    }
    duck.destroy_result(&result);
    return ok;
}

static void quote(struct buffer *sql, const char *text, char mark, const char *wildcards)
{
    buffer_byte(sql, mark);
    for (; *text; text++) {
        if (*text == mark)
            buffer_byte(sql, mark);
        if (strchr(wildcards, *text))
            buffer_printf(sql, "[%c]", *text);
        else
            buffer_byte(sql, *text);
    }
    buffer_byte(sql, mark);
}

void duck_quote_string(struct buffer *sql, const char *text)
{
    quote(sql, text, '\'', "");
}

void duck_quote_name(struct buffer *sql, const char *name)
{
    quote(sql, name, '"', "");
}

void duck_quote_path(struct buffer *sql, const char *path)
{
    quote(sql, path, '\'', "*?[");
}
