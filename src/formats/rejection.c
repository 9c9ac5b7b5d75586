#include "formats/rejection.h"

#include <stdio.h>

#include "base/utf8.h"

bool reject(struct rejection *rejection, const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    rejection->reason = reason;
    vsnprintf(rejection->message, sizeof rejection->message, format, arguments);
    va_end(arguments);
    /* A name in the message may have been cut inside a character. */
    uint8_t *at = (uint8_t *)rejection->message;
    for (size_t left = strlen(rejection->message), size; left > 0; at += size, left -= size) {
        size = utf8_sequence_size(at, left);
        if (size == 0) {
            *at = '?';
            size = 1;
        }
    }
    return false;
}

bool reject_non_object(struct rejection *rejection, struct bytes value)
{
    if (!value.data)
        return reject(rejection, "null_value",
                      "The value is null. Send one, or give the table a key.");
    return reject(rejection, "invalid_json",
                  "The value does not start with { and end with }. Send one JSON object in each "
                  "record. A table with no key and tarn.format=auto keeps other values in _raw.");
}

bool reject_malformed(struct rejection *rejection, struct bytes value, const struct json_scan *scan)
{
    if (scan->fault == JSON_FAULT_DEPTH)
        return reject(rejection, "too_deep", "The value nests over %d levels deep. Flatten it.",
                      JSON_DEPTH_MAX);
    if (scan->fault == JSON_FAULT_ENCODING)
        return reject(rejection, "invalid_utf8", "Byte %td of the value is not UTF-8. Send UTF-8.",
                      scan->fault_at - value.data);
    return reject(rejection, "invalid_json",
                  "The value stops being JSON at byte %td. Send one JSON object in each record.",
                  scan->fault_at - value.data);
}

bool reject_null(struct rejection *rejection, const struct field *field)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    reject(rejection, "missing_value",
           "A required column has no value that fits it. Send one, or make the column optional: %s",
           buffer_string(&path));
    buffer_free(&path);
    return false;
}
