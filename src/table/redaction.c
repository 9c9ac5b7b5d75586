#include "table/redaction.h"

#include <stdlib.h>

#include "table/commit.h"
#include "table/table.h"

static bool apply(struct table_edit *edit, struct edit_subject *subject, struct error *err)
{
    struct table_redaction *redaction = CONTAINER_OF(edit, struct table_redaction, edit);
    const struct topic *topic = subject->topic;
    if (strcmp(topic->metadata_location, redaction->base) != 0)
        return error_set(err, ERROR_CONFLICT, "table \"%s\" has committed meanwhile", topic->name);
    struct stream_progress progress = commit_read_progress(topic);
    redaction->committed = progress.open_since.opaque ? progress.open_since : progress.position;
    /* A table is lent only once its last edit is reported. */
    TRY(!redaction->forgets_keys || difference_delete_all(topic, subject->store, err));
    if (!redaction->draft)
        return true;
    struct buffer text = {0};
    struct metadata *next = NULL;
    bool ok = store_get(subject->store, redaction->draft, METADATA_BYTES_MAX, &text, err) &&
              metadata_parse(buffer_bytes(&text), redaction->base, &next, err);
    buffer_free(&text);
    TRY(ok);
    metadata_free(subject->metadata);
    subject->metadata = next;
    return true;
}

void tables_redact(struct tables *tables, struct table_redaction *redaction,
                   struct table_request *request)
{
    bool is_idle = !redaction->draft && !redaction->forgets_keys;
    redaction->edit = (struct table_edit){.topic_id = redaction->topic_id,
                                          .kind = is_idle ? EDIT_UNDER_RECORDS : EDIT_REDACTION,
                                          .is_users = true,
                                          .apply = apply};
    tables_edit(tables, (struct table_edit *[]){&redaction->edit}, 1, request);
}

void table_redaction_free(struct table_redaction *redaction)
{
    free(redaction->edit.metadata_location);
    buffer_free(&redaction->edit.metadata);
}

int64_t tables_leased_ms(const struct tables *tables, int64_t since_ms)
{
    return leases_left_ms(tables->leases, since_ms);
}
