/* When one Avro schema can read what another wrote: the specification's schema resolution. */
#include <jansson.h>
#include <stdlib.h>

#include "avro/schema.h"
#include "base/map.h"
#include "registry/dialect.h"

struct comparison {
    struct map assumed; /* pairs of records that hold, or that are under way */
    size_t steps;
    struct error *err;
};

#define REFUSE(comparison, ...) error_set((comparison)->err, ERROR_CONFLICT, __VA_ARGS__)

static bool parse(const struct registry_schema *schema, struct arena *arena,
                  const struct avro_schema **out, struct error *err)
{
    struct bytes *texts = arena_alloc(arena, schema->source_count, sizeof *texts);
    for (size_t i = 0; i < schema->source_count; i++)
        texts[i] = schema->sources[i].text;
    return avro_schema_parse_all(texts, schema->source_count, arena, out, err);
}

static const char *label(const struct avro_schema *schema)
{
    return schema->name ? schema->name : avro_type_name(schema->type);
}

static const char *unqualified(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static bool has_alias(struct avro_aliases aliases, const char *name)
{
    for (size_t i = 0; i < aliases.count; i++)
        if (strcmp(aliases.names[i], name) == 0)
            return true;
    return false;
}

static bool promotes(enum avro_type from, enum avro_type to)
{
    if (from >= AVRO_INT && from <= AVRO_FLOAT)
        return to > from && to <= AVRO_DOUBLE;
    return (from == AVRO_BYTES && to == AVRO_STRING) || (from == AVRO_STRING && to == AVRO_BYTES);
}

/* Whether a reader would choose this type for the writer's. Neither is a union. */
static bool matches(const struct avro_schema *reader, const struct avro_schema *writer)
{
    if (reader->type != writer->type)
        return promotes(writer->type, reader->type);
    return !reader->name || strcmp(unqualified(reader->name), unqualified(writer->name)) == 0 ||
           has_alias(reader->aliases, writer->name);
}

static const struct avro_member *find_member(struct comparison *comparison,
                                             const struct avro_schema *schema,
                                             const struct avro_member *wanted)
{
    const struct avro_member *aliased = NULL;
    comparison->steps += schema->member_count / 256;
    for (const struct avro_member *at = schema->members;
         at < schema->members + schema->member_count; at++) {
        if (strcmp(at->name, wanted->name) == 0)
            return at;
        if (has_alias(wanted->aliases, at->name))
            aliased = at;
    }
    return aliased;
}

static bool resolves(struct comparison *comparison, const struct avro_schema *reader,
                     const struct avro_schema *writer, int depth);

static bool check_fields(struct comparison *comparison, const struct avro_schema *reader,
                         const struct avro_schema *writer, int depth)
{
    const struct avro_schema *pair[] = {reader, writer};
    if (map_put(&comparison->assumed, MAP_KEY(pair), comparison))
        return true;
    for (size_t i = 0; i < reader->member_count; i++) {
        const struct avro_member *field = &reader->members[i];
        const struct avro_member *written = find_member(comparison, writer, field);
        if (!written && !field->default_json)
            return REFUSE(comparison, "the writer lacks field \"%s\", which has no default",
                          field->name);
        if (written && !resolves(comparison, field->schema, written->schema, depth + 1))
            return error_wrap(comparison->err, "field \"%s\"", field->name);
    }
    return true;
}

/* The branch of the same full name, else the first that matches; or NULL. */
static const struct avro_schema *choose_branch(const struct avro_schema *reader,
                                               const struct avro_schema *writer)
{
    const struct avro_schema *first = NULL;
    for (size_t i = 0; i < reader->member_count; i++) {
        const struct avro_schema *branch = reader->members[i].schema;
        if (branch->type == writer->type && strcmp(label(branch), label(writer)) == 0)
            return branch;
        if (!first && matches(branch, writer))
            first = branch;
    }
    return first;
}

static bool resolves(struct comparison *comparison, const struct avro_schema *reader,
                     const struct avro_schema *writer, int depth)
{
    if (++comparison->steps > DIALECT_STEPS_MAX || depth > 16 * AVRO_DEPTH_MAX)
        return REFUSE(comparison, "the schemas are too intricate to compare");
    if (writer->type == AVRO_UNION) {
        for (size_t i = 0; i < writer->member_count; i++)
            TRY(resolves(comparison, reader, writer->members[i].schema, depth + 1));
        return true;
    }
    if (reader->type == AVRO_UNION) {
        comparison->steps += reader->member_count / 256;
        const struct avro_schema *branch = choose_branch(reader, writer);
        return branch ? resolves(comparison, branch, writer, depth + 1)
                      : REFUSE(comparison, "the reader's union lacks %s", label(writer));
    }
    if (!matches(reader, writer))
        return REFUSE(comparison, "%s cannot be read as %s", label(writer), label(reader));
    if (reader->type == AVRO_FIXED && reader->size != writer->size)
        return REFUSE(comparison, "%s has another size", label(reader));
    if (reader->type == AVRO_ENUM && !reader->default_symbol)
        for (size_t i = 0; i < writer->member_count; i++)
            if (!find_member(comparison, reader, &writer->members[i]))
                return REFUSE(comparison, "the reader's enum lacks \"%s\", and has no default",
                              writer->members[i].name);
    if (reader->type == AVRO_ARRAY || reader->type == AVRO_MAP)
        return resolves(comparison, reader->items, writer->items, depth + 1);
    return reader->type != AVRO_RECORD || check_fields(comparison, reader, writer, depth);
}

static bool can_read(const struct registry_schema *reader, const struct registry_schema *writer,
                     struct error *err)
{
    struct arena arena = {0};
    struct comparison comparison = {.err = err};
    const struct avro_schema *readers = NULL;
    const struct avro_schema *writers = NULL;
    bool ok = parse(reader, &arena, &readers, err) && parse(writer, &arena, &writers, err) &&
              resolves(&comparison, readers, writers, 0);
    map_free(&comparison.assumed, NULL);
    arena_free(&arena);
    return ok;
}

/* ---- One spelling ---- */

/* Walks a schema's JSON beside its parsed form, which knows the full names. */
static bool normalize(json_t **slot, const struct avro_schema *schema, struct error *err);

static bool normalize_member(json_t *object, const char *name, const struct avro_schema *schema,
                             struct error *err)
{
    json_t *value = json_incref(json_object_get(object, name));
    bool ok = normalize(&value, schema, err);
    json_object_set_new(object, name, value);
    return ok;
}

static bool check_unique(const struct avro_schema *schema, struct error *err)
{
    struct map seen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < schema->member_count; i++) {
        const struct avro_member *member = &schema->members[i];
        const char *name = member->name ? member->name : label(member->schema);
        if (map_put(&seen, bytes_of(name), &seen))
            ok = error_set(err, ERROR_INVALID, "%s has \"%s\" twice", label(schema), name);
        else if (!member->name && member->schema->type == AVRO_UNION)
            ok = error_set(err, ERROR_INVALID, "a union has a union as a branch");
    }
    map_free(&seen, NULL);
    return ok;
}

