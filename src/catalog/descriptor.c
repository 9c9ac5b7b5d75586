#include "catalog/descriptor.h"

#include "catalog/keying.h"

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

static bool find_message(const struct settings *settings, const char *name, struct arena *arena,
                         const struct protobuf_message **out, struct error *err)
{
    struct protobuf_set set;
    return (descriptor_parse(settings, arena, &set, err) || error_wrap(err, SETTING_DESCRIPTOR)) &&
           (protobuf_set_find(&set, name, out, err) || error_wrap(err, SETTING_MESSAGE));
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
    const struct protobuf_message *message;
    bool ok = find_message(settings, settings->protobuf_message, &arena, &message, err);
    arena_free(&arena);
    return ok;
}

bool descriptor_check_change(const struct settings *before, const struct settings *after,
                             struct error *err)
{
    if (!*before->protobuf_descriptor || !settings_replays(after) || settings_is_keyed(after))
        return true;
    struct arena arena = {0};
    const struct protobuf_message *old, *kept;
    bool ok = find_message(before, before->protobuf_message, &arena, &old, err);
    if (ok && !find_message(after, old->name, &arena, &kept, err)) {
        error_format(
            err, ERROR_INVALID,
            "the table has rows of the message \"%.200s\", which consumers could no longer "
            "read past retention",
            old->name);
        ok = error_hint(err, "Keep that message in the descriptor, or set tarn.replay=false too.");
    }
    arena_free(&arena);
    return ok;
}
