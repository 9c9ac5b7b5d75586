/* A source's rows become records, as formats/packed_change.h specifies them. */
#include "formats/packed.h"
#include "formats/packed_change.h"
#include "jobs/cdc/engine.h"

enum { RECORD_BYTES_MAX = MESSAGE_BYTES_MAX };

/* The source's own, which the shard column follows. */
static size_t count_columns(const struct cdc_shard *shard)
{
    return shard->column_count - (shard->constant.size > 0);
}

/* What one image of a row leaves out, the other may have. */
static inline const struct cdc_value *pick(const struct cdc_value *row,
                                           const struct cdc_value *other, size_t index)
{
    return UNLIKELY(row[index].state == CDC_ABSENT) && other ? &other[index] : &row[index];
}

static inline void pack(const struct cdc_binding *column, const struct cdc_value *value,
                        struct buffer *out)
{
    /* The unions have the same members, of which this is the widest. */
    packed_write_value(&column->field, (struct value){.unscaled = value->unscaled}, out);
}

/* Gives the column of the key that has no value, or NULL. */
static const struct cdc_binding *pack_key(const struct cdc_shard *shard,
                                          const struct cdc_value *row,
                                          const struct cdc_value *other, struct buffer *out)
{
    out->size = 0;
    for (size_t i = 0; i < count_columns(shard); i++) {
        if (!shard->columns[i].field.is_key)
            continue;
        if (pick(row, other, i)->state != CDC_SET)
            return &shard->columns[i];
        pack(&shard->columns[i], pick(row, other, i), out);
    }
    buffer_append(out, shard->constant.data, shard->constant.size);
    return NULL;
}

static bool halt_for_key(struct cdc_shard *shard, const struct cdc_binding *column,
                         struct error *err)
{
    struct cdc_run *run = shard->server->run;
    struct error problem;
    error_format(&problem, ERROR_UNSUPPORTED,
                 "a row has no value for \"%s\", which is in the key, or one that its type cannot "
                 "hold",
                 column->name);
    error_format_hint(&problem, "Mend the row or choose another --key, and `tarn jobs rerun %s`.",
                      run->name);
    return cdc_halt(run, shard->target, &problem, err);
}

static bool halt_for_size(struct cdc_shard *shard, struct error *err)
{
    struct cdc_run *run = shard->server->run;
    struct error problem;
    error_format(&problem, ERROR_LIMIT, "a row has %zu MiB, and the limit is %d",
                 run->record.size >> 20, RECORD_BYTES_MAX >> 20);
    error_format_hint(
        &problem, "Leave its largest column out with --omit, and `tarn jobs rerun %s`.", run->name);
    buffer_free(&run->record);
    return cdc_halt(run, shard->target, &problem, err);
}

static void begin_record(struct buffer *record, enum packed_op op)
{
    record->size = 0;
    buffer_append(record, (uint8_t[]){PACKED_CHANGE_VERSION, op}, 2);
}

static void add_sized(struct buffer *record, struct bytes bytes)
{
    buffer_varint(record, bytes.size);
    buffer_append(record, bytes.data, bytes.size);
}

/* Adds the columns whose values are in that state. Gives whether there are any. */
static bool add_others(const struct cdc_shard *shard, const struct cdc_value *before,
                       const struct cdc_value *after, enum cdc_state state, struct buffer *record)
{
    size_t count = 0;
    for (size_t i = 0; i < count_columns(shard); i++)
        count += pick(after, before, i)->state == state && shard->columns[i].field.id;
    buffer_varint(record, count);
    for (size_t i = 0; count > 0 && i < count_columns(shard); i++) {
        if (pick(after, before, i)->state != state || !shard->columns[i].field.id)
            continue;
        buffer_varint(record, (uint64_t)shard->columns[i].field.id);
        if (state == CDC_UNFIT)
            add_sized(record, pick(after, before, i)->bytes);
    }
    return count > 0;
}

/* Gives the column of the key that has no value, or NULL. */
static const struct cdc_binding *pack_upsert(struct cdc_shard *shard,
                                             const struct cdc_value *before,
                                             const struct cdc_value *after, struct bytes old_key)
{
    struct buffer *record = &shard->server->run->record;
    begin_record(record, PACKED_UPSERT);
    add_sized(record, old_key);
    bool keeps_some = add_others(shard, before, after, CDC_ABSENT, record);
    add_others(shard, before, after, CDC_UNFIT, record);
    for (size_t i = 0, count = count_columns(shard); i < count; i++) {
        const struct cdc_binding *column = &shard->columns[i];
        const struct cdc_value *value = pick(after, before, i);
        if (LIKELY(value->state == CDC_SET && column->field.id))
            pack(column, value, record);
        else if (column->field.is_key)
            return column;
    }
    buffer_append(record, shard->constant.data, shard->constant.size);
    /* The old row may not be here yet, while the copy has passed the new key. */
    if (keeps_some && old_key.size && shard->phase != CDC_FOLLOWING && !shard->needs_another_copy) {
        shard->needs_another_copy = true;
        cdc_shard_touch(shard);
    }
    return NULL;
}

bool cdc_send_row(struct cdc_shard *shard, const struct cdc_value *before,
                  const struct cdc_value *after, struct error *err)
{
    struct cdc_run *run = shard->server->run;
    const struct cdc_binding *lacking =
        before ? pack_key(shard, before, after, &run->old_key) : NULL;
    if (UNLIKELY(lacking))
        return halt_for_key(shard, lacking, err);
    struct bytes old_key = before ? buffer_bytes(&run->old_key) : (struct bytes){0};
    if (after) {
        if (before && !pack_key(shard, after, before, &run->new_key) &&
            bytes_equal(old_key, buffer_bytes(&run->new_key)))
            old_key.size = 0;
        lacking = pack_upsert(shard, before, after, old_key);
    } else {
        begin_record(&run->record, PACKED_DELETE);
        add_sized(&run->record, old_key);
    }
    if (UNLIKELY(lacking))
        return halt_for_key(shard, lacking, err);
    if (UNLIKELY(run->record.size > RECORD_BYTES_MAX))
        return halt_for_size(shard, err);
    return cdc_sink_add(run, shard->target, buffer_bytes(&run->record), err);
}

bool cdc_send_delete(struct cdc_run *run, struct cdc_target *target, struct bytes packed_key,
                     struct error *err)
{
    begin_record(&run->record, PACKED_DELETE);
    add_sized(&run->record, packed_key);
    return cdc_sink_add(run, target, buffer_bytes(&run->record), err);
}

bool cdc_send_truncate(struct cdc_run *run, struct cdc_target *target, struct error *err)
{
    begin_record(&run->record, PACKED_TRUNCATE);
    return cdc_sink_add(run, target, buffer_bytes(&run->record), err);
}
