#include "jobs/job.h"

#include "client/client.h"
#include "formats/schema_finder.h"
#include "iceberg/json.h"
#include "registry/transfer.h"

bool job_answer(const struct job_site *site, const json_t *answer, struct error *err)
{
    struct buffer text = {0};
    json_format(answer, &text);
    bool ok = site->write(buffer_bytes(&text), err);
    buffer_free(&text);
    return ok;
}

static bool take_transfer(void *transfer, struct bytes data, struct error *err)
{
    (void)err;
    buffer_append(transfer, data.data, data.size);
    return true;
}

static bool find_schema(void *client, int32_t id, struct arena *arena, struct registry_schema *out,
                        struct error *err)
{
    struct buffer transfer = {0};
    struct client_request request = {.method = "GET",
                                     .path = arena_printf(arena, "/api/v1/schemas/%d", id),
                                     .on_data = take_transfer,
                                     .context = &transfer};
    bool ok = client_stream(client, &request, err) &&
              schema_transfer_read(
                  bytes_make(arena_copy(arena, transfer.data, transfer.size), transfer.size), arena,
                  out, err);
    buffer_free(&transfer);
    return ok;
}

struct schema_finder job_schema_finder(const struct job_site *site)
{
    return (struct schema_finder){find_schema, site->client};
}
