/* Plans one round: the new schema and layout, and the files that are concerned. */
#include <stdlib.h>

#include "catalog/kept.h"
#include "columns/declare.h"
#include "jobs/outside.h"
#include "jobs/retype/retype.h"
#include "table/commit.h"

enum { ID_GAP_FIRST = 32, ID_GAP_GROWTH = 4 };

json_t *retype_read_settings(const struct metadata *metadata)
{
    json_t *explicit = json_deep_copy(metadata_properties(metadata));
    explicit = explicit ? explicit : json_object();
    static const char *const writers[] = WRITER_PROPERTIES;
    for (size_t i = 0; i < ARRAY_COUNT(writers); i++)
        json_object_del(explicit, writers[i]);
    json_object_set_new(explicit, "format-version",
                        json_string(metadata_format_version(metadata) >= 3 ? "3" : "2"));
    return explicit;
}

void retype_write_settings(struct metadata *metadata, const json_t *before, const json_t *after)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)before, name, value) {
        if (!json_object_get(after, name))
            metadata_set_property(metadata, name, NULL);
    }
    json_object_foreach((json_t *)after, name, value) {
        if (!json_equal(value, json_object_get(before, name)))
            metadata_set_property(metadata, name, json_string_value(value));
    }
}

static const char *spell_type(const struct field *field, struct arena *arena)
{
    struct buffer text = {0};
    field_format_type(field, &text);
    const char *type = arena_strdup(arena, buffer_string(&text));
    buffer_free(&text);
    return type;
}

void retype_add_column(struct retype *retype, const struct field *field, const char *type)
{
    size_t count = retype->column_count;
    *ARRAY_PUSH(retype->counts, count) = (struct retyped){.old_id = field->id};
    *ARRAY_PUSH(retype->columns, retype->column_count) = (struct retype_column){
        field->id, arena_strdup(&retype->arena, type), spell_type(field, &retype->arena)};
}

static void add_type(json_t *types, const struct field *field, const char *type)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    json_object_set_new(types, buffer_string(&path), json_string(type));
    buffer_free(&path);
}

bool retype_is_possible(const struct upkeep *upkeep, const struct field *field, const char *type)
{
    json_t *explicit = retype_read_settings(upkeep->metadata);
    json_t *types = json_object();
    add_type(types, field, type);
    struct altered altered;
    struct error ignored; /* describe gives the reason. */
    bool ok = alter_plan_rewrite(metadata_schema(upkeep->metadata), explicit, NULL, types, false,
                                 &altered, &ignored);
    altered_free(&altered);
    json_decref(types);
    json_decref(explicit);
    return ok;
}

bool retype_touches(const struct retype *retype, int32_t field_id)
{
    const struct field *field = schema_find_id(metadata_schema(retype->round->before), field_id);
    for (const struct field *at = field; at; at = at->parent)
        for (size_t i = 0; i < retype->column_count; i++)
            if (at->id == retype->columns[i].id)
                return true;
    return false;
}

/* Columns are known by their ids, since they may be renamed meanwhile. */
static bool find_columns(struct retype *retype, json_t *types, struct error *err)
{
    const struct schema *schema = metadata_schema(retype->round->before);
    for (size_t i = 0; i < retype->column_count; i++) {
        const struct retype_column *column = &retype->columns[i];
        const struct field *field = schema_find_id(schema, column->id);
        if (!field || strcmp(spell_type(field, &retype->arena), column->old_type) != 0)
            return error_set(err, ERROR_CONFLICT, "a column changed while it was being retyped");
        add_type(types, field, column->type);
    }
    return true;
}

static bool take_ids(struct retype *retype, struct schema *schema, struct error *err)
{
    if (retype->last_old_id == 0)
        retype->last_old_id = schema->last_field_id + retype->id_gap;
    if (schema->last_field_id <= retype->last_old_id) {
        schema->last_field_id = retype->last_old_id;
        return true;
    }
    retype->id_gap = retype->id_gap ? retype->id_gap * ID_GAP_GROWTH : ID_GAP_FIRST;
    retype->must_restart = true;
    return error_set(err, ERROR_CONFLICT, "new columns took the ids that the retype had chosen");
}

static bool add_own_columns(struct retype *retype, struct error *err)
{
    struct retype_round *round = retype->round;
    round->adds_own = retype->adds_rescued &&
                      !field_find_child(&round->altered.schema->root, bytes_of(COLUMN_RESCUED));
    if (round->adds_own)
        declare_own_columns(round->altered.schema);
    if (!round->earlier || round->earlier->adds_own == round->adds_own)
        return true;
    retype->must_restart = true;
    return error_set(err, ERROR_CONFLICT, "the table's first record came during the retype");
}

static bool plan_schema(struct retype *retype, struct error *err)
{
    struct retype_round *round = retype->round;
    struct schema *schema = schema_copy(metadata_schema(round->before));
    json_t *types = json_object();
    bool ok = find_columns(retype, types, err) && take_ids(retype, schema, err) &&
              alter_plan_rewrite(schema, round->properties, NULL, types, retype->is_asked,
                                 &round->altered, err);
    json_decref(types);
    schema_free(schema);
    TRY(ok);
    schema = round->altered.schema;
    round->has_new_ids = schema->last_field_id > retype->last_old_id;
    if (!round->has_new_ids)
        schema->last_field_id = metadata_schema(round->before)->last_field_id;
    TRY(add_own_columns(retype, err));
    round->settings = *retype->upkeep->settings;
    round->settings.columns = round->altered.settings.columns;
    round->settings.explicit = round->altered.explicit_settings;
    return true;
}

