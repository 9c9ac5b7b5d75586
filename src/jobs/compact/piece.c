#include "jobs/compact/piece.h"

#include <stdlib.h>
#include <sys/param.h>

#include "jobs/handover.h"
#include "jobs/sort_key.h"
#include "jobs/table_reader.h"
#include "jobs/table_writer.h"

/* A range of sorted rows is read with a row group more than it needs, on average, and with the
 * footer of each file that it touches. These keep that under 1% of a run that is large enough. */
enum {
    GROUPS_IN_RUN = 128,
    GROUP_ROWS_MIN = 4096,
    FILES_IN_RUN = 8,
    SORTED_FILE_BYTES_MIN = 4 << 20,
};

struct making {
    const struct piece *piece;
    struct table_reader reader;
    struct rewrite_input *inputs;
    size_t input_count;
    uint64_t *input_starts; /* the rows of all inputs before each */
    struct table_writer **writers;
    size_t writer_count;
    struct rewrite_output *outputs;
    size_t output_count;

    /* If the node needs origins: those of the outputs' rows, one file after another, and those of
     * the rows that the current writer has been given. */
    uint32_t *origins;
    size_t origin_count;
    uint32_t *read_origins;
    struct arena arena;
};

static bool open_inputs(struct making *making, struct error *err)
{
    const struct piece *piece = making->piece;
    size_t count = 0;
    for (size_t i = 0; i < piece->merger_count; i++)
        count += (size_t)piece->mergers[i].extent.files;
    const char **uris = arena_alloc(&making->arena, count, sizeof *uris);
    for (size_t i = 0; i < piece->merger_count; i++)
        for (int64_t j = 0; j < piece->mergers[i].extent.files; j++)
            uris[making->input_count++] = piece->mergers[i].files[j]->path;
    TRY(table_reader_open_files(&making->reader, piece->upkeep->site, metadata_copy(piece->base),
                                uris, count, err));

    making->inputs = arena_alloc(&making->arena, count, sizeof *making->inputs);
    making->input_starts = arena_alloc(&making->arena, count + 1, sizeof *making->input_starts);
    for (size_t i = 0; i < count; i++) {
        const struct source_file *file = making->reader.source.files[i];
        making->inputs[i] = (struct rewrite_input){file->uri, file->row_count, file->deleted};
        making->input_starts[i + 1] = making->input_starts[i] + (uint64_t)file->row_count;
    }
    if (piece->aims->needs_map && piece->mergers[0].reorders) {
        making->origins = mem_resize(NULL, making->input_starts[count] + 1, sizeof(uint32_t));
        making->read_origins = mem_resize(NULL, making->input_starts[count] + 1, sizeof(uint32_t));
    }
    return true;
}

/* Some of the inputs, which one writer takes. */
struct share {
    const struct merger *merger;
    size_t first;
    size_t count;
    uint64_t live_rows;
};

static struct share share_of(const struct making *making, const struct merger *merger, size_t first)
{
    struct share share = {merger, first, (size_t)merger->extent.files, 0};
    for (size_t i = first; i < first + share.count; i++) {
        const struct rewrite_input *input = &making->inputs[i];
        share.live_rows += (uint64_t)input->row_count -
                           (input->deleted ? roaring_bitmap_get_cardinality(input->deleted) : 0);
    }
    return share;
}

static uint64_t run_rows(const struct share *share)
{
    return share->live_rows / (uint64_t)share->merger->run_count;
}

static bool sample(struct making *making, const struct share *share, struct zorder *zorder,
                   struct error *err)
{
    const struct sort_order *order = &making->piece->aims->order;
    struct table_reader *reader = &making->reader;
    int32_t ids[SORT_FIELDS_MAX];
    for (size_t i = 0; i < order->count; i++)
        ids[i] = order->fields[i].source_id;
    table_reader_seek(reader, share->first, share->count, ids, order->count);
    do {
        TRY(table_reader_next(reader, err));
        zorder_sample(zorder, &reader->rows);
    } while (reader->rows.count > 0);
    zorder_seal(zorder);
    return true;
}

static void place_rows(void *context, const uint64_t *numbers, size_t count)
{
    struct making *making = context;
    for (size_t i = 0; i < count; i++)
        making->origins[making->origin_count++] = making->read_origins[numbers[i]];
}

