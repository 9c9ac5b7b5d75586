/* duckdb.h: DuckDB's C API, loaded at run time, so that only workers and commands pay for its
 * memory. The node never calls this.
 *
 * After duck_load, `duck.NAME(...)` is DuckDB's `duckdb_NAME(...)`. */
#pragma once

#include <duckdb.h>

#include "base/buffer.h"

/* To use another function, add it here. */
#define DUCK_FUNCTIONS(X)                                                                          \
    X(array_type_array_size)                                                                       \
    X(array_type_child_type)                                                                       \
    X(array_vector_get_child)                                                                      \
    X(bind_add_result_column)                                                                      \
    X(bind_get_extra_info)                                                                         \
    X(bind_varchar_length)                                                                         \
    X(close)                                                                                       \
    X(column_count)                                                                                \
    X(column_logical_type)                                                                         \
    X(column_name)                                                                                 \
    X(connect)                                                                                     \
    X(create_config)                                                                               \
    X(create_logical_type)                                                                         \
    X(create_scalar_function)                                                                      \
    X(create_table_function)                                                                       \
    X(data_chunk_get_size)                                                                         \
    X(data_chunk_get_vector)                                                                       \
    X(data_chunk_set_size)                                                                         \
    X(data_chunk_to_arrow)                                                                         \
    X(decimal_scale)                                                                               \
    X(decimal_width)                                                                               \
    X(destroy_arrow_options)                                                                       \
    X(destroy_config)                                                                              \
    X(destroy_data_chunk)                                                                          \
    X(destroy_error_data)                                                                          \
    X(destroy_extracted)                                                                           \
    X(destroy_logical_type)                                                                        \
    X(destroy_prepare)                                                                             \
    X(destroy_result)                                                                              \
    X(destroy_scalar_function)                                                                     \
    X(destroy_table_function)                                                                      \
    X(disconnect)                                                                                  \
    X(error_data_has_error)                                                                        \
    X(error_data_message)                                                                          \
    X(execute_prepared)                                                                            \
    X(execute_prepared_streaming)                                                                  \
    X(extract_statements)                                                                          \
    X(extract_statements_error)                                                                    \
    X(fetch_chunk)                                                                                 \
    X(free)                                                                                        \
    X(function_get_extra_info)                                                                     \
    X(function_get_init_data)                                                                      \
    X(get_type_id)                                                                                 \
    X(init_get_column_count)                                                                       \
    X(init_get_column_index)                                                                       \
    X(init_set_init_data)                                                                          \
    X(library_version)                                                                             \
    X(list_type_child_type)                                                                        \
    X(list_vector_get_child)                                                                       \
    X(list_vector_reserve)                                                                         \
    X(list_vector_set_size)                                                                        \
    X(logical_type_get_alias)                                                                      \
    X(map_type_key_type)                                                                           \
    X(map_type_value_type)                                                                         \
    X(nparams)                                                                                     \
    X(open_ext)                                                                                    \
    X(param_logical_type)                                                                          \
    X(parameter_name)                                                                              \
    X(prepare)                                                                                     \
    X(prepare_error)                                                                               \
    X(prepare_extracted_statement)                                                                 \
    X(prepared_statement_column_count)                                                             \
    X(prepared_statement_column_logical_type)                                                      \
    X(prepared_statement_column_name)                                                              \
    X(prepared_statement_type)                                                                     \
    X(query)                                                                                       \
    X(register_scalar_function)                                                                    \
    X(register_table_function)                                                                     \
    X(result_error)                                                                                \
    X(result_get_arrow_options)                                                                    \
    X(scalar_function_add_parameter)                                                               \
    X(scalar_function_get_extra_info)                                                              \
    X(scalar_function_set_error)                                                                   \
    X(scalar_function_set_extra_info)                                                              \
    X(scalar_function_set_function)                                                                \
    X(scalar_function_set_name)                                                                    \
    X(scalar_function_set_return_type)                                                             \
    X(scalar_function_set_special_handling)                                                        \
    X(scalar_function_set_varargs)                                                                 \
    X(scalar_function_set_volatile)                                                                \
    X(set_config)                                                                                  \
    X(struct_type_child_count)                                                                     \
    X(struct_type_child_name)                                                                      \
    X(struct_type_child_type)                                                                      \
    X(struct_vector_get_child)                                                                     \
    X(table_function_set_bind)                                                                     \
    X(table_function_set_extra_info)                                                               \
    X(table_function_set_function)                                                                 \
    X(table_function_set_init)                                                                     \
    X(table_function_set_name)                                                                     \
    X(table_function_supports_projection_pushdown)                                                 \
    X(to_arrow_schema)                                                                             \
    X(vector_ensure_validity_writable)                                                             \
    X(vector_get_data)                                                                             \
    X(vector_get_validity)                                                                         \
    X(vector_size)

