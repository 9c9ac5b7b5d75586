#include "sql/footer.h"

#include <stdlib.h>
#include <strings.h>

#define NAME_MAPPING "schema.name-mapping.default"

enum { FILES_AT_ONCE = 256, GROUP_DEPTH_MAX = 4 * SCHEMA_WIDE_DEPTH_MAX };

/* ---- From Parquet's schema to a tree ---- */

/* Reads a schema's elements, which are in preorder. */
struct walk {
    const json_t *elements;
    size_t next;
    unsigned depth;
    bool has_ids;
    struct arena *arena;
};

static const char *text_of(const json_t *element, const char *member)
{
    const char *text = json_string_value(json_object_get(element, member));
    return text ? text : "";
}

static size_t count_children(const struct walk *walk, const json_t *element)
{
    size_t count = (size_t)json_integer_value(json_object_get(element, "children"));
    return count < json_array_size(walk->elements) && walk->depth < GROUP_DEPTH_MAX ? count : 0;
}

/* The entry for a name among the fields of `parent`, an entry of the name mapping; or NULL. */
static const json_t *find_mapped(const json_t *parent, const char *name)
{
    const json_t *fields = json_is_array(parent) ? parent : json_object_get(parent, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *names = json_object_get(json_array_get(fields, i), "names");
        for (size_t j = 0; j < json_array_size(names); j++) {
            const char *other = json_string_value(json_array_get(names, j));
            if (other && strcmp(other, name) == 0)
                return json_array_get(fields, i);
        }
    }
    return NULL;
}

static void read_field(struct walk *walk, const json_t *mapped, bool is_element,
                       struct stored *out);

static void make_children(struct walk *walk, enum stored_kind kind, size_t count,
                          struct stored *out)
{
    out->kind = kind;
    out->child_count = count;
    out->children = arena_alloc(walk->arena, count, sizeof *out->children);
}

static void read_members(struct walk *walk, const json_t *mapped, size_t count, struct stored *out)
{
    make_children(walk, STORED_STRUCT, count, out);
    bool goes_by_name = !walk->has_ids || walk->depth > 1;
    for (size_t i = 0; i < count; i++) {
        const char *name = text_of(json_array_get(walk->elements, walk->next), "name");
        read_field(walk, find_mapped(mapped, name), false, &out->children[i]);
        for (size_t j = 0; goes_by_name && j < i; j++)
            out->children[i].is_ambiguous |= strcasecmp(out->children[j].name, name) == 0;
    }
}

/* Older writers leave out the group between a list and its element: the repeated field is then the
 * element itself. These are Parquet's rules for telling. */
static bool wraps_element(const struct walk *walk, const json_t *repeated, const char *list_name)
{
    const char *name = text_of(repeated, "name");
    size_t size = strlen(list_name);
    bool is_tuple = strncmp(name, list_name, size) == 0 && strcmp(name + size, "_tuple") == 0;
    return count_children(walk, repeated) == 1 && strcmp(name, "array") != 0 && !is_tuple;
}

static void read_group(struct walk *walk, const json_t *group, const json_t *mapped,
                       struct stored *out)
{
    const char *annotation = text_of(group, "annotation");
    const json_t *first = json_array_get(walk->elements, walk->next);
    size_t count = count_children(walk, group);
    if (count == 1 && strcmp(annotation, "LIST") == 0) {
        bool is_wrapped = wraps_element(walk, first, out->name);
        walk->next += is_wrapped;
        make_children(walk, STORED_LIST, 1, out);
        read_field(walk, find_mapped(mapped, "element"), !is_wrapped, out->children);
        out->children->is_bare =
            !is_wrapped && out->children->kind == STORED_STRUCT && out->children->child_count == 1;
    } else if (count == 1 && strncmp(annotation, "MAP", 3) == 0 &&
               count_children(walk, first) == 2) {
        walk->next++;
        make_children(walk, STORED_MAP, 2, out);
        read_field(walk, find_mapped(mapped, "key"), false, &out->children[0]);
        read_field(walk, find_mapped(mapped, "value"), false, &out->children[1]);
    } else {
        read_members(walk, mapped, count, out);
    }
}

static void read_field(struct walk *walk, const json_t *mapped, bool is_element, struct stored *out)
{
    const json_t *element = json_array_get(walk->elements, walk->next);
    const json_t *id =
        walk->has_ids ? json_object_get(element, "id") : json_object_get(mapped, "field-id");
    out->id = json_is_integer(id) ? (int32_t)json_integer_value(id) : -1;
    out->name = arena_strdup(walk->arena, text_of(element, "name"));
    out->type = arena_strdup(walk->arena, text_of(element, "type"));
    if (!is_element && strcmp(text_of(element, "repetition"), "REPEATED") == 0) {
        make_children(walk, STORED_LIST, 1, out);
        read_field(walk, find_mapped(mapped, "element"), true, out->children);
        return;
    }
    walk->next++;
    walk->depth++;
    if (count_children(walk, element) > 0)
        read_group(walk, element, mapped, out);
    walk->depth--;
}

