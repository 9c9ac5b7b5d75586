/* Commits a round: the new schema, the converted files, and deletes for the rows that have gone
 * since those were written. */
#include <stdlib.h>

#include "catalog/column_notes.h"
#include "catalog/renames.h"
#include "iceberg/puffin.h"
#include "jobs/outside.h"
#include "jobs/retype/retype.h"
#include "table/misfits.h"

enum { DELETE_ROWS_AT_ONCE = 4096 };

struct attempt {
    struct retype *retype;
    struct store *store;
    struct data_file *files;
    size_t file_count;
    struct removal *removals;
    size_t removal_count;
    struct schema *delete_schema;
    struct table_writer **writers; /* of position deletes */
    size_t writer_count;
    struct object_list written;
    struct arena arena;
};

/* The positions in the output of the input's deleted rows. */
static roaring_bitmap_t *find_deleted(const struct retype_input *input,
                                      const struct retype_output *output)
{
    roaring_bitmap_t *gone = roaring_bitmap_and(input->deleted, output->origins);
    roaring_bitmap_t *positions = roaring_bitmap_create();
    roaring_uint32_iterator_t walk;
    for (roaring_init_iterator(gone, &walk); walk.has_value; roaring_advance_uint32_iterator(&walk))
        roaring_bitmap_add(positions,
                           (uint32_t)roaring_bitmap_rank(output->origins, walk.current_value) - 1);
    roaring_bitmap_free(gone);
    return positions;
}

static bool write_vector(struct attempt *attempt, const struct data_file *target,
                         const roaring_bitmap_t *positions, struct error *err)
{
    const char *folder =
        arena_printf(&attempt->arena, "%s/data", metadata_location(attempt->retype->round->after));
    const char *uri = file_make_uri(attempt->store, folder, "puffin", &attempt->arena);
    struct puffin_writer puffin = {0};
    struct buffer bytes = {0};
    struct puffin_span span = puffin_add_vector(&puffin, target->path, positions, &bytes);
    puffin_finish(&puffin, &bytes);
    *ARRAY_PUSH(attempt->files, attempt->file_count) =
        (struct data_file){.content = FILE_POSITION_DELETES,
                           .path = uri,
                           .format = "PUFFIN",
                           .spec_id = target->spec_id,
                           .partition = target->partition,
                           .record_count = (int64_t)roaring_bitmap_get_cardinality(positions),
                           .size_bytes = (int64_t)bytes.size,
                           .referenced_data_file = target->path,
                           .content_offset = span.offset,
                           .content_size_bytes = span.size_bytes};
    object_list_add(&attempt->written, uri, bytes.size);
    bool ok = store_put(attempt->store, uri, buffer_bytes(&bytes), STORE_DURABLE, err);
    puffin_writer_free(&puffin);
    buffer_free(&bytes);
    return ok;
}

static struct schema *make_delete_schema(void)
{
    struct schema *schema = schema_new();
    struct field *path = schema_add(schema, &schema->root, 0, bytes_of("file_path"),
                                    (struct type){.id = TYPE_STRING});
    struct field *position =
        schema_add(schema, &schema->root, 1, bytes_of("pos"), (struct type){.id = TYPE_LONG});
    path->id = FIELD_ID_DELETE_PATH;
    position->id = FIELD_ID_DELETE_POSITION;
    path->required = position->required = true;
    return schema;
}

static bool add_positions(struct table_writer *writer, const struct schema *schema, const char *uri,
                          const roaring_bitmap_t *positions, struct error *err)
{
    struct rows rows;
    rows_init(&rows, schema);
    roaring_uint32_iterator_t walk;
    bool ok = true;
    for (roaring_init_iterator(positions, &walk); ok && walk.has_value;) {
        rows_truncate(&rows, 0);
        for (; walk.has_value && rows.count < DELETE_ROWS_AT_ONCE; rows.count++) {
            column_put_bytes(&rows.root.children[0], rows.count, bytes_of(uri));
            column_put_i64(&rows.root.children[1], rows.count, walk.current_value);
            roaring_advance_uint32_iterator(&walk);
        }
        ok = table_writer_add(writer, &rows, err);
    }
    rows_free(&rows);
    return ok;
}

static bool write_positions(struct attempt *attempt, const struct partition_spec *spec,
                            const struct data_file *target, const roaring_bitmap_t *positions,
                            struct error *err)
{
    const struct retype_round *round = attempt->retype->round;
    struct table_writer *writer =
        table_writer_new(attempt->retype->upkeep->site,
                         &(struct table_writer_options){.metadata = round->after,
                                                        .settings = &round->settings,
                                                        .schema = attempt->delete_schema,
                                                        .spec = spec,
                                                        .partition = &target->partition});
    *ARRAY_PUSH(attempt->writers, attempt->writer_count) = writer;
    const struct data_file *files;
    size_t count;
    TRY(add_positions(writer, attempt->delete_schema, target->path, positions, err));
    TRY(table_writer_finish(writer, &files, &count, err));
    for (size_t i = 0; i < count; i++) {
        struct data_file *file = ARRAY_PUSH(attempt->files, attempt->file_count);
        *file = files[i];
        file->content = FILE_POSITION_DELETES;
        file->spec_id = target->spec_id;
        file->referenced_data_file = target->path;
    }
    return true;
}

