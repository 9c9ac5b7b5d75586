/* Carries a rewrite to its table as an edit, and the answer back. */
#include <stdlib.h>

#include "table/rewrite_private.h"

struct rewrite_request {
    struct table_edit edit;
    struct table_request own;
    struct table_request *caller;
    char *uri;
    struct buffer answer;
};

static bool apply(struct table_edit *edit, struct edit_subject *subject, struct error *err)
{
    struct rewrite_request *request = CONTAINER_OF(edit, struct rewrite_request, edit);
    return rewrite_apply(subject, request->uri, &request->answer, err);
}

static void on_done(struct table_request *own)
{
    struct rewrite_request *request = CONTAINER_OF(own, struct rewrite_request, own);
    struct table_request *caller = request->caller;
    caller->error = own->error;
    if (own->error.code == ERROR_NONE)
        caller->rows = request->answer;
    else
        buffer_free(&request->answer);
    free(request->edit.metadata_location);
    buffer_free(&request->edit.metadata);
    free(request->uri);
    free(request);
    caller->done(caller);
}

void tables_rewrite(struct tables *tables, uint64_t topic_id, const char *uri,
                    struct table_request *request)
{
    struct rewrite_request *made = mem_alloc(sizeof *made);
    *made = (struct rewrite_request){.edit = {.topic_id = topic_id,
                                              .kind = EDIT_REWRITE,
                                              .yields_to_hold = true,
                                              .apply = apply},
                                     .own.done = on_done,
                                     .caller = request,
                                     .uri = mem_strdup(uri)};
    request->topic_id = topic_id;
    struct table_edit *edit = &made->edit;
    tables_edit(tables, &edit, 1, &made->own);
}
