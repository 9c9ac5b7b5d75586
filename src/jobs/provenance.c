#include "jobs/provenance.h"

#include <stdlib.h>

#include "catalog/kept.h"
#include "sql/source.h"

#define METRICS_PREFIX "write.metadata.metrics."

enum {
    VERSION_DIGIT = 14,
    VARIANT_DIGIT = 19,
    VARIANT_BYTE = 8,
    MEASURED_COLUMNS_MAX = 100, /* by Iceberg's default */
};

void provenance_mark_foreign(uint8_t uuid[UUID_BYTES])
{
    uuid[VARIANT_BYTE] |= 0xc0;
}

bool provenance_is_own(const struct settings *settings, const char *uri, int64_t sequence_number)
{
    const char *after =
        json_string_value(json_object_get(settings->explicit, SETTING_REPLAY_AFTER));
    TRY(!after || sequence_number > strtoll(after, NULL, 10));
    const char *uuid = source_file_uuid(uri);
    return uuid && strchr("48", uuid[VERSION_DIGIT]) && strchr("89ab", uuid[VARIANT_DIGIT]);
}

static bool measures_every_column(const struct metadata *metadata)
{
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)metadata_properties(metadata), name, value)
        TRY(strncmp(name, METRICS_PREFIX, strlen(METRICS_PREFIX)) != 0);
    return field_count_leaves(&metadata_schema(metadata)->root) <= MEASURED_COLUMNS_MAX;
}

bool provenance_may_mislead(const struct settings *settings, const struct metadata *metadata,
                            const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;
    if (provenance_is_own(settings, file->path, entry->sequence_number))
        return false;
    const struct field *offset =
        schema_find_path(metadata_schema(metadata), COLUMN_KAFKA ".offset");
    if (!offset)
        return false;
    const struct column_stats *stats = data_file_stats(file, offset->id);
    if (stats)
        return stats->null_count != file->record_count;
    return file->stats_count == 0 || !measures_every_column(metadata);
}
