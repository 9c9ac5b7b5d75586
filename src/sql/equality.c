#include "sql/equality.h"

#include <inttypes.h>
#include <stdlib.h>

#include "iceberg/schema_json.h"
#include "sql/layout.h"
#include "sql/view.h"

struct equality_set {
    int32_t *field_ids; /* ascending */
    size_t field_count;
    bool is_global;
    struct source_file *files;
    size_t file_count;
};

static int compare_ids(const void *a, const void *b)
{
    int32_t left = *(const int32_t *)a;
    int32_t right = *(const int32_t *)b;
    return (left > right) - (left < right);
}

void equality_add(struct equalities *equalities, const struct source_file *file,
                  const struct data_file *described, bool is_global)
{
    size_t count = described->equality_id_count;
    struct buffer key = {0};
    buffer_append(&key, described->equality_ids, count * sizeof(int32_t));
    if (key.data)
        qsort(key.data, count, sizeof(int32_t), compare_ids);
    buffer_byte(&key, is_global);
    struct equality_set *set = map_get(&equalities->sets, buffer_bytes(&key));
    if (!set) {
        set = mem_alloc(sizeof *set);
        *set = (struct equality_set){(int32_t *)mem_copy(key.data, key.size), count, is_global,
                                     NULL, 0};
        map_put(&equalities->sets, buffer_bytes(&key), set);
    }
    *ARRAY_PUSH(set->files, set->file_count) = *file;
    buffer_free(&key);
}

static void set_free(void *freed)
{
    struct equality_set *set = freed;
    free(set->field_ids);
    free(set->files);
    free(set);
}

void equalities_free(struct equalities *equalities)
{
    map_free(&equalities->sets, set_free);
}

/* ---- The compared columns ---- */

/* Gives the copy of a field in `keys`, where it and the structs above it are added if need be.
 * Their names get their ids, since a dropped field may have had a later one's. */
static struct field *copy_path(struct schema *keys, const struct field *field)
{
    struct field *copy = field->parent ? schema_find_id(keys, field->id) : &keys->root;
    if (copy)
        return copy;
    struct field *parent = copy_path(keys, field->parent);
    char *name = mem_printf("%s#%d", field->name, field->id);
    copy = schema_add(keys, parent, parent->child_count, bytes_of(name), field->type);
    copy->id = field->id;
    free(name);
    return copy;
}

static bool add_key(struct schema *keys, const struct field *field, struct error *err)
{
    bool is_single = !type_is_nested(field->type);
    for (const struct field *above = field->parent; above; above = above->parent)
        is_single &= above->type.id == TYPE_STRUCT;
    if (!is_single)
        return error_set(err, ERROR_UNSUPPORTED,
                         "equality deletes compare \"%s\", which is not one plain value in a row",
                         field->name);
    copy_path(keys, field);
    return true;
}

/* A column that has been dropped still counts, with the type that it last had. */
static bool find_key(const struct metadata *metadata, int32_t id, struct schema *keys,
                     struct error *err)
{
    const struct field *field = schema_find_id(metadata_schema(metadata), id);
    if (field)
        return add_key(keys, field, err);
    const json_t *schemas = json_object_get(metadata_json(metadata), "schemas");
    for (size_t i = json_array_size(schemas); i-- > 0;) {
        struct schema *old = NULL;
        TRY(schema_from_json(json_array_get(schemas, i), &old, err));
        field = schema_find_id(old, id);
        bool is_found = field != NULL;
        bool ok = is_found && add_key(keys, field, err);
        schema_free(old);
        if (is_found)
            return ok;
    }
    return error_set(err, ERROR_CORRUPT, "equality deletes compare field %d, which no schema has",
                     id);
}

/* ---- The join ---- */

struct join {
    const struct equality_set *set;
    struct duck_session *session;
    struct schema *keys;
    struct source rows;           /* copies of the data files that the set may apply to */
    struct source_file **targets; /* what those are copies of */
    struct source deletes;
    struct arena arena;
    struct buffer sql;
};

static void add_file(struct join *join, struct source *side, const struct source_file *file)
{
    struct source_file *copy = arena_alloc(&join->arena, 1, sizeof *copy);
    *copy = *file;
    copy->index = side->file_count;
    copy->deleted = NULL;
    copy->needs_footer = true; /* `keys` has other names than any file */
    *ARRAY_PUSH(side->files, side->file_count) = copy;
}

static size_t scope_of(const struct equality_set *set, const struct source_file *file)
{
    return set->is_global ? 0 : file->partition->index;
}

