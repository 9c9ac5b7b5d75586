/* fixture.h: schemas and specs from text, and a table in a simulated store. */
#pragma once

#include "iceberg/append.h"
#include "support/sim.h"
#include "support/test.h"

static inline struct schema *schema_of(const char *columns)
{
    struct schema *schema = NULL;
    struct error err;
    assert_ok(schema_parse(columns, &schema, &err), &err);
    return schema;
}

static inline struct partition_spec spec_of(const struct schema *schema, const char *text)
{
    struct partition_terms terms;
    struct partition_spec spec;
    struct error err;
    assert_ok(partition_terms_parse(text, &terms, &err), &err);
    partition_spec_bind(&terms, schema, &spec);
    partition_terms_free(&terms);
    return spec;
}

struct table {
    struct sim *sim;
    struct store *store;
    struct metadata *metadata;
};

static inline struct table table_make(const char *columns, const char *partition_by)
{
    struct table table = {.sim = sim_new(1)};
    struct error err;
    assert_ok(store_open_local(sim_io(table.sim), "/store", "/staging", &table.store, &err), &err);
    struct schema *schema = schema_of(columns);
    struct partition_spec spec = spec_of(schema, partition_by);
    table.metadata =
        metadata_create(sim_io(table.sim), "file:///store/t", schema, &spec, NULL, 1000);
    schema_free(schema);
    assert_ok(metadata_write(table.metadata, table.store, 1000, NULL, NULL, &err), &err);
    return table;
}

static inline void table_free(struct table *table)
{
    metadata_free(table->metadata);
    store_close(table->store);
    sim_free(table->sim);
}

/* Writes the metadata, and goes on with what reads back. */
static inline void table_reload(struct table *table)
{
    struct metadata *old = table->metadata;
    struct error err;
    assert_ok(metadata_write(old, table->store, 1000, NULL, NULL, &err), &err);
    assert_ok(metadata_load(table->store, metadata_file(old), &table->metadata, &err), &err);
    assert_true(json_equal(metadata_json(old), metadata_json(table->metadata)));
    metadata_free(old);
}
