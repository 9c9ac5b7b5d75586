#include "catalog/descriptor.h"

bool descriptor_parse(const struct settings *settings, struct arena *arena,
                      struct protobuf_set *out, struct error *err)
{
    struct buffer bytes = {0};
    bool ok = (buffer_from_base64(&bytes, bytes_of(settings->protobuf_descriptor)) ||
               error_set(err, ERROR_INVALID, "it is not base64")) &&
              protobuf_set_parse(buffer_bytes(&bytes), arena, out, err);
    buffer_free(&bytes);
    if (!ok && !*err->hint)
        return error_hint(err,
                          "Make a file with protoc --include_imports --descriptor_set_out, and "
                          "give it to --descriptor.");
    return ok;
}

bool descriptor_check(const struct settings *settings, struct error *err)
{
    if (!*settings->protobuf_descriptor && !*settings->protobuf_message)
        return true;
    if (!*settings->protobuf_descriptor) {
        error_format(err, ERROR_INVALID, SETTING_MESSAGE " needs " SETTING_DESCRIPTOR);
        return error_hint(err, "Give --descriptor too. Framed values need neither.");
    }
    if (settings->format != FORMAT_PROTOBUF) {
        error_format(err, ERROR_INVALID, SETTING_DESCRIPTOR " needs tarn.format=protobuf");
        return error_hint(err, "Set that format, or unset the descriptor and its message.");
    }
    struct arena arena = {0};
    struct protobuf_set set;
    const struct protobuf_message *message;
    bool ok =
        (descriptor_parse(settings, &arena, &set, err) || error_wrap(err, SETTING_DESCRIPTOR)) &&
        (protobuf_set_find(&set, settings->protobuf_message, &message, err) ||
         error_wrap(err, SETTING_MESSAGE));
    arena_free(&arena);
    return ok;
}
