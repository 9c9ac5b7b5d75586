#include "outside/hive_table.h"

#include <strings.h>

#include "base/io.h"
#include "base/memory.h"

#define HIVE_ENGINE "org.apache.iceberg.mr.hive.HiveIceberg"

enum table_field {
    TABLE_NAME = 1,
    TABLE_DATABASE = 2,
    TABLE_OWNER = 3,
    TABLE_CREATED = 4,
    TABLE_STORAGE = 7,
    TABLE_PARTITION_KEYS = 8,
    TABLE_PARAMETERS = 9,
    TABLE_TYPE = 12,
};

enum storage_field {
    STORAGE_COLUMNS = 1,
    STORAGE_LOCATION = 2,
    STORAGE_INPUT_FORMAT = 3,
    STORAGE_OUTPUT_FORMAT = 4,
    STORAGE_SERDE = 7,
    STORAGE_PARAMETERS = 10,
};

static const char *text_at(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

/* The item of the metadata's `list` that its member `current` names. */
static const json_t *find_current(const json_t *metadata, const char *list, const char *id,
                                  const char *current)
{
    const json_t *items = json_object_get(metadata, list);
    for (size_t i = json_array_size(items); i-- > 0;)
        if (json_equal(json_object_get(json_array_get(items, i), id),
                       json_object_get(metadata, current)))
            return json_array_get(items, i);
    return NULL;
}

static void add_primitive(struct buffer *out, const char *type)
{
    static const char *const starts[][2] = {
        {"boolean", "boolean"}, {"int", "int"},       {"long", "bigint"},
        {"float", "float"},     {"double", "double"}, {"date", "date"},
        {"binary", "binary"},   {"fixed", "binary"},  {"timestamp", "timestamp"},
    };
    if (strncmp(type, "decimal", strlen("decimal")) == 0) {
        for (; *type; type++)
            if (*type != ' ')
                buffer_byte(out, (uint8_t)*type);
        return;
    }
    size_t i = 0;
    while (i < ARRAY_COUNT(starts) && strncmp(type, starts[i][0], strlen(starts[i][0])) != 0)
        i++;
    buffer_text(out, i < ARRAY_COUNT(starts) ? starts[i][1] : "string");
}

/* The metastore splits a type into words, so a member's name may have nothing else in it. */
static void add_type(struct buffer *out, const json_t *type)
{
    const json_t *fields = json_object_get(type, "fields");
    if (json_is_string(type)) {
        add_primitive(out, json_string_value(type));
        return;
    }
    if (fields) {
        buffer_text(out, "struct<");
        for (size_t i = 0; i < json_array_size(fields); i++) {
            buffer_text(out, i ? "," : "");
            hive_add_name(out, text_at(json_array_get(fields, i), "name"));
            buffer_byte(out, ':');
            add_type(out, json_object_get(json_array_get(fields, i), "type"));
        }
    } else if (json_object_get(type, "element")) {
        buffer_text(out, "array<");
        add_type(out, json_object_get(type, "element"));
    } else {
        buffer_text(out, "map<");
        add_type(out, json_object_get(type, "key"));
        buffer_byte(out, ',');
        add_type(out, json_object_get(type, "value"));
    }
    buffer_byte(out, '>');
}

static void put_columns(struct buffer *out, const json_t *metadata)
{
    const json_t *fields = json_object_get(
        find_current(metadata, "schemas", "schema-id", "current-schema-id"), "fields");
    struct buffer type = {0};
    thrift_put_list(out, STORAGE_COLUMNS, THRIFT_STRUCT, json_array_size(fields));
    for (size_t i = 0; i < json_array_size(fields); i++) {
        type.size = 0;
        add_type(&type, json_object_get(json_array_get(fields, i), "type"));
        thrift_put_text(out, 1, text_at(json_array_get(fields, i), "name"));
        thrift_put_text(out, 2, buffer_string(&type));
        thrift_put_stop(out);
    }
    buffer_free(&type);
}

/* Hive's own engine needs classes that other clients of the metastore may lack. */
static bool serves_hive_engine(const json_t *metadata)
{
    return strcasecmp(text_at(json_object_get(metadata, "properties"), "engine.hive.enabled"),
                      "true") == 0;
}

static void put_folder(struct buffer *out, const struct hive_table *table)
{
    const char *folder = text_at(table->pointer->metadata, "location");
    const char *before = table->pointer->expected;
    struct thrift old = thrift_field(thrift_field(table->old, TABLE_STORAGE), STORAGE_LOCATION);
    if (old.type && before && strncmp(before, folder, strlen(folder)) == 0)
        thrift_put(out, STORAGE_LOCATION, old);
    else if (!table->has_no_folder)
        thrift_put_text(out, STORAGE_LOCATION, folder);
}

static void put_storage(struct buffer *out, const struct hive_table *table)
{
    const json_t *metadata = table->pointer->metadata;
    bool is_served = serves_hive_engine(metadata);
    struct thrift columns = thrift_field(thrift_field(table->old, TABLE_STORAGE), STORAGE_COLUMNS);
    thrift_put_struct(out, TABLE_STORAGE);
    if (!table->keeps_columns)
        put_columns(out, metadata);
    else if (columns.type)
        thrift_put(out, STORAGE_COLUMNS, columns);
    else
        thrift_put_list(out, STORAGE_COLUMNS, THRIFT_STRUCT, 0);
    put_folder(out, table);
    thrift_put_text(out, STORAGE_INPUT_FORMAT,
                    is_served ? HIVE_ENGINE "InputFormat"
                              : "org.apache.hadoop.mapred.FileInputFormat");
    thrift_put_text(out, STORAGE_OUTPUT_FORMAT,
                    is_served ? HIVE_ENGINE "OutputFormat"
                              : "org.apache.hadoop.mapred.FileOutputFormat");
    thrift_put_struct(out, STORAGE_SERDE);
    thrift_put_text(out, 2,
                    is_served ? HIVE_ENGINE "SerDe"
                              : "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe");
    thrift_put_texts(out, 3, NULL);
    thrift_put_stop(out);
    thrift_put_texts(out, STORAGE_PARAMETERS, NULL);
    thrift_put_stop(out);
}

/* Takes over `changes`, in which null removes a parameter. */
static void apply(json_t *parameters, json_t *changes)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(changes, name, value) {
        if (json_is_string(value))
            json_object_set(parameters, name, value);
        else
            json_object_del(parameters, name);
    }
    json_decref(changes);
}

