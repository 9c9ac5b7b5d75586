#include "iceberg/sort_order.h"

#include <strings.h>

#include "iceberg/metadata_private.h"

static bool check_column(const struct field *column, struct transform transform, const char *path,
                         struct error *err)
{
    for (const struct field *above = column->parent; above; above = above->parent) {
        if (above->type.id != TYPE_STRUCT) {
            error_format(err, ERROR_INVALID, "\"%s\" is inside a list or a map", path);
            return error_hint(err, "Sort by a column that has one value for each row.");
        }
    }
    if (type_is_nested(column->type)) {
        error_format(err, ERROR_INVALID, "\"%s\" is a struct, list or map, which has no order",
                     path);
        return error_hint(err, "Sort by a primitive column, such as one field of a struct.");
    }
    if (transform_accepts(transform, column->type))
        return true;
    error_format(err, ERROR_INVALID, "%s does not take the type of \"%s\"",
                 transform_name(transform.id), path);
    return error_hint(err, "It takes %s.", transform_accepted_types(transform));
}

static bool can_sort_by(const struct field *column, struct transform transform)
{
    struct error ignored;
    return column && check_column(column, transform, column->name, &ignored);
}

bool sort_by_check(const char *text, const struct schema *schema, struct error *err)
{
    struct sort_terms terms;
    bool ok = sort_terms_parse(text, &terms, err);
    for (size_t i = 0; ok && schema && i < terms.count; i++) {
        const struct field *column = schema_find_path(schema, terms.paths[i]);
        ok = !column || check_column(column, terms.fields[i].transform, terms.paths[i], err);
    }
    sort_terms_free(&terms);
    return ok;
}

/* Terms may name one column in two spellings. */
static bool has_field(const struct sort_order *order, const struct sort_field *field)
{
    for (size_t i = 0; i < order->count; i++)
        if (order->fields[i].source_id == field->source_id &&
            transform_equal(order->fields[i].transform, field->transform))
            return true;
    return false;
}

void sort_order_bind(const char *text, const struct schema *schema, struct sort_order *out)
{
    struct sort_terms terms;
    struct error ignored;
    sort_terms_parse(text, &terms, &ignored);
    *out = (struct sort_order){0};
    for (size_t i = 0; i < terms.count; i++) {
        const struct field *column = schema_find_path(schema, terms.paths[i]);
        struct sort_field field = terms.fields[i];
        if (!can_sort_by(column, field.transform))
            continue;
        field.source_id = column->id;
        if (!has_field(out, &field))
            out->fields[out->count++] = field;
    }
    out->is_zorder = terms.is_zorder && out->count > 1;
    sort_terms_free(&terms);
}

bool sort_order_equal(const struct sort_order *a, const struct sort_order *b)
{
    bool same = a->count == b->count && a->is_zorder == b->is_zorder;
    for (size_t i = 0; same && i < a->count; i++) {
        const struct sort_field *x = &a->fields[i];
        const struct sort_field *y = &b->fields[i];
        same = x->source_id == y->source_id && transform_equal(x->transform, y->transform) &&
               x->descending == y->descending && x->nulls_last == y->nulls_last;
    }
    return same;
}

static bool read_order(const json_t *json, struct sort_order *out)
{
    const json_t *fields = json_object_get(json, "fields");
    *out = (struct sort_order){0};
    TRY(json_array_size(fields) <= SORT_FIELDS_MAX);
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *item = json_array_get(fields, i);
        const char *transform = json_text_at(item, "transform");
        const char *direction = json_text_at(item, "direction");
        const char *nulls = json_text_at(item, "null-order");
        struct sort_field *field = &out->fields[out->count++];
        struct error ignored;
        TRY(transform && direction && nulls &&
            transform_parse(transform, &field->transform, &ignored));
        field->source_id = json_id_at(item, "source-id");
        field->descending = strcasecmp(direction, "desc") == 0;
        field->nulls_last = strcasecmp(nulls, "nulls-last") == 0;
    }
    return true;
}

static json_t *orders_of(const struct metadata *metadata)
{
    return json_object_get(metadata->json, "sort-orders");
}

bool sort_order_read_default(const struct metadata *metadata, struct sort_order *out)
{
    int32_t id = json_id_at(metadata->json, "default-sort-order-id");
    bool ok = read_order(json_find(orders_of(metadata), "order-id", id), out);
    for (size_t i = 0; ok && i < out->count; i++)
        ok = can_sort_by(schema_find_id(metadata->schema, out->fields[i].source_id),
                         out->fields[i].transform);
    if (!ok)
        *out = (struct sort_order){0};
    return ok;
}

int32_t sort_order_find(const struct metadata *metadata, const struct sort_order *order)
{
    for (size_t i = 0; i < json_array_size(orders_of(metadata)); i++) {
        const json_t *json = json_array_get(orders_of(metadata), i);
        int32_t id = json_id_at(json, "order-id");
        struct sort_order old;
        if (id > 0 && read_order(json, &old) && sort_order_equal(&old, order))
            return id;
    }
    return SORT_ORDER_UNSORTED;
}

static void add_order(struct metadata *metadata, int32_t id, const struct sort_order *order)
{
    json_t *fields = json_array();
    struct buffer transform = {0};
    for (size_t i = 0; i < order->count; i++) {
        const struct sort_field *field = &order->fields[i];
        transform.size = 0;
        transform_format(field->transform, &transform);
        json_array_append_new(fields, json_pack("{s:s, s:i, s:s, s:s}", "transform",
                                                buffer_string(&transform), "source-id",
                                                field->source_id, "direction",
                                                field->descending ? "desc" : "asc", "null-order",
                                                field->nulls_last ? "nulls-last" : "nulls-first"));
    }
    buffer_free(&transform);
    if (!json_is_array(orders_of(metadata)))
        json_object_set_new(metadata->json, "sort-orders", json_array());
    json_array_append_new(json_unshare(metadata->json, "sort-orders"),
                          json_pack("{s:i, s:o}", "order-id", id, "fields", fields));
}

void sort_order_set_default(struct metadata *metadata, const char *text)
{
    struct sort_order order;
    sort_order_bind(text, metadata->schema, &order);
    if (order.is_zorder)
        order = (struct sort_order){0};
    int32_t id = sort_order_find(metadata, &order);
    if (id == SORT_ORDER_UNSORTED && order.count > 0) {
        int32_t next_id = json_next_id(orders_of(metadata), "order-id");
        id = next_id > SORT_ORDER_UNSORTED ? next_id : SORT_ORDER_UNSORTED + 1;
    }
    if (!json_find(orders_of(metadata), "order-id", id))
        add_order(metadata, id, &order);
    json_set_integer(metadata->json, "default-sort-order-id", id);
}
