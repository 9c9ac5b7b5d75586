#include "jobs/job.h"

#include "iceberg/json.h"

bool job_answer(const struct job_site *site, const json_t *answer, struct error *err)
{
    struct buffer text = {0};
    json_format(answer, &text);
    bool ok = site->write(buffer_bytes(&text), err);
    buffer_free(&text);
    return ok;
}