static void choose_files(struct join *join, const struct source *source)
{
    const struct equality_set *set = join->set;
    struct map newest = {0}; /* by scope */
    for (size_t i = 0; i < set->file_count; i++) {
        size_t scope = scope_of(set, &set->files[i]);
        const struct source_file *other = map_get(&newest, MAP_KEY(scope));
        if (!other || other->sequence_number < set->files[i].sequence_number)
            map_put(&newest, MAP_KEY(scope), &set->files[i]);
        add_file(join, &join->deletes, &set->files[i]);
    }
    join->targets = arena_alloc(&join->arena, source->file_count, sizeof(struct source_file *));
    for (size_t i = 0; i < source->file_count; i++) {
        size_t scope = scope_of(set, source->files[i]);
        const struct source_file *deletes = map_get(&newest, MAP_KEY(scope));
        if (deletes && source->files[i]->sequence_number < deletes->sequence_number) {
            join->targets[join->rows.file_count] = source->files[i];
            add_file(join, &join->rows, source->files[i]);
        }
    }
    map_free(&newest, NULL);
}

static void format_key(const struct field *field, struct buffer *sql)
{
    if (field->parent->parent) {
        buffer_byte(sql, '(');
        format_key(field->parent, sql);
        buffer_text(sql, ").");
    }
    layout_format_name(field, sql);
}

/* A query for key0, key1 and so on, and scope, sequence, file and pos. */
static bool format_side(struct join *join, struct source *side, struct error *err)
{
    struct buffer *sql = &join->sql;
    const struct field *root = &join->keys->root;
    side->column_count = root->child_count;
    side->columns = arena_alloc(&join->arena, root->child_count, sizeof *side->columns);
    for (size_t i = 0; i < root->child_count; i++)
        side->columns[i].field = root->children[i];

    buffer_text(sql, "SELECT ");
    for (size_t i = 0; i < join->set->field_count; i++) {
        format_key(schema_find_id(join->keys, join->set->field_ids[i]), sql);
        buffer_printf(sql, " AS key%zu, ", i);
    }
    buffer_text(sql, "([");
    for (size_t i = 0; i < side->file_count; i++)
        buffer_printf(sql, "%zu, ", scope_of(join->set, side->files[i]));
    buffer_text(sql, "]::INTEGER[])[file + 1] AS scope, ([");
    for (size_t i = 0; i < side->file_count; i++)
        buffer_printf(sql, "%" PRId64 ", ", side->files[i]->sequence_number);
    buffer_text(sql, "]::BIGINT[])[file + 1] AS sequence, file, pos FROM (");
    TRY(view_format_query(join->session, side, sql, err));
    buffer_text(sql, ") AS scan(");
    for (size_t i = 0; i < root->child_count; i++) {
        layout_format_name(root->children[i], sql);
        buffer_text(sql, ", ");
    }
    buffer_text(sql, "file, pos)");
    return true;
}

/* Only the last delete of each key matters, so a key that is often upserted joins once. */
static bool format_join(struct join *join, struct error *err)
{
    struct buffer *sql = &join->sql;
    buffer_text(sql, "SELECT r.file, r.pos FROM (");
    TRY(format_side(join, &join->rows, err));
    buffer_text(
        sql,
        ") AS r JOIN (SELECT * EXCLUDE (sequence, file, pos), max(sequence) AS sequence FROM (");
    TRY(format_side(join, &join->deletes, err));
    buffer_text(sql, ") GROUP BY ALL) AS d ON r.scope = d.scope AND r.sequence < d.sequence");
    for (size_t i = 0; i < join->set->field_count; i++)
        buffer_printf(sql, " AND r.key%zu IS NOT DISTINCT FROM d.key%zu", i, i);
    return true;
}

static void take_chunk(void *context, duckdb_data_chunk chunk)
{
    const struct join *join = context;
    const int64_t *files = duck_column(chunk, 0);
    const int64_t *positions = duck_column(chunk, 1);
    idx_t count = duck.data_chunk_get_size(chunk);
    for (idx_t start = 0, end = 0; start < count; start = end) {
        while (end < count && files[end] == files[start])
            end++;
        source_file_delete(join->targets[files[start]], positions + start, end - start);
    }
}

static bool run_join(struct join *join, const struct source *source, struct error *err)
{
    for (size_t i = 0; i < join->set->field_count; i++)
        TRY(find_key(source->metadata, join->set->field_ids[i], join->keys, err));
    choose_files(join, source);
    return format_join(join, err) &&
           duck_each(join->session, buffer_string(&join->sql), take_chunk, join, err);
}

bool equality_apply(const struct equalities *equalities, const struct source *source,
                    struct duck_session *session, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < equalities->sets.count; i++) {
        struct join join = {
            .set = equalities->sets.entries[i].value,
            .session = session,
            .keys = schema_new(),
            .rows = {.metadata = source->metadata, .shows_places = true},
            .deletes = {.metadata = source->metadata, .shows_places = true, .lacks_nothing = true},
        };
        ok = run_join(&join, source, err) || error_wrap(err, "applying equality deletes");
        schema_free(join.keys);
        free(join.rows.files);
        free(join.deletes.files);
        arena_free(&join.arena);
        buffer_free(&join.sql);
    }
    return ok;
}
