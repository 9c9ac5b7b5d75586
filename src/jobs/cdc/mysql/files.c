#include "jobs/cdc/mysql/files.h"

#include <ctype.h>
#include <stdlib.h>

bool binlog_file_number(struct bytes name, uint64_t *out, struct error *err)
{
    enum { DIGITS_MAX = 18 };
    size_t digits = 0;
    while (digits < name.size && isdigit(name.data[name.size - 1 - digits]))
        digits++;
    if (digits == 0 || digits > DIGITS_MAX || name.size >= BINLOG_NAME_BYTES)
        return error_set(err, ERROR_PROTOCOL, "\"%.*s\" is not the name of a binlog file",
                         (int)name.size, (const char *)name.data);
    *out = 0;
    for (size_t at = name.size - digits; at < name.size; at++)
        *out = *out * 10 + (name.data[at] - '0');
    return true;
}

bool binlog_status_fetch(struct mysql_link *link, struct arena *arena, struct binlog_status *out,
                         struct error *err)
{
    bool has_new_words = !link->is_mariadb && link->version >= 80200;
    struct link_rows found;
    TRY(link_fetch(link, has_new_words ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS", 4, arena,
                   &found, err));
    if (found.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "the server keeps no binlog");
    const char **row = found.rows[0];
    *out = (struct binlog_status){.file = row[0],
                                  .end.offset = strtoull(row[1], NULL, 10),
                                  .only_schemas = row[2],
                                  .skipped_schemas = row[3]};
    return binlog_file_number(bytes_of(row[0]), &out->end.file, err);
}

bool binlog_end(struct mysql_link *link, struct cdc_position *out, struct error *err)
{
    struct arena arena = {0};
    struct binlog_status status;
    bool ok = binlog_status_fetch(link, &arena, &status, err);
    if (ok)
        *out = status.end;
    arena_free(&arena);
    return ok;
}

struct search {
    uint64_t number;
    struct binlog_file *found;
};

static bool consider_file(void *context, const struct bytes *cells, size_t count, struct error *err)
{
    struct search *search = context;
    uint64_t number;
    if (count < 2 || !cells[0].data || !cells[1].data)
        return error_set(err, ERROR_PROTOCOL, "the server's list of binlog files is malformed");
    TRY(binlog_file_number(cells[0], &number, err));
    if (number >= search->number && !search->found->name[0]) {
        memcpy(search->found->name, cells[0].data, cells[0].size);
        search->found->number = number;
        search->found->size = strtoull((const char *)cells[1].data, NULL, 10);
    }
    return true;
}

bool binlog_file_find(struct mysql_link *link, uint64_t number, struct binlog_file *out,
                      struct error *err)
{
    *out = (struct binlog_file){0};
    struct search search = {number, out};
    return link_each(link, bytes_of("SHOW BINARY LOGS"), consider_file, &search, err);
}