static bool add_outputs(struct attempt *attempt, struct retype_input *input, struct error *err)
{
    struct metadata *after = attempt->retype->round->after;
    int32_t spec_id =
        input->is_repartitioned ? metadata_add_spec(after, input->spec) : input->spec->id;
    bool ok = true;
    for (size_t i = 0; ok && i < input->output_count; i++) {
        struct data_file *file = &input->outputs[i].file;
        file->spec_id = spec_id;
        *ARRAY_PUSH(attempt->files, attempt->file_count) = *file;
        roaring_bitmap_t *positions = find_deleted(input, &input->outputs[i]);
        if (!roaring_bitmap_is_empty(positions))
            ok = metadata_format_version(after) >= 3
                     ? write_vector(attempt, file, positions, err)
                     : write_positions(attempt, input->spec, file, positions, err);
        roaring_bitmap_free(positions);
    }
    return ok;
}

/* A delete file that is for several data files stays, and no longer applies to these. */
static void list_removals(struct attempt *attempt)
{
    const struct retype_round *round = attempt->retype->round;
    for (const struct manifest_entry *entry = round->data; entry < round->data + round->data_count;
         entry++)
        *ARRAY_PUSH(attempt->removals, attempt->removal_count) = (struct removal){
            MANIFEST_DATA, entry->file.spec_id, entry->sequence_number, entry->file.path, NULL};
    for (size_t i = 0; i < round->delete_count; i++) {
        struct removal removal = round->deletes[i];
        if (!map_get(&attempt->retype->inputs, bytes_of(removal.vector_of)))
            continue;
        removal.vector_of = round->is_vector[i] ? removal.vector_of : NULL;
        *ARRAY_PUSH(attempt->removals, attempt->removal_count) = removal;
    }
}

static bool add_snapshot(struct attempt *attempt, struct error *err)
{
    struct retype *retype = attempt->retype;
    struct retype_round *round = retype->round;
    for (size_t i = 0; i < retype->inputs.count; i++) {
        struct retype_input *input = retype->inputs.entries[i].value;
        TRY(!input->is_live || add_outputs(attempt, input, err));
    }
    if (round->other_data_count > 0)
        list_removals(attempt);
    struct io *io = store_io(attempt->store);
    json_t *summary = json_pack("{s:s}", "tarn.task", "retype");
    /* Not "replace": readers that skip those would go on under the old field ids. */
    struct append append = {.files = attempt->files,
                            .file_count = attempt->file_count,
                            .summary = summary,
                            .now_ms = io->wall_ms(io),
                            .removals = attempt->removals,
                            .removal_count = attempt->removal_count,
                            .removes_all = round->other_data_count == 0,
                            .operation = "overwrite"};
    bool ok = append_commit(round->after, attempt->store, &append, &attempt->written, err);
    json_decref(summary);
    return ok;
}

static void set_properties(const struct retype *retype, const json_t *counted)
{
    const struct retype_round *round = retype->round;
    const struct schema *before = metadata_schema(round->before);
    const struct schema *after = round->altered.schema;
    json_t *explicit = json_deep_copy(round->altered.explicit_settings);
    json_t *notes = column_notes_read(explicit);
    for (size_t i = 0; i < retype->column_count; i++) {
        const struct field *field =
            renames_successor(schema_find_id(before, retype->columns[i].id), before, after);
        misfits_settle(counted, after, notes, field, (int64_t)retype->counts[i].remaining);
    }
    column_notes_write(notes, explicit);
    retype_write_settings(round->after, round->properties, explicit);
    json_decref(notes);
    json_decref(explicit);
}

static void release_inputs(struct retype *retype)
{
    for (size_t i = 0; i < retype->inputs.count; i++) {
        struct retype_input *input = retype->inputs.entries[i].value;
        retype_input_free(input, input->is_live);
    }
    map_free(&retype->inputs, NULL);
}

bool retype_changes_rows(const struct retype *retype)
{
    uint64_t moved = 0;
    for (size_t i = 0; i < retype->column_count; i++)
        moved += retype->counts[i].recovered + retype->counts[i].displaced;
    /* With new ids even an empty table needs one, so that the commit fails if rows came first. */
    return retype->round->has_new_ids || moved > 0;
}

bool retype_commit(struct retype *retype, const json_t *counted, bool yields_to_hold,
                   struct error *err)
{
    const struct upkeep *upkeep = retype->upkeep;
    struct retype_round *round = retype->round;
    struct attempt attempt = {
        .retype = retype, .store = upkeep->site->store, .delete_schema = make_delete_schema()};
    struct outside_table table = {upkeep->site->client, upkeep->name, yields_to_hold};
    set_properties(retype, counted);
    bool has_files = retype_changes_rows(retype);
    bool is_sent = !has_files || add_snapshot(&attempt, err);
    bool ok = is_sent && outside_commit(&table, round->before, round->after, NULL, err);
    bool keeps_files = has_files && (ok || (is_sent && outside_may_be_applied(err)));

    struct error ignored; /* What stays is an orphan. */
    if (keeps_files)
        release_inputs(retype);
    else
        (void)object_list_delete(&attempt.written, attempt.store, &ignored);
    for (size_t i = 0; i < attempt.writer_count; i++)
        table_writer_free(attempt.writers[i], keeps_files);
    free(attempt.writers);
    free(attempt.files);
    free(attempt.removals);
    schema_free(attempt.delete_schema);
    object_list_free(&attempt.written);
    arena_free(&attempt.arena);
    return ok;
}
