/* Converts the data files of a round that no earlier round has. */
#include <stdlib.h>

#include "jobs/provenance.h"
#include "jobs/retype/retype.h"

/* The file in hand. */
struct conversion {
    struct retype *retype;
    struct table_reader reader;
    struct retyper *retyper;
    const struct manifest_entry **entries; /* for each of the reader's files */
    size_t index;
    struct retype_input *input;
    uint32_t *positions; /* of the rows that its writer has taken */
    size_t position_count;
    uint32_t *placed; /* the same, in the order of its outputs */
    size_t placed_count;
};

void retype_input_free(struct retype_input *input, bool keeps_files)
{
    table_writer_free(input->writer, keeps_files);
    for (size_t i = 0; i < input->output_count; i++)
        roaring_bitmap_free(input->outputs[i].origins);
    roaring_bitmap_free(input->skipped);
    roaring_bitmap_free(input->deleted);
    free(input->outputs);
    free(input);
}

static roaring_bitmap_t *copy_deleted(const struct source_file *file)
{
    return file->deleted ? roaring_bitmap_copy(file->deleted) : roaring_bitmap_create();
}

static void place_rows(void *context, const uint64_t *numbers, size_t count)
{
    struct conversion *conversion = context;
    for (size_t i = 0; i < count; i++)
        *ARRAY_PUSH(conversion->placed, conversion->placed_count) =
            conversion->positions[numbers[i]];
}

/* A file keeps its partition unless that depends on a retyped column. */
static bool choose_spec(struct retype *retype, const struct data_file *file,
                        struct retype_input *input, struct error *err)
{
    const struct retype_round *round = retype->round;
    for (size_t i = retype->inputs.count; i-- > 0 && i + 2 >= retype->inputs.count;) {
        const struct retype_input *last = retype->inputs.entries[i].value;
        if (last != input && !last->is_repartitioned && last->spec->id == file->spec_id) {
            input->spec = last->spec;
            return true;
        }
    }
    struct partition_spec spec;
    TRY(metadata_find_spec(round->before, file->spec_id, &spec, err));
    for (size_t i = 0; i < spec.count; i++)
        input->is_repartitioned |= retype_touches(retype, spec.fields[i].source_id) ||
                                   !schema_find_id(round->altered.schema, spec.fields[i].source_id);
    input->spec = input->is_repartitioned
                      ? &round->spec
                      : memcpy(arena_alloc(&retype->arena, 1, sizeof spec), &spec, sizeof spec);
    return true;
}

static bool begin_file(struct conversion *conversion, size_t index, struct error *err)
{
    struct retype *retype = conversion->retype;
    const struct retype_round *round = retype->round;
    const struct source_file *source = conversion->reader.source.files[index];
    const struct data_file *file = &conversion->entries[index]->file;
    if (source->row_count > UINT32_MAX)
        return error_set(err, ERROR_LIMIT, "\"%s\" has over 2^32 rows", source->uri);
    struct retype_input *input = mem_alloc(sizeof *input);
    *input = (struct retype_input){
        .skipped = copy_deleted(source), .deleted = copy_deleted(source), .is_live = true};
    map_put(&retype->inputs, bytes_of(source->uri), input);
    conversion->input = input;
    conversion->index = index;
    conversion->position_count = conversion->placed_count = 0;
    TRY(choose_spec(retype, file, input, err));
    struct table_writer_options options = {
        .metadata = round->after,
        .settings = &round->settings,
        .schema = round->file_schema,
        .spec = input->spec,
        .partition = input->is_repartitioned ? NULL : &file->partition,
        .is_foreign = !provenance_is_own(&round->settings, file->path,
                                         conversion->entries[index]->sequence_number),
        .place = place_rows,
        .context = conversion};
    if (!retype->upkeep->is_dry_run)
        input->writer = table_writer_new(retype->upkeep->site, &options);
    return true;
}

/* Rows keep their order, so a file stays sorted unless it was sorted by a retyped column. */
static bool stays_sorted(const struct retype *retype, const struct data_file *file)
{
    const struct metadata *metadata = retype->round->before;
    struct sort_order order;
    TRY(file->has_sort_order && sort_order_read_default(metadata, &order) &&
        sort_order_find(metadata, &order) == file->sort_order_id);
    for (size_t i = 0; i < order.count; i++)
        TRY(!retype_touches(retype, order.fields[i].source_id));
    return true;
}

static bool end_file(struct conversion *conversion, struct error *err)
{
    struct retype_input *input = conversion->input;
    if (!input || !input->writer)
        return true;
    const struct data_file *old = &conversion->entries[conversion->index]->file;
    const struct data_file *files;
    size_t count;
    TRY(table_writer_finish(input->writer, &files, &count, err));
    const uint32_t *placed = conversion->placed;
    for (size_t i = 0; i < count; placed += files[i++].record_count) {
        struct retype_output *output = ARRAY_PUSH(input->outputs, input->output_count);
        output->origins = roaring_bitmap_of_ptr((size_t)files[i].record_count, placed);
        output->file = files[i];
        output->file.has_sort_order = stays_sorted(conversion->retype, old);
        output->file.sort_order_id = old->sort_order_id;
        roaring_bitmap_run_optimize(output->origins);
        roaring_bitmap_shrink_to_fit(output->origins);
    }
    return true;
}

