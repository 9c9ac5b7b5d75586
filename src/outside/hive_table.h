/* hive_table.h: the metastore's `Table` for an Iceberg table, as Iceberg's HiveCatalog makes it. */
#pragma once

#include "outside/outside.h"
#include "outside/thrift.h"

#define HIVE_LOCATION_PARAMETER "metadata_location"

struct hive_table {
    const char *database;
    const char *name;
    const char *owner;
    const struct outside_pointer *pointer;
    struct thrift old;  /* whose other fields and parameters stay; missing for a new table */
    bool keeps_columns; /* those of `old` */
    bool has_no_folder; /* a new table: the metastore chooses one, which stays empty */
};

void hive_table_put(struct buffer *out, int id, const struct hive_table *table);
void hive_table_read(struct thrift table, struct outside_table *out);

/* Appends the name in lower case, with "_" for each byte that is no letter or digit. */
void hive_add_name(struct buffer *out, const char *name);
