#include "sql/shortcut/mean.h"

enum { SCALE_MAX = 38 };

static void divide(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output)
{
    (void)info;
    const duckdb_hugeint *sums = duck_column(input, 0);
    const int64_t *counts = duck_column(input, 1);
    const int32_t *scales = duck_column(input, 2);
    double *means = duck.vector_get_data(output);
    const uint64_t *has_sum = duck.vector_get_validity(duck.data_chunk_get_vector(input, 0));
    duck.vector_ensure_validity_writable(output);
    uint64_t *has_mean = duck.vector_get_validity(output);
    for (idx_t i = 0, count = duck.data_chunk_get_size(input); i < count; i++) {
        if (duck_is_null(has_sum, i)) {
            has_mean[i / 64] &= ~(UINT64_C(1) << (i % 64));
            continue;
        }
        __extension__ __int128 unit = 1;
        __extension__ __int128 sum =
            (__int128)((unsigned __int128)sums[i].upper << 64 | sums[i].lower);
        for (int32_t digit = 0; digit < scales[i] && digit < SCALE_MAX; digit++)
            unit *= 10;
        means[i] = (double)((long double)sum / ((long double)counts[i] * (double)unit));
    }
}

bool mean_register(struct duck_session *session, struct buffer *name, struct error *err)
{
    static const duckdb_type types[] = {DUCKDB_TYPE_HUGEINT, DUCKDB_TYPE_BIGINT,
                                        DUCKDB_TYPE_INTEGER, DUCKDB_TYPE_DOUBLE};
    buffer_printf(name, "mean_%u", ++session->function_count);
    duckdb_scalar_function function = duck.create_scalar_function();
    duck.scalar_function_set_name(function, buffer_string(name));
    for (size_t i = 0; i < ARRAY_COUNT(types); i++) {
        duckdb_logical_type type = duck.create_logical_type(types[i]);
        if (i + 1 < ARRAY_COUNT(types))
            duck.scalar_function_add_parameter(function, type);
        else
            duck.scalar_function_set_return_type(function, type);
        duck.destroy_logical_type(&type);
    }
    duck.scalar_function_set_function(function, divide);
    bool ok = duck.register_scalar_function(session->connection, function) == DuckDBSuccess;
    duck.destroy_scalar_function(&function);
    return ok || duck_fail(NULL, err);
}