/* Takes those of the reader's rows from `first` to `end`, which are of the file in hand. */
static bool take_rows(struct conversion *conversion, uint32_t first, uint32_t end,
                      struct error *err)
{
    const struct table_reader *reader = &conversion->reader;
    const struct rows *rows = retyper_run(conversion->retyper, &reader->rows, first, end);
    if (!rows) {
        conversion->retype->adds_rescued = conversion->retype->must_restart = true;
        return error_set(err, ERROR_CONFLICT, "the table needs a column " COLUMN_RESCUED);
    }
    if (!conversion->input->writer)
        return true;
    for (uint32_t row = first; row < end; row++)
        *ARRAY_PUSH(conversion->positions, conversion->position_count) =
            (uint32_t)reader->positions[row];
    return table_writer_add(conversion->input->writer, rows, err);
}

/* Moves on to a later file. One whose rows are all deleted gives none, but is an input too. */
static bool reach_file(struct conversion *conversion, size_t index, struct error *err)
{
    while (!conversion->input || conversion->index < index)
        TRY(end_file(conversion, err) &&
            begin_file(conversion, conversion->input ? conversion->index + 1 : 0, err));
    return true;
}

static bool convert_files(struct conversion *conversion, size_t count, struct error *err)
{
    struct table_reader *reader = &conversion->reader;
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t first = 0, end = 0; first < reader->rows.count; first = end) {
            while (end < reader->rows.count && reader->files[end] == reader->files[first])
                end++;
            TRY(reach_file(conversion, (size_t)reader->files[first], err));
            TRY(take_rows(conversion, first, end, err));
        }
    } while (reader->rows.count > 0);
    return reach_file(conversion, count - 1, err) && end_file(conversion, err);
}

static void make_retyper(struct conversion *conversion)
{
    struct retype *retype = conversion->retype;
    struct retype_round *round = retype->round;
    const struct schema *read = conversion->reader.schema;
    struct schema *schema = round->file_schema = schema_copy(round->altered.schema);
    for (size_t i = 0; i < read->root.child_count; i++) {
        const struct field *field = read->root.children[i];
        if (field->id == FIELD_ID_ROW_ID || field->id == FIELD_ID_LAST_UPDATED)
            schema_add_copy(schema, &schema->root, schema->root.child_count, field)->id = field->id;
    }
    schema->last_field_id = round->altered.schema->last_field_id;
    conversion->retyper = retyper_new(&(struct retyper_options){
        read, schema, &round->settings, retype->counts, retype->column_count});
}

/* A dry run reads only what it counts. */
static void seek(struct conversion *conversion, size_t count)
{
    struct retype *retype = conversion->retype;
    const struct field *rescued =
        field_find_child(&conversion->reader.schema->root, bytes_of(COLUMN_RESCUED));
    int32_t *ids = arena_alloc(&retype->arena, retype->column_count + 1, sizeof *ids);
    for (size_t i = 0; i < retype->column_count; i++)
        ids[i] = retype->columns[i].id;
    ids[retype->column_count] = rescued ? rescued->id : ids[0];
    table_reader_seek(&conversion->reader, 0, count, retype->upkeep->is_dry_run ? ids : NULL,
                      retype->column_count + 1);
}

/* Takes the deletes of the files that were converted before, which follow the `fresh` ones. */
static bool take_deletes(struct conversion *conversion, size_t fresh, struct error *err)
{
    struct retype *retype = conversion->retype;
    const struct source *source = &conversion->reader.source;
    for (size_t i = fresh; i < source->file_count; i++) {
        struct retype_input *input = map_get(&retype->inputs, bytes_of(source->files[i]->uri));
        roaring_bitmap_free(input->deleted);
        input->deleted = copy_deleted(source->files[i]);
        input->is_live = true;
        retype->must_restart |= !roaring_bitmap_is_subset(input->skipped, input->deleted);
    }
    return !retype->must_restart ||
           error_set(err, ERROR_CONFLICT, "a rollback brought rows back during the retype");
}

bool retype_convert(struct retype *retype, struct error *err)
{
    const struct retype_round *round = retype->round;
    for (size_t i = 0; i < retype->inputs.count; i++)
        ((struct retype_input *)retype->inputs.entries[i].value)->is_live = false;
    size_t count = round->data_count;
    if (count == 0)
        return true;
    struct conversion conversion = {
        .retype = retype, .entries = mem_zalloc(count, sizeof(const struct manifest_entry *))};
    const char **uris = mem_zalloc(count, sizeof *uris);
    size_t fresh = 0;
    for (size_t i = 0, known = count; i < count; i++) {
        const char *uri = round->data[i].file.path;
        size_t index = map_get(&retype->inputs, bytes_of(uri)) ? --known : fresh++;
        uris[index] = uri;
        conversion.entries[index] = &round->data[i];
    }
    bool ok = table_reader_open_files(&conversion.reader, retype->upkeep->site,
                                      metadata_copy(round->before), uris, count, err) &&
              take_deletes(&conversion, fresh, err);
    if (ok && fresh > 0) {
        make_retyper(&conversion);
        seek(&conversion, fresh);
        ok = convert_files(&conversion, fresh, err);
    }
    retyper_free(conversion.retyper);
    table_reader_close(&conversion.reader);
    free(conversion.positions);
    free(conversion.placed);
    free(conversion.entries);
    free(uris);
    return ok;
}
