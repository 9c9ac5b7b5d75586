#include "jobs/job.h"
#include "sql/macros.h"
#include "sql/reach.h"
#include "sql/sandbox.h"
#include "storage/store.h"

bool job_check_macro(const struct job_site *site, struct bytes input, struct error *err)
{
    struct duck_session session = {0};
    struct arena arena = {0};
    json_t *macro = NULL;
    bool ok = sandbox_open(&session, store_io(site->store), site->scratch_folder,
                           site->memory_bytes, false, err) &&
              sandbox_seal(&session, &(struct reach){0}, err) &&
              macros_check(site->library, &session, arena_copy(&arena, input.data, input.size),
                           &arena, &macro, err) &&
              job_answer(site, macro, err);
    json_decref(macro);
    arena_free(&arena);
    duck_close(&session);
    return ok;
}
