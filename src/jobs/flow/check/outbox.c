#include "jobs/flow/check/outbox.h"

#include <sys/param.h>

#include "jobs/flow/link.h"

enum { POLL_MS = 25 };

static json_t *messages_of(const struct check_outbox *outbox)
{
    return outbox->webhook ? json_object_get(outbox->flow->note, "outbox") : NULL;
}

bool check_outbox_open(struct check_outbox *outbox, struct flow *flow, struct error *err)
{
    const char *url = json_text_at(flow->definition, "webhook");
    size_t count = json_array_size(json_object_get(flow->note, "outbox"));
    *outbox = (struct check_outbox){.flow = flow, .has_tried_first = count > 0};
    if (!url || count == 0)
        json_object_set_new(flow->note, "outbox", json_array());
    return !url || webhook_open(url, &outbox->webhook, err);
}

void check_outbox_close(struct check_outbox *outbox)
{
    webhook_close(outbox->webhook);
}

static void add_to(json_t *object, const char *name, int64_t more)
{
    json_set_integer(object, name, json_integer_at(object, name, 0) + more);
}

static bool is_of_batches(const json_t *message)
{
    return json_object_get(message, "batches");
}

static void remove_message(struct check_outbox *outbox, size_t index, bool is_lost)
{
    json_array_remove(messages_of(outbox), index);
    add_to(outbox->flow->note, "undelivered", is_lost);
    outbox->has_tried_first &= index > 0;
    outbox->flow->is_dirty = true;
}

void check_outbox_add(struct check_outbox *outbox, json_t *message)
{
    json_t *messages = messages_of(outbox);
    size_t count = json_array_size(messages);
    json_t *last = json_array_get(messages, count - 1);
    if (is_of_batches(last) && is_of_batches(message) && (count > 1 || !outbox->has_tried_first)) {
        add_to(last, "rows", json_integer_at(message, "rows", 0));
        add_to(last, "batches", 1);
    } else if (messages) {
        if (count == OUTBOX_MESSAGES_MAX)
            remove_message(outbox, 1, true); /* The first may be under way. */
        json_array_append(messages, message);
    }
    json_decref(message);
}

void check_outbox_tick(struct check_outbox *outbox)
{
    enum webhook_state state =
        outbox->is_sending ? webhook_poll(outbox->webhook, &outbox->error) : WEBHOOK_IDLE;
    if (state != WEBHOOK_SENT && state != WEBHOOK_FAILED)
        return;
    const json_t *message = json_array_get(messages_of(outbox), 0);
    outbox->is_sending = false;
    if (state == WEBHOOK_SENT) {
        if (is_of_batches(message))
            outbox->batches_due_ms = link_now_ms() + OUTBOX_BATCHES_EVERY_MS;
        outbox->error.code = ERROR_NONE;
        outbox->retry_ms = 0;
        remove_message(outbox, 0, false);
        return;
    }
    outbox->retry_ms = MIN(MAX(2 * outbox->retry_ms, OUTBOX_RETRY_MS_MIN), OUTBOX_RETRY_MS_MAX);
    outbox->due_ms = link_now_ms() + outbox->retry_ms;
    if (io_system()->wall_ms(io_system()) - json_integer_at(message, "at_ms", 0) >
        OUTBOX_AGE_MS_MAX)
        remove_message(outbox, 0, true);
}

int64_t check_outbox_wait_ms(const struct check_outbox *outbox)
{
    const json_t *message = json_array_get(messages_of(outbox), 0);
    if (!message || outbox->is_sending)
        return message ? POLL_MS : INT64_MAX;
    int64_t due_ms = MAX(outbox->due_ms, is_of_batches(message) ? outbox->batches_due_ms : 0);
    return MAX(due_ms - link_now_ms(), 0);
}

void check_outbox_send(struct check_outbox *outbox)
{
    if (check_outbox_wait_ms(outbox) > 0)
        return;
    outbox->is_sending = outbox->has_tried_first = true;
    webhook_send(outbox->webhook, json_array_get(messages_of(outbox), 0));
}