static void plan_layout(struct retype_round *round)
{
    const struct altered *altered = &round->altered;
    struct partition_spec was;
    struct error left_out;
    commit_bind_spec(&altered->settings, metadata_schema(round->before), &was, &left_out);
    commit_bind_spec(&altered->settings, altered->schema, &round->spec, &left_out);
    round->after = metadata_copy(round->before);
    metadata_set_schema(round->after, altered->schema);
    if (!partition_spec_equivalent(&was, &round->spec))
        metadata_set_default_spec(round->after, &round->spec);
    round->spec = *metadata_default_spec(round->after);

    struct sort_order before;
    struct sort_order after;
    sort_order_bind(altered->settings.sort_by, metadata_schema(round->before), &before);
    sort_order_bind(altered->settings.sort_by, altered->schema, &after);
    if (!sort_order_equal(&before, &after))
        sort_order_set_default(round->after, altered->settings.sort_by);
}

static bool may_hold_rescues(const struct retype_round *round, const struct data_file *file)
{
    const struct field *rescued =
        field_find_child(&metadata_schema(round->before)->root, bytes_of(COLUMN_RESCUED));
    const struct column_stats *stats = rescued ? data_file_stats(file, rescued->id) : NULL;
    return rescued && (!stats || stats->null_count < file->record_count);
}

static bool note_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct retype *retype = context;
    struct retype_round *round = retype->round;
    const struct data_file *file = &entry->file;
    struct arena *arena = &retype->arena;
    struct bytes target =
        file->content == FILE_POSITION_DELETES ? data_file_target(file) : bytes_make(NULL, 0);
    if (target.data) {
        size_t count = round->delete_count;
        *ARRAY_PUSH(round->is_vector, count) = data_file_is_vector(file);
        *ARRAY_PUSH(round->deletes, round->delete_count) = (struct removal){
            MANIFEST_DELETES, file->spec_id, entry->sequence_number,
            arena_strdup(arena, file->path), arena_copy(arena, target.data, target.size)};
    } else if (file->content == FILE_DATA &&
               (round->has_new_ids || may_hold_rescues(round, file))) {
        *ARRAY_PUSH(round->data, round->data_count) = (struct manifest_entry){
            .sequence_number = entry->sequence_number,
            .file = {.path = arena_strdup(arena, file->path),
                     .spec_id = file->spec_id,
                     .partition = {(const uint8_t *)arena_copy(arena, file->partition.data,
                                                               file->partition.size),
                                   file->partition.size},
                     .has_sort_order = file->has_sort_order,
                     .sort_order_id = file->sort_order_id}};
    } else {
        round->other_data_count += file->content == FILE_DATA;
    }
    return true;
}

static bool list_files(struct retype *retype, struct error *err)
{
    const struct metadata *metadata = retype->round->before;
    struct store *store = retype->upkeep->site->store;
    struct manifest_list list = {0};
    struct snapshot head;
    bool ok = !metadata_current_snapshot(metadata, &head) ||
              manifest_list_read(store, head.manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        struct partition_spec spec;
        ok = metadata_find_spec(metadata, list.items[i].spec_id, &spec, err) &&
             manifest_each(store, &list.items[i], &spec, note_entry, retype, err);
    }
    manifest_list_free(&list);
    return ok;
}

/* Finished writers still point to a round's schema, specs and settings. */
static void shed(struct retype_round *round)
{
    metadata_free(round->before);
    metadata_free(round->after);
    free(round->data);
    free(round->deletes);
    free(round->is_vector);
    round->before = round->after = NULL;
    round->data = NULL;
    round->deletes = NULL;
    round->is_vector = NULL;
}

static bool has_restored_column(const struct field *parent, const struct schema *earlier)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        if ((field->id <= earlier->last_field_id && !schema_find_id(earlier, field->id)) ||
            has_restored_column(field, earlier))
            return true;
    }
    return false;
}

/* The files of earlier rounds lack a column that was dropped when they were converted. */
static bool check_table(struct retype *retype, struct error *err)
{
    const struct retype_round *round = retype->round;
    if (strcmp(metadata_uuid(round->before), metadata_uuid(retype->upkeep->metadata)) != 0)
        return error_set(err, ERROR_CONFLICT, "another table has taken the name");
    if (!round->earlier || !has_restored_column(&metadata_schema(round->before)->root,
                                                metadata_schema(round->earlier->before)))
        return true;
    retype->must_restart = true;
    return error_set(err, ERROR_CONFLICT, "a rollback brought a column back during the retype");
}

bool retype_begin_round(struct retype *retype, struct error *err)
{
    const struct upkeep *upkeep = retype->upkeep;
    struct retype_round *round = mem_zalloc(1, sizeof *round);
    round->earlier = retype->round;
    retype->round = round;
    TRY(outside_load(upkeep->site->client, upkeep->name, &round->before, err));
    TRY(check_table(retype, err));
    if (round->earlier)
        shed(round->earlier);
    round->properties = retype_read_settings(round->before);
    TRY(plan_schema(retype, err));
    plan_layout(round);
    TRY(list_files(retype, err));
    return round->data_count == 0 || table_reader_check_lossless(round->before, err) ||
           error_wrap(err, "the table's files cannot be rewritten");
}

void retype_round_free(struct retype_round *round)
{
    while (round) {
        struct retype_round *earlier = round->earlier;
        shed(round);
        json_decref(round->properties);
        altered_free(&round->altered);
        schema_free(round->file_schema);
        free(round);
        round = earlier;
    }
}