struct duck_api {
#define DUCK_DECLARE(name) __typeof__ (&duckdb_##name)(name);
    DUCK_FUNCTIONS(DUCK_DECLARE)
#undef DUCK_DECLARE
};

extern struct duck_api duck;

/* Fills `duck`, from the library beside this executable or else the system's. Call before starting
 * threads; later calls do nothing. The error says what to do if it is missing. */
bool duck_load(struct error *err);

/* An in-memory database and one connection to it. `{0}` is a closed one. */
struct duck_session {
    duckdb_database database;
    duckdb_connection connection;
    unsigned function_count; /* of those that tarn has registered */
    struct mount *mount;     /* or NULL; it goes with the session */
};

/* Loads the library if need be. The session is in UTC, never downloads or loads an extension, and
 * does not spill until `temp_directory` is set. It can still read and write any file. */
bool duck_open(struct duck_session *session, struct error *err);
/* Lets an open session read the remote files that are added to its `mount`: see mount_new. */
void duck_mount(struct duck_session *session, size_t memory_bytes, bool is_query);
void duck_close(struct duck_session *session);

/* Runs statements and drops their results. */
bool duck_run(struct duck_session *session, const char *sql, struct error *err);
/* Starts one statement, whose rows duck_fetch then streams until the session runs another. After
 * success the caller calls duck.destroy_result. */
bool duck_stream(struct duck_session *session, const char *sql, duckdb_result *out,
                 struct error *err);
/* The same for a statement that is prepared already. */
bool duck_stream_prepared(duckdb_prepared_statement statement, duckdb_result *out,
                          struct error *err);
/* The next rows, for duck.destroy_data_chunk, or NULL at the end. */
bool duck_fetch(duckdb_result *result, duckdb_data_chunk *out, struct error *err);
/* Runs a query, and passes its rows to `take`. */
bool duck_each(struct duck_session *session, const char *sql,
               void (*take)(void *context, duckdb_data_chunk chunk), void *context,
               struct error *err);
/* Appends the value of an expression, as text. `argument`, unless NULL, stands for its "?". */
bool duck_evaluate(struct duck_session *session, const char *expression, const char *argument,
                   struct buffer *out, struct error *err);
/* Appends the text in one column of all rows that are left, then destroys the result. */
bool duck_collect(duckdb_result *result, idx_t column, struct buffer *out, struct error *err);
/* Fills `err` from DuckDB's message, and returns false. */
bool duck_fail(const char *message, struct error *err);

/* The values of one column of a chunk. */
static inline const void *duck_column(duckdb_data_chunk chunk, idx_t column)
{
    return duck.vector_get_data(duck.data_chunk_get_vector(chunk, column));
}

/* `validity` is from duck.vector_get_validity. */
static inline bool duck_is_null(const uint64_t *validity, idx_t row)
{
    return validity && !(validity[row / 64] >> (row % 64) & 1);
}

/* A VARCHAR or BLOB in `data`, from duck.vector_get_data. Borrowed from its chunk. */
static inline struct bytes duck_bytes(const void *data, idx_t row)
{
    const duckdb_string_t *string = (const duckdb_string_t *)data + row;
    uint32_t size = string->value.inlined.length;
    bool is_inlined = size <= sizeof string->value.inlined.inlined;
    return bytes_make(is_inlined ? string->value.inlined.inlined : string->value.pointer.ptr, size);
}

/* These append users' text to SQL, where it stays text: as 'a string' and as "a name". */
void duck_quote_string(struct buffer *sql, const char *text);
void duck_quote_name(struct buffer *sql, const char *name);
/* A string for DuckDB's file readers that matches this path alone, even with *, ? or [ in it. */
void duck_quote_path(struct buffer *sql, const char *path);
