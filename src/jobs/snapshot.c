/* A table's live rows, in the shape of its changelog's records. */
#include <stdlib.h>

#include "formats/packed.h"
#include "jobs/table_reader.h"
#include "table/changelog.h"
#include "table/tables.h"

enum { FLUSH_BYTES = 64 << 10 };

struct dump {
    const struct job_site *site;
    struct table_reader reader;
    struct changelog changelog;
    int64_t now_ms;
    struct buffer row;
    struct buffer out;
};

static bool flush(struct dump *dump, struct error *err)
{
    struct bytes data = buffer_bytes(&dump->out);
    dump->out.size = 0;
    return dump->site->write(data, err);
}

static void add_row(struct dump *dump, uint32_t row)
{
    struct buffer *out = &dump->out;
    dump->row.size = 0;
    packed_write(&dump->reader.rows, row, &dump->row);
    changelog_format_read(&dump->changelog, buffer_bytes(&dump->row), dump->now_ms);
    buffer_text(out, "{\"partition\":0,\"offset\":null,\"timestamp_ms\":");
    buffer_integer(out, dump->now_ms);
    buffer_text(out, ",\"key\":");
    buffer_json_string(out, buffer_bytes(&dump->changelog.key));
    buffer_text(out, ",\"value\":");
    buffer_json_string(out, buffer_bytes(&dump->changelog.value));
    buffer_text(out, ",\"headers\":[]}\n");
}

static bool dump_table(struct dump *dump, struct table_name name, struct error *err)
{
    const struct job_site *site = dump->site;
    struct table_reader *reader = &dump->reader;
    struct metadata *metadata = NULL;
    TRY(site->catalog->load(site->catalog->context, name, &metadata, err));
    dump->now_ms = store_io(site->store)->wall_ms(store_io(site->store));
    TRY(table_reader_open(reader, site, metadata, false, err));
    const char *offset = metadata_property(metadata, PROPERTY_CHANGELOG_OFFSET);
    if (!offset)
        return error_set(err, ERROR_INVALID, "\"%s\" has no changelog", dump->changelog.topic);
    dump->changelog.schema = metadata_schema(metadata);
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t row = 0; row < reader->rows.count; row++) {
            add_row(dump, row);
            TRY(dump->out.size < FLUSH_BYTES || flush(dump, err));
        }
    } while (reader->rows.count > 0);
    buffer_printf(&dump->out, "{\"changelog_offset\":%s}\n", offset);
    return flush(dump, err);
}

bool job_snapshot(const struct job_site *site, struct bytes input, struct error *err)
{
    struct dump dump = {.site = site};
    struct table_name name;
    json_t *json = json_loadb((const char *)input.data, input.size, 0, NULL);
    bool ok = json_unpack(json, "{s:s, s:s, s:s}", "topic", &dump.changelog.topic, "namespace",
                          &name.namespace, "table", &name.table) == 0
                  ? dump_table(&dump, name, err)
                  : error_set(err, ERROR_PROTOCOL, "the order for a snapshot cannot be read");
    table_reader_close(&dump.reader);
    changelog_free(&dump.changelog);
    buffer_free(&dump.row);
    buffer_free(&dump.out);
    json_decref(json);
    return ok;
}
