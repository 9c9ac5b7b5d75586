/* redaction.h: what an erasure asks of a table. Call on the loop; requests complete as in tables.h.
 */
#pragma once

#include "table/edit.h"

/* Embed one, zeroed, and set the first four. It must stay in place until the request is done. */
struct table_redaction {
    uint64_t topic_id;
    const char *base;  /* the metadata file that was rewritten */
    const char *draft; /* an object with the text of its successor; NULL if it needs none */
    bool forgets_keys; /* the key index may have what is erased, even without a draft */

    struct position committed; /* after success: the table needs no journal entry up to here */
    struct table_edit edit;
};

/* Swaps the metadata, and has the key index rebuilt. The changelog hears nothing. ERROR_CONFLICT if
 * the table has committed since `base`; otherwise it fails as tables_edit does. */
void tables_redact(struct tables *tables, struct table_redaction *redaction,
                   struct table_request *request);
void table_redaction_free(struct table_redaction *redaction);

/* How much longer a reader that began before `since_ms`, on the steady clock, may need its files.
 * It is 0 only once those of past live reads are deleted too. */
int64_t tables_leased_ms(const struct tables *tables, int64_t since_ms);
