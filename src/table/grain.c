#include "table/grain.h"

#include "formats/zone.h"
#include "iceberg/partition.h"

enum { HOUR_MS = 3600 * 1000, DAY_MS = 24 * HOUR_MS };

bool field_holds_row_time(const struct field *field)
{
    for (const struct field *at = field->parent; at; at = at->parent)
        if (at->type.id != TYPE_STRUCT)
            return false;
    return field->type.id == TYPE_DATE || field->type.id == TYPE_TIMESTAMP ||
           field->type.id == TYPE_TIMESTAMPTZ;
}

static const struct field *find_time(const struct schema *schema, const char *path)
{
    const struct field *field = schema_find_path(schema, path);
    return field && field_holds_row_time(field) ? field : NULL;
}

/* Takes the term's partitions, if they are spans of time. */
static bool adopt_term(struct grain *grain, const struct field *field, struct transform transform)
{
    enum transform_id id = transform.id;
    if (id == TRANSFORM_IDENTITY && field->type.id == TYPE_DATE)
        id = TRANSFORM_DAY;
    TRY(id >= TRANSFORM_YEAR && id <= TRANSFORM_HOUR && transform_accepts(transform, field->type));
    grain->field = field;
    grain->length_ms = id == TRANSFORM_HOUR ? HOUR_MS : id == TRANSFORM_DAY ? DAY_MS : 0;
    grain->months = id == TRANSFORM_YEAR ? 12 : id == TRANSFORM_MONTH;
    grain->cuts_in_utc = field->type.id == TYPE_TIMESTAMPTZ;
    return true;
}

void grain_init(struct grain *grain, const struct settings *settings, const struct schema *schema)
{
    bool is_named = *settings->event_time;
    *grain = (struct grain){.field = is_named ? find_time(schema, settings->event_time) : NULL,
                            .length_ms = settings->tag_every_ms ? settings->tag_every_ms : DAY_MS};
    struct partition_terms terms = {0};
    struct error ignored; /* The setting was checked when it was stored. */
    partition_terms_parse(settings->partition_by, &terms, &ignored);
    for (size_t i = 0; i < terms.count; i++) {
        const struct field *field = find_time(schema, terms.items[i].path);
        if (field && (!is_named || field == grain->field) &&
            adopt_term(grain, field, terms.items[i].transform))
            break;
    }
    partition_terms_free(&terms);
    if (grain->field && strcmp(settings->time_zone, "UTC") != 0)
        grain->zone = zone_open(settings->time_zone);
}

void grain_free(struct grain *grain)
{
    zone_close(grain->zone);
    *grain = (struct grain){0};
}

struct period grain_partition_at(const struct grain *grain, int64_t unix_ms)
{
    const struct zone *zone = grain->cuts_in_utc ? NULL : grain->zone;
    return grain->months ? period_of_months(zone, grain->months, unix_ms)
                         : period_of_length(zone, grain->length_ms, unix_ms);
}