static bool normalize_object(json_t *json, const struct avro_schema *schema, struct error *err)
{
    const char *type = json_string_value(json_object_get(json, "type"));
    if (!type || (strcmp(type, avro_type_name(schema->type)) != 0 && strcmp(type, "error") != 0))
        return normalize_member(json, "type", schema, err);
    if (schema->name) {
        json_object_set_new(json, "name", json_string(schema->name));
        json_object_del(json, "namespace");
    }
    if (schema->type == AVRO_ARRAY || schema->type == AVRO_MAP)
        return normalize_member(json, schema->type == AVRO_MAP ? "values" : "items", schema->items,
                                err);
    for (size_t i = 0; schema->type == AVRO_RECORD && i < schema->member_count; i++) {
        json_t *field = json_array_get(json_object_get(json, "fields"), i);
        const char *order = json_string_value(json_object_get(field, "order"));
        if (order && strcmp(order, "ascending") == 0)
            json_object_del(field, "order");
        if (!normalize_member(field, "type", schema->members[i].schema, err))
            return error_wrap(err, "field \"%s\"", schema->members[i].name);
    }
    return check_unique(schema, err);
}

static bool normalize(json_t **slot, const struct avro_schema *schema, struct error *err)
{
    json_t *json = *slot;
    bool ok = true;
    if (json_is_string(json)) {
        *slot = json_string(label(schema));
    } else if (json_is_array(json)) {
        *slot = json_array();
        for (size_t i = 0; ok && i < schema->member_count; i++) {
            json_t *branch = json_incref(json_array_get(json, i));
            ok = normalize(&branch, schema->members[i].schema, err);
            json_array_append_new(*slot, branch);
        }
        ok = ok && check_unique(schema, err);
    } else if (json) {
        ok = normalize_object(json, schema, err);
        *slot = json_incref(json_object_size(json) == 1 ? json_object_get(json, "type") : json);
    }
    json_decref(json);
    return ok;
}

static bool identify(const struct registry_schema *schema, struct buffer *out, struct error *err)
{
    struct arena arena = {0};
    const struct avro_schema *parsed = NULL;
    struct bytes text = schema_text(schema);
    json_t *json =
        json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    bool ok = parse(schema, &arena, &parsed, err) && normalize(&json, parsed, err);
    char *dumped = ok ? json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY) : NULL;
    text = dumped ? bytes_of(dumped) : text;
    buffer_append(out, text.data, text.size);
    free(dumped);
    json_decref(json);
    arena_free(&arena);
    return ok;
}

const struct dialect avro_dialect = {"AVRO", identify, can_read};