static struct footer_group *group_new(struct bytes schema, const json_t *mapping,
                                      struct arena *arena)
{
    json_t *elements = json_loadb((const char *)schema.data, schema.size, 0, NULL);
    struct walk walk = {.elements = elements, .next = 1, .depth = 1, .arena = arena};
    for (size_t i = 1; i < json_array_size(elements); i++)
        walk.has_ids |= json_is_integer(json_object_get(json_array_get(elements, i), "id"));
    struct footer_group *group = arena_alloc(arena, 1, sizeof *group);
    group->has_ids = walk.has_ids;
    read_members(&walk, mapping, count_children(&walk, json_array_get(elements, 0)), &group->root);
    json_decref(elements);
    return group;
}

/* ---- Reading footers ---- */

struct survey {
    struct duck_session *session;
    struct footer_groups *groups;
    json_t *mapping;    /* or NULL */
    struct map by_path; /* each file's group */
};

static void take_chunk(void *context, duckdb_data_chunk chunk)
{
    struct survey *survey = context;
    struct footer_groups *groups = survey->groups;
    for (idx_t row = 0; row < duck.data_chunk_get_size(chunk); row++) {
        struct bytes schema = duck_bytes(duck_column(chunk, 1), row);
        struct footer_group *group = map_get(&groups->by_schema, schema);
        if (!group) {
            group = group_new(schema, survey->mapping, &groups->arena);
            map_put(&groups->by_schema, schema, group);
        }
        map_put(&survey->by_path, duck_bytes(duck_column(chunk, 0), row), group);
    }
}

static bool read_footers(struct survey *survey, struct source_file *const *files, size_t count,
                         struct error *err)
{
    struct buffer sql = {0};
    buffer_text(&sql,
                "SELECT file_name, to_json(list({id: field_id, name: name, type: duckdb_type, "
                "children: num_children, repetition: repetition_type, annotation: converted_type} "
                "ORDER BY column_id)) FROM (SELECT DISTINCT * FROM parquet_schema([");
    for (size_t i = 0; i < count; i++) {
        duck_quote_path(&sql, files[i]->path);
        buffer_text(&sql, ", ");
    }
    buffer_text(&sql, "])) GROUP BY file_name ORDER BY file_name");
    bool ok = duck_each(survey->session, buffer_string(&sql), take_chunk, survey, err);
    buffer_free(&sql);
    return ok;
}

static bool join_group(const struct survey *survey, struct source_file *file, struct error *err)
{
    struct footer_group *group = map_get(&survey->by_path, bytes_of(file->path));
    if (!group)
        return error_set(err, ERROR_CORRUPT, "\"%s\" has no Parquet schema", file->uri);
    if (!group->has_ids && !survey->mapping) {
        error_set(err, ERROR_UNSUPPORTED,
                  "\"%s\" has no field ids, and the table has no name mapping", file->uri);
        return error_hint(err, "Set the table property " NAME_MAPPING ", as add_files does.");
    }
    *ARRAY_PUSH(group->files, group->file_count) = file;
    return true;
}

bool footer_group_files(struct duck_session *session, const struct metadata *metadata,
                        struct source_file *const *files, size_t count, struct footer_groups *out,
                        struct error *err)
{
    const char *mapping = metadata_property(metadata, NAME_MAPPING);
    struct survey survey = {session, out, mapping ? json_loads(mapping, 0, NULL) : NULL, {0}};
    bool ok = !mapping || json_is_array(survey.mapping) ||
              error_set(err, ERROR_CORRUPT, "its property " NAME_MAPPING " is not a JSON list");
    for (size_t start = 0; ok && start < count; start += FILES_AT_ONCE) {
        size_t size = count - start < FILES_AT_ONCE ? count - start : FILES_AT_ONCE;
        ok = read_footers(&survey, files + start, size, err);
        for (size_t i = 0; ok && i < size; i++)
            ok = join_group(&survey, files[start + i], err);
        map_free(&survey.by_path, NULL);
    }
    json_decref(survey.mapping);
    return ok;
}

static void group_release(void *group)
{
    free(((struct footer_group *)group)->files);
}

void footer_groups_free(struct footer_groups *groups)
{
    map_free(&groups->by_schema, group_release);
    arena_free(&groups->arena);
}

bool footer_may_lack_ids(const struct metadata *metadata)
{
    return metadata_property(metadata, NAME_MAPPING) != NULL;
}
