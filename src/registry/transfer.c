#include "registry/transfer.h"

#include "base/wire.h"

static void write_text(struct bytes text, struct buffer *out)
{
    buffer_varint(out, text.size);
    buffer_append(out, text.data, text.size);
    buffer_byte(out, 0);
}

void schema_transfer_write(const struct registry_schema *schema, struct buffer *out)
{
    buffer_varint(out, (uint32_t)schema->id);
    buffer_varint(out, schema->type);
    buffer_varint(out, schema->source_count);
    for (size_t i = 0; i < schema->source_count; i++) {
        write_text(bytes_of(schema->sources[i].name), out);
        write_text(schema->sources[i].text, out);
    }
    write_text(schema->descriptors, out);
}

static struct bytes read_text(struct wire *wire)
{
    struct bytes text = wire_bytes(wire, wire_varint(wire));
    if (wire_varint(wire) != 0)
        wire_fail(wire);
    return text;
}

bool schema_transfer_read(struct bytes data, struct arena *arena, struct registry_schema *out,
                          struct error *err)
{
    struct wire wire = wire_make(data);
    out->id = (int32_t)wire_varint(&wire);
    out->type = (enum schema_type)wire_varint(&wire);
    out->source_count = wire_varint(&wire);
    if (out->source_count > wire.left)
        wire_fail(&wire);
    struct schema_source *sources =
        arena_alloc(arena, wire.failed ? 1 : out->source_count + 1, sizeof *sources);
    for (size_t i = 0; !wire.failed && i < out->source_count; i++) {
        sources[i].name = (const char *)read_text(&wire).data;
        sources[i].text = read_text(&wire);
    }
    out->sources = sources;
    out->descriptors = read_text(&wire);
    return !wire.failed || error_set(err, ERROR_PROTOCOL, "the node's schema cannot be read");
}
