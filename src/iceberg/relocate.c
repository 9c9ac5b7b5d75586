/* Relocates metadata files and Puffin footers, which are JSON. */
#include "iceberg/relocate.h"

#include <inttypes.h>

#include "base/wire.h"
#include "iceberg/json.h"

enum { PUFFIN_TRAILER_BYTES = 12, PUFFIN_FOOTER_COMPRESSED = 1 };

bool relocator_follow(struct relocator *relocator, struct reference reference,
                      struct relocated *out, struct error *err)
{
    *out = (struct relocated){0};
    TRY(relocator->follow(relocator, &reference, out, err));
    relocator->has_changed |= out->uri != NULL;
    return true;
}

/* Does nothing unless `text` is a string. */
static bool follow_text(struct relocator *relocator, json_t *text, enum reference_kind kind,
                        int64_t sequence_number, struct relocated *out, struct error *err)
{
    *out = (struct relocated){0};
    if (json_string_length(text) == 0)
        return true;
    struct reference reference = {kind, json_string_value(text), sequence_number};
    TRY(relocator_follow(relocator, reference, out, err));
    return !out->uri || json_string_set(text, out->uri) == 0 ||
           error_set(err, ERROR_INVALID, "the new place's name is not UTF-8");
}

bool relocate_member(struct relocator *relocator, json_t *object, const char *name,
                     enum reference_kind kind, struct error *err)
{
    struct relocated ignored;
    return follow_text(relocator, json_object_get(object, name), kind, INT64_MAX, &ignored, err);
}

static bool relocate_each(struct relocator *relocator, json_t *object, const char *array,
                          const char *name, enum reference_kind kind, struct error *err)
{
    json_t *items = json_object_get(object, array);
    for (size_t i = 0; i < json_array_size(items); i++)
        TRY(relocate_member(relocator, json_array_get(items, i), name, kind, err));
    return true;
}

bool relocate_properties(struct relocator *relocator, json_t *properties, struct error *err)
{
    static const char *const names[] = {"write.data.path", "write.metadata.path",
                                        "write.object-storage.path", "write.folder-storage.path"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        TRY(relocate_member(relocator, properties, names[i], REFERENCE_NAME, err));
    return true;
}

static bool relocate_snapshot(struct relocator *relocator, json_t *snapshot, struct error *err)
{
    int64_t sequence_number = json_integer_at(snapshot, "sequence-number", 0);
    json_t *manifests = json_object_get(snapshot, "manifests"); /* in format 1 */
    struct relocated moved;
    for (size_t i = 0; i < json_array_size(manifests); i++)
        TRY(follow_text(relocator, json_array_get(manifests, i), REFERENCE_MANIFEST,
                        sequence_number, &moved, err));
    TRY(follow_text(relocator, json_object_get(snapshot, "manifest-list"), REFERENCE_LIST,
                    sequence_number, &moved, err));
    /* Later commits take the new sizes of delete files off this total. */
    json_t *summary = json_object_get(snapshot, "summary");
    int64_t total = count_parse(json_text_at(summary, "total-files-size"), -1);
    if (total >= 0 && !__builtin_add_overflow(total, moved.growth_bytes, &total))
        json_object_set_new(summary, "total-files-size", json_sprintf("%" PRId64, total));
    return true;
}

bool relocate_metadata(struct relocator *relocator, json_t *metadata, struct error *err)
{
    json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        json_t *snapshot = json_array_get(snapshots, i);
        if (!relocate_snapshot(relocator, snapshot, err))
            return error_wrap(err, "snapshot %" PRId64,
                              json_integer_at(snapshot, "snapshot-id", -1));
    }
    return relocate_member(relocator, metadata, "location", REFERENCE_NAME, err) &&
           relocate_properties(relocator, json_object_get(metadata, "properties"), err) &&
           relocate_each(relocator, metadata, "statistics", "statistics-path", REFERENCE_PLAIN,
                         err) &&
           relocate_each(relocator, metadata, "partition-statistics", "statistics-path",
                         REFERENCE_PLAIN, err) &&
           relocate_each(relocator, metadata, "metadata-log", "metadata-file", REFERENCE_VERSION,
                         err);
}

static bool relocate_blobs(struct relocator *relocator, json_t *footer, struct error *err)
{
    json_t *blobs = json_object_get(footer, "blobs");
    if (!json_is_array(blobs))
        return error_set(err, ERROR_CORRUPT, "its Puffin footer is damaged");
    for (size_t i = 0; i < json_array_size(blobs); i++)
        TRY(relocate_member(relocator, json_object_get(json_array_get(blobs, i), "properties"),
                            "referenced-data-file", REFERENCE_NAME, err));
    return true;
}

bool relocate_vectors(struct relocator *relocator, struct bytes file, struct buffer *out,
                      struct error *err)
{
    size_t end = file.size - PUFFIN_TRAILER_BYTES;
    if (file.size < PUFFIN_TRAILER_BYTES || load_le32(file.data + end) > end)
        return error_set(err, ERROR_CORRUPT, "it is not a Puffin file");
    /* Readers go by the manifest, so such a footer's old names do no harm. */
    if (load_le32(file.data + end + 4) & PUFFIN_FOOTER_COMPRESSED) {
        buffer_append(out, file.data, file.size);
        return true;
    }
    size_t start = end - load_le32(file.data + end);
    json_t *footer = json_loadb((const char *)file.data + start, end - start, 0, NULL);
    bool ok = relocate_blobs(relocator, footer, err);
    if (ok) {
        buffer_append(out, file.data, start);
        size_t footer_at = out->size;
        json_format(footer, out);
        uint32_t footer_size = (uint32_t)(out->size - footer_at);
        store_le32(buffer_extend(out, 4), footer_size);
        buffer_append(out, file.data + end + 4, PUFFIN_TRAILER_BYTES - 4);
    }
    json_decref(footer);
    return ok;
}
