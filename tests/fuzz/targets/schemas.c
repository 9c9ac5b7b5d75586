/* The registry's schemas and their compatibility, and Protobuf's descriptors. */
#include "fuzz.h"
#include "protobuf/descriptor.h"
#include "registry/dialect.h"
#include "registry/proto.h"
#include "registry/transfer.h"

static bool take_schema(struct fuzz_input *input, const struct dialect *dialect,
                        struct registry_schema *out)
{
    struct schema_source *source = arena_alloc(&input->arena, 1, sizeof *source);
    *source = (struct schema_source){"", bytes_of(fuzz_text(input))};
    out->sources = source;
    out->source_count = 1;
    struct buffer identity = {0};
    struct error err;
    bool ok = (out->type != SCHEMA_PROTOBUF || proto_compile(out, &input->arena, &err)) &&
              dialect->identify(out, &identity, &err);
    buffer_free(&identity);
    return ok;
}

/* Two schemas. Each that the registry takes can read itself, or is too large to compare. */
static bool run_pair(struct fuzz_input *input, enum schema_type type, const struct dialect *dialect)
{
    struct registry_schema first = {.type = type}, second = {.type = type};
    struct error err;
    TRY(take_schema(input, dialect, &first));
    fuzz_require_ok(dialect->can_read(&first, &first, &err) || err.code == ERROR_LIMIT, &err);
    TRY(take_schema(input, dialect, &second));
    dialect->can_read(&first, &second, &err);
    dialect->can_read(&second, &first, &err);
    return true;
}

static bool run_avro(struct fuzz_input *input)
{
    return run_pair(input, SCHEMA_AVRO, &avro_dialect);
}

static bool run_json(struct fuzz_input *input)
{
    return run_pair(input, SCHEMA_JSON, &json_dialect);
}

static bool run_proto(struct fuzz_input *input)
{
    return run_pair(input, SCHEMA_PROTOBUF, &proto_dialect);
}

FUZZ_TARGET(avro_schema, run_avro, NULL)
FUZZ_TARGET(json_schema, run_json, NULL)
FUZZ_TARGET(proto_schema, run_proto, NULL)

/* A FileDescriptorSet, whose trimmed form must have the same message; and a schema on its way to a
 * worker. */
static bool run_descriptor(struct fuzz_input *input)
{
    struct bytes bytes = fuzz_bytes(input);
    struct registry_schema transferred;
    struct protobuf_set set;
    const struct protobuf_message *message;
    struct error err;
    bool is_transfer = schema_transfer_read(fuzz_bytes(input), &input->arena, &transferred, &err);
    TRY(protobuf_set_parse(bytes, &input->arena, &set, &err) &&
        protobuf_set_find(&set, "", &message, &err));
    struct buffer trimmed = {0};
    protobuf_set_trim(bytes, &set, message, &trimmed);
    fuzz_require_ok(protobuf_set_parse(buffer_bytes(&trimmed), &input->arena, &set, &err) &&
                        protobuf_set_find(&set, message->name, &message, &err),
                    &err);
    buffer_free(&trimmed);
    return is_transfer;
}

static void sow_descriptor(struct fuzz_seeds *seeds)
{
    static const char *const texts[] = {
        "syntax = 'proto3'; package p; import 'google/protobuf/timestamp.proto'; message M { "
        "map<string, N> m = 1; oneof o { E e = 2; google.protobuf.Timestamp t = 3; } "
        "message N { repeated sint64 n = 1; optional M m = 2; } enum E { A = 0; } }",
        "syntax = 'proto2'; message M { required bytes b = 1 [default = '\\001x']; "
        "optional double d = 2 [default = -inf]; optional E e = 3 [default = B]; optional group "
        "G = 4 { repeated fixed32 f = 1 [packed = true]; } enum E { A = 0; B = -1; } }",
    };
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        struct schema_source source = {"", bytes_of(texts[i])};
        struct registry_schema schema = {1, SCHEMA_PROTOBUF, &source, .source_count = 1};
        struct arena arena = {0};
        struct buffer transfer = {0};
        struct error err;
        fuzz_require_ok(proto_compile(&schema, &arena, &err), &err);
        seeds_add_part(seeds, schema.descriptors);
        schema.descriptors = source.text = bytes_of("x");
        schema_transfer_write(&schema, &transfer);
        seeds_finish(seeds, buffer_bytes(&transfer));
        buffer_free(&transfer);
        arena_free(&arena);
    }
}

FUZZ_TARGET(descriptor, run_descriptor, sow_descriptor)
