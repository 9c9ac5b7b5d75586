/* From a request to create a table to the updates that make it. Clients number their fields as they
 * like, and expect the table's to count from 1, each level before those below it. */
#include "iceberg/schema_index.h"
#include "iceberg/update_private.h"

/* The index is in the order of the new ids. */
static bool renumber(const struct map *index, json_t *id, struct error *err)
{
    for (size_t i = 0; json_is_integer(id) && i < index->count; i++)
        if (schema_index_at(index, i)->id == json_integer_value(id))
            return json_integer_set(id, (json_int_t)i + 1) == 0;
    return error_set(err, ERROR_INVALID, "a \"source-id\" is not the id of a column");
}

static void renumber_schema(const struct map *index, json_t *schema)
{
    struct error ignored; /* Identifier fields have been checked. */
    const json_t *ids = json_object_get(schema, "identifier-field-ids");
    for (size_t i = 0; i < json_array_size(ids); i++)
        renumber(index, json_array_get(ids, i), &ignored);
    for (size_t i = 0; i < index->count; i++) {
        const struct indexed_field *field = schema_index_at(index, i);
        json_set_integer(field->owner, field->id_key, (int64_t)i + 1);
    }
}

/* Appends the update that adds a spec or an order, if the request has one. */
static bool add_layout(const struct map *index, const json_t *given, const char *action,
                       const char *member, json_t *updates, struct error *err)
{
    json_t *copy = json_is_object(given) ? json_deep_copy(given) : json_pack("{s:[]}", "fields");
    json_array_append_new(updates, json_pack("{s:s, s:o}", "action", action, member, copy));
    const json_t *fields = json_object_get(copy, "fields");
    if (json_array_size(fields) > UPDATE_LAYOUT_FIELDS_MAX)
        return true; /* The update refuses it. */
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_object_del(json_array_get(fields, i), "field-id");
        TRY(renumber(index, json_object_get(json_array_get(fields, i), "source-id"), err));
    }
    return true;
}

static void choose_last(json_t *updates, const char *action, const char *member)
{
    json_array_append_new(updates, json_pack("{s:s, s:i}", "action", action, member, -1));
}

bool update_list_for_create(const json_t *request, json_t **out, struct error *err)
{
    json_t *schema = NULL;
    TRY(members_check(request,
                      MEMBERS(MUST("schema", OBJECT), MAY("partition-spec", OBJECT),
                              MAY("write-order", OBJECT), MAY("properties", TEXT_MAP)),
                      err));
    TRY(update_take_schema(json_object_get(request, "schema"), FORMAT_VERSION_MAX, &schema, err));
    struct map index = schema_index_make(schema);
    renumber_schema(&index, schema);
    json_t *properties = json_object_get(request, "properties");
    json_t *updates =
        json_pack("[{s:s, s:o}, {s:s, s:o}]", "action", "set-properties", "updates",
                  json_is_object(properties) ? json_incref(properties) : json_object(), "action",
                  "add-schema", "schema", schema);
    choose_last(updates, "set-current-schema", "schema-id");
    bool ok = add_layout(&index, json_object_get(request, "partition-spec"), "add-spec", "spec",
                         updates, err) &&
              add_layout(&index, json_object_get(request, "write-order"), "add-sort-order",
                         "sort-order", updates, err);
    choose_last(updates, "set-default-spec", "spec-id");
    choose_last(updates, "set-default-sort-order", "sort-order-id");
    schema_index_free(&index);
    if (ok)
        *out = updates;
    else
        json_decref(updates);
    return ok;
}
