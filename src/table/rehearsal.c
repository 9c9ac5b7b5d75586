#include "table/rehearsal.h"

static void renew_maker(struct rehearsal *rehearsal)
{
    row_maker_free(rehearsal->maker);
    rows_free(&rehearsal->rows);
    schema_free(rehearsal->schema);
    rehearsal->schema = schema_copy(shape_schema(rehearsal->shape));
    rows_init(&rehearsal->rows, rehearsal->schema);
    rehearsal->maker =
        row_maker_new(rehearsal->shape, &rehearsal->rows, rehearsal->settings, false);
    row_maker_set_finder(rehearsal->maker, rehearsal->finder);
    rehearsal->schema_count++;
}

void rehearsal_open_with(struct rehearsal *rehearsal, const struct settings *settings,
                         const struct schema *schema, struct schema_finder finder)
{
    *rehearsal = (struct rehearsal){.settings = settings,
                                    .finder = finder,
                                    .is_keyed = settings_is_keyed(settings),
                                    .shape = shape_new(schema, settings)};
    renew_maker(rehearsal);
}

void rehearsal_open(struct rehearsal *rehearsal, const struct topic *topic,
                    const struct schema *schema, struct schema_finder finder)
{
    rehearsal_open_with(rehearsal, &topic->settings, schema, finder);
    rehearsal->topic = topic_retain(topic);
}

void rehearsal_close(struct rehearsal *rehearsal)
{
    row_maker_free(rehearsal->maker);
    rows_free(&rehearsal->rows);
    schema_free(rehearsal->schema);
    shape_free(rehearsal->shape);
    decoder_free(&rehearsal->decoder);
    changes_free(&rehearsal->changes);
    mishaps_free(&rehearsal->mishaps);
    topic_release(rehearsal->topic);
}

bool rehearsal_records(struct rehearsal *rehearsal, struct bytes batch, struct record_cursor *out,
                       struct error *err)
{
    struct batch parsed;
    return batch_parse(batch, &parsed, err) &&
           batch_records(&parsed, &rehearsal->decoder, out, err);
}

bool rehearsal_take(struct rehearsal *rehearsal, int32_t partition, const struct record *record,
                    struct error *err)
{
    rows_truncate(&rehearsal->rows, 0);
    changes_clear(&rehearsal->changes);
    for (;;) {
        enum row_outcome outcome =
            rehearsal->is_keyed
                ? row_maker_add_changes(rehearsal->maker, partition, record, &rehearsal->changes,
                                        &rehearsal->mishaps)
                : row_maker_add(rehearsal->maker, partition, record, &rehearsal->mishaps);
        rehearsal->rejection =
            outcome == ROW_REJECTED ? row_maker_rejection(rehearsal->maker) : NULL;
        if (outcome == ROW_UNAVAILABLE)
            *err = *row_maker_failure(rehearsal->maker);
        if (outcome != ROW_NEEDS_NEW_COLUMNS && outcome != ROW_NEEDS_NEW_TYPES)
            return outcome != ROW_UNAVAILABLE;
        renew_maker(rehearsal);
    }
}
