/* The source may have gained a key since it was found to lack it. The copy then brings it back. */
#include "base/wire.h"
#include "jobs/cdc/verify/verify.h"

static bool repair(struct cdc_run *run, struct cdc_target *target, const char *encoded,
                   struct error *err)
{
    struct buffer keys = {0};
    bool has_keys = encoded && *encoded && buffer_from_base64(&keys, bytes_of(encoded));
    bool ok = true;
    for (struct wire wire = wire_make(buffer_bytes(&keys)); ok && has_keys && wire.left > 0;) {
        struct bytes key = wire_bytes(&wire, wire_varint(&wire));
        ok = wire.failed || cdc_send_delete(run, target, key, err);
    }
    buffer_free(&keys);
    for (size_t i = 0; i < target->shard_count; i++)
        cdc_copy_again(target->shards[i]);
    return ok;
}

bool cdc_carry_out_repairs(struct cdc_run *run, int64_t done_order, struct error *err)
{
    const char *topic;
    json_t *wish;
    json_object_foreach(json_object_get(run->order, "repairs"), topic, wish) {
        struct cdc_target *target = map_get(&run->targets, bytes_of(topic));
        if (target && cdc_target_is_active(target) &&
            json_integer_at(wish, "order", 0) > done_order)
            TRY(repair(run, target, json_text_at(wish, "delete"), err));
    }
    return true;
}
