#include "table/file.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

enum { WRITE_BYTES = 512 << 10 };

#define BLOOM_RATE_DEFAULT 0.01
#define BLOOM_RATE_MIN 1e-12

static const char *find_column_setting(const json_t *properties, const char *prefix,
                                       const struct field *field)
{
    struct buffer name = {0};
    buffer_text(&name, prefix);
    field_format_path(field, &name);
    const char *value = json_string_value(json_object_get(properties, buffer_string(&name)));
    buffer_free(&name);
    return value;
}

double file_bloom_rate(const json_t *properties, const struct field *field)
{
    const char *enabled = find_column_setting(properties, BLOOM_ENABLED_PREFIX, field);
    if (!enabled || strcasecmp(enabled, "true") != 0 || type_is_nested(field->type) ||
        field->type.id == TYPE_BOOLEAN)
        return 0;
    const char *rate = find_column_setting(properties, BLOOM_FPP_PREFIX, field);
    return rate ? MAX(strtod(rate, NULL), BLOOM_RATE_MIN) : BLOOM_RATE_DEFAULT;
}

static double find_bloom_rate(const void *properties, const struct field *field)
{
    return file_bloom_rate(properties, field);
}

static bool mentions_bloom_filters(const json_t *properties)
{
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)properties, name, value)
        if (strncmp(name, BLOOM_ENABLED_PREFIX, strlen(BLOOM_ENABLED_PREFIX)) == 0)
            return true;
    return false;
}

struct parquet_options file_options(const struct settings *settings)
{
    static const enum parquet_codec codecs[] = {
        [TABLE_CODEC_ZSTD] = PARQUET_ZSTD,         [TABLE_CODEC_SNAPPY] = PARQUET_SNAPPY,
        [TABLE_CODEC_GZIP] = PARQUET_GZIP,         [TABLE_CODEC_LZ4] = PARQUET_LZ4_RAW,
        [TABLE_CODEC_UNCOMPRESSED] = PARQUET_NONE,
    };
    return (struct parquet_options){
        .codec = codecs[settings->codec],
        .level = (int)settings->compression_level,
        .page_bytes = (size_t)settings->page_bytes,
        .dictionary_bytes = (size_t)settings->dictionary_bytes,
        .bloom_rate = mentions_bloom_filters(settings->explicit) ? find_bloom_rate : NULL,
        .bloom_context = settings->explicit,
        .bloom_bytes = (size_t)settings->bloom_bytes_max};
}

void file_begin(struct file *file, struct store *store, struct workbench *bench)
{
    *file = (struct file){.upload = upload_new(store), .size_bytes = PARQUET_MAGIC_BYTES};
    bench->output.size = 0;
    buffer_text(&bench->output, PARQUET_MAGIC);
}

void file_free(struct file *file)
{
    upload_free(file->upload);
    for (size_t i = 0; i < file->group_count; i++)
        parquet_group_release(file->groups[i].group);
    free(file->groups);
    *file = (struct file){0};
}

bool file_pause(struct file *file, struct workbench *bench, struct error *err)
{
    struct bytes waiting = buffer_bytes(&bench->output);
    bench->output.size = 0;
    return waiting.size == 0 || upload_append(file->upload, waiting, err);
}

static void place_group(struct file *file, struct parquet_group *group)
{
    *ARRAY_PUSH(file->groups, file->group_count) =
        (struct parquet_placement){group, file->size_bytes};
    file->size_bytes += parquet_group_size_bytes(group);
    file->row_count += parquet_group_row_count(group);
}

struct destination {
    struct file *file;
    struct workbench *bench;
};

static bool write_piece(void *context, struct bytes piece, struct error *err)
{
    struct destination *to = context;
    buffer_append(&to->bench->output, piece.data, piece.size);
    return to->bench->output.size < WRITE_BYTES || file_pause(to->file, to->bench, err);
}

bool file_add_rows(struct file *file, struct workbench *bench,
                   const struct parquet_options *options, const struct rows *rows, uint32_t first,
                   uint32_t count, struct error *err)
{
    struct destination to = {file, bench};
    struct parquet_group *group = NULL;
    TRY(parquet_encode(bench->encoder, options, rows, first, count,
                       (struct parquet_sink){write_piece, &to}, &group, err));
    place_group(file, group);
    return true;
}

bool file_add_copy(struct file *file, struct workbench *bench, const struct file *source,
                   size_t group, struct error *err)
{
    struct parquet_placement from = source->groups[group];
    uint64_t size = parquet_group_size_bytes(from.group);
    for (uint64_t done = 0; done < size; done += WRITE_BYTES) {
        size_t piece = size - done < WRITE_BYTES ? size - done : WRITE_BYTES;
        TRY(upload_read(source->upload, from.offset + done, buffer_extend(&bench->output, piece),
                        piece, err));
        if (bench->output.size >= WRITE_BYTES)
            TRY(file_pause(file, bench, err));
    }
    place_group(file, parquet_group_retain(from.group));
    return true;
}

bool file_finish(struct file *file, struct workbench *bench, const struct schema *schema,
                 struct arena *arena, struct data_file *out, struct error *err)
{
    parquet_footer(schema, file->groups, file->group_count, &bench->output);
    TRY(file_pause(file, bench, err));
    file->size_bytes = upload_size(file->upload);

    int64_t *splits = arena_alloc(arena, file->group_count, sizeof *splits);
    for (size_t i = 0; i < file->group_count; i++)
        splits[i] = (int64_t)file->groups[i].offset;
    *out = (struct data_file){.content = FILE_DATA,
                              .record_count = (int64_t)file->row_count,
                              .size_bytes = (int64_t)file->size_bytes,
                              .split_offsets = splits,
                              .split_count = file->group_count};
    out->stats = parquet_stats(schema, file->groups, file->group_count, arena, &out->stats_count);

    for (; file->group_count > 0; file->group_count--)
        parquet_group_release(file->groups[file->group_count - 1].group);
    return true;
}

char *file_make_uri(struct store *store, const char *folder, const char *extension,
                    struct arena *arena)
{
    uint8_t uuid[UUID_BYTES];
    char name[UUID_TEXT_BYTES];
    io_uuid(store_io(store), uuid);
    uuid_format(uuid, name);
    return arena_printf(arena, "%s/%s.%s", folder, name, extension);
}