static void put_parameters(struct buffer *out, const struct hive_table *table)
{
    const struct outside_pointer *pointer = table->pointer;
    const json_t *metadata = pointer->metadata;
    const json_t *head = find_current(metadata, "snapshots", "snapshot-id", "current-snapshot-id");
    const json_t *summary = json_object_get(head, "summary");
    json_int_t head_id = json_integer_value(json_object_get(head, "snapshot-id"));
    json_t *parameters = thrift_texts(thrift_field(table->old, TABLE_PARAMETERS));
    apply(parameters,
          json_pack("{s:s, s:s, s:s, s:s, s:s?, s:s, s:s?}", "EXTERNAL", "TRUE",
                    "external.table.purge", "false", "table_type", "ICEBERG",
                    HIVE_LOCATION_PARAMETER, pointer->file, "previous_metadata_location",
                    pointer->expected, "uuid", text_at(metadata, "table-uuid"), "storage_handler",
                    serves_hive_engine(metadata) ? HIVE_ENGINE "StorageHandler" : NULL));
    apply(parameters, json_pack("{s:o?, s:O?, s:O?, s:O?}", "current-snapshot-id",
                                head ? json_sprintf("%" JSON_INTEGER_FORMAT, head_id) : NULL,
                                "numFiles", json_object_get(summary, "total-data-files"), "numRows",
                                json_object_get(summary, "total-records"), "totalSize",
                                json_object_get(summary, "total-files-size")));
    apply(parameters, json_deep_copy(pointer->parameters));
    thrift_put_texts(out, TABLE_PARAMETERS, parameters);
    json_decref(parameters);
}

void hive_table_put(struct buffer *out, int id, const struct hive_table *table)
{
    thrift_put_struct(out, id);
    if (!table->old.type) {
        thrift_put_text(out, TABLE_NAME, table->name);
        thrift_put_text(out, TABLE_DATABASE, table->database);
        thrift_put_text(out, TABLE_OWNER, table->owner);
        thrift_put_i32(out, TABLE_CREATED, (int32_t)(io_system()->wall_ms(io_system()) / 1000));
        thrift_put_list(out, TABLE_PARTITION_KEYS, THRIFT_STRUCT, 0);
        thrift_put_text(out, TABLE_TYPE, "EXTERNAL_TABLE");
    }
    struct wire fields = wire_make(table->old.bytes);
    struct thrift value;
    for (int at = 0; thrift_next_field(&fields, &at, &value);)
        if (at != TABLE_STORAGE && at != TABLE_PARAMETERS)
            thrift_put(out, at, value);
    put_storage(out, table);
    put_parameters(out, table);
    thrift_put_stop(out);
}

void hive_table_read(struct thrift table, struct outside_table *out)
{
    json_t *parameters = thrift_texts(thrift_field(table, TABLE_PARAMETERS));
    const char *location = text_at(parameters, HIVE_LOCATION_PARAMETER);
    bool is_iceberg = *location && strcasecmp(text_at(parameters, "table_type"), "ICEBERG") == 0;
    *out = (struct outside_table){.location = is_iceberg ? mem_strdup(location) : NULL,
                                  .properties = parameters};
}

void hive_add_name(struct buffer *out, const char *name)
{
    for (; *name; name++) {
        char lower = (char)(*name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name);
        bool is_plain = (lower >= 'a' && lower <= 'z') || (lower >= '0' && lower <= '9');
        buffer_byte(out, is_plain ? (uint8_t)lower : '_');
    }
}