static struct table_writer *start_writer(struct making *making, const struct share *share,
                                         const struct zorder *zorder)
{
    const struct piece *piece = making->piece;
    const struct merger *merger = share->merger;
    struct label label = {.order_mark = merger->sorts ? piece->aims->label.order_mark : 0,
                          .bloom_mark = piece->aims->label.bloom_mark};
    for (size_t i = 0; i < share->count; i++)
        label.origin = MAX(label.origin, merger->files[i]->label.origin);
    uint8_t *name = arena_alloc(&making->arena, UUID_BYTES, 1);
    label_make_name(&label, store_io(piece->upkeep->site->store), name);
    struct table_writer_options options = {
        .metadata = piece->base,
        .settings = piece->upkeep->settings,
        .schema = making->reader.schema,
        .partition = merger->shelf->is_misplaced ? NULL : &merger->shelf->partition,
        .first_name = name,
        .is_foreign = merger->shelf->is_foreign,
        .place = making->origins ? place_rows : NULL,
        .context = making};
    if (merger->sorts) {
        options.order = &piece->aims->order;
        options.zorder = zorder;
        options.group_rows = (uint32_t)MAX(run_rows(share) / GROUPS_IN_RUN + 1, GROUP_ROWS_MIN);
        options.file_bytes = (uint64_t)MIN(
            MAX(merger->extent.bytes / merger->run_count / FILES_IN_RUN, SORTED_FILE_BYTES_MIN),
            piece->aims->file_bytes);
    }
    return *ARRAY_PUSH(making->writers, making->writer_count) =
               table_writer_new(piece->upkeep->site, &options);
}

/* Stops soon after `count_max` rows. */
static bool copy_rows(struct making *making, uint64_t count_max, struct table_writer *writer,
                      struct error *err)
{
    struct table_reader *reader = &making->reader;
    uint64_t read_count = 0;
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t row = 0; making->origins && row < reader->rows.count; row++)
            making->read_origins[read_count + row] =
                (uint32_t)(making->input_starts[reader->files[row]] +
                           (uint64_t)reader->positions[row]);
        TRY(table_writer_add(writer, &reader->rows, err));
        read_count += reader->rows.count;
    } while (reader->rows.count > 0 && read_count < count_max);
    return true;
}

static bool write_run(struct making *making, const struct share *share, const struct zorder *zorder,
                      uint64_t rows_max, struct error *err)
{
    struct table_writer *writer = start_writer(making, share, zorder);
    const uint32_t *origins = making->origins ? making->origins + making->origin_count : NULL;
    const struct data_file *files = NULL;
    size_t count = 0;
    TRY(copy_rows(making, rows_max, writer, err) &&
        table_writer_finish(writer, &files, &count, err));
    for (size_t i = 0; i < count; i++) {
        *ARRAY_PUSH(making->outputs, making->output_count) =
            (struct rewrite_output){files[i], origins};
        origins = origins ? origins + files[i].record_count : NULL;
    }
    return true;
}

static bool write_share(struct making *making, const struct share *share,
                        const struct zorder *zorder, struct error *err)
{
    table_reader_seek(&making->reader, share->first, share->count, NULL, 0);
    for (int64_t left = share->merger->run_count; left > 0; left--)
        TRY(write_run(making, share, zorder, left > 1 ? run_rows(share) : UINT64_MAX, err));
    return true;
}

static bool write_outputs(struct making *making, struct error *err)
{
    const struct piece *piece = making->piece;
    const struct sort_order *order = &piece->aims->order;
    bool ok = true;
    for (size_t i = 0, first = 0; ok && i < piece->merger_count; i++) {
        struct share share = share_of(making, &piece->mergers[i], first);
        struct zorder *zorder =
            share.merger->sorts && order->is_zorder ? zorder_new(order, share.live_rows) : NULL;
        ok = (!zorder || sample(making, &share, zorder, err)) &&
             write_share(making, &share, zorder, err);
        zorder_free(zorder);
        first += share.count;
    }
    free(making->read_origins);
    making->read_origins = NULL;
    return ok;
}

static bool hand_over(struct making *making, struct error *err)
{
    const struct piece *piece = making->piece;
    const struct upkeep *upkeep = piece->upkeep;
    size_t count = piece->dropped ? MIN(piece->dropped->count, REWRITE_FILES_MAX) : 0;
    const char **dropped = arena_alloc(&making->arena, count + 1, sizeof *dropped);
    for (size_t i = 0; i < count; i++)
        dropped[i] = (const char *)piece->dropped->entries[i].key.data;
    struct rewrite rewrite = {.base = piece->base,
                              .has_map = piece->aims->needs_map,
                              .inputs = making->inputs,
                              .input_count = making->input_count,
                              .outputs = making->outputs,
                              .output_count = making->output_count,
                              .dropped = dropped,
                              .dropped_count = count};
    return handover_rewrite(upkeep->site->client, upkeep->site->store, upkeep->topic, &rewrite,
                            err);
}

bool piece_run(const struct piece *piece, struct extent *written, struct error *err)
{
    struct making making = {.piece = piece};
    bool is_made =
        piece->merger_count == 0 || (open_inputs(&making, err) && write_outputs(&making, err));
    bool ok = is_made && hand_over(&making, err);
    for (size_t i = 0; ok && i < making.output_count; i++) {
        const struct data_file *file = &making.outputs[i].file;
        *written = extent_add(*written, (struct extent){file->size_bytes, file->record_count, 1});
    }
    for (size_t i = 0; i < making.writer_count; i++)
        table_writer_free(making.writers[i], is_made);
    table_reader_close(&making.reader);
    free(making.writers);
    free(making.outputs);
    free(making.origins);
    arena_free(&making.arena);
    return ok;
}
