#include "base/metrics.h"

#include "base/utf8.h"

void metrics_family(struct buffer *out, const char *name, enum metric_type type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                  type == METRIC_COUNTER ? "counter" : "gauge");
}

/* One byte that is not UTF-8 would make Prometheus refuse the whole page. */
static void append_label(struct buffer *out, const char *name, const char *value)
{
    buffer_text(out, name);
    buffer_text(out, "=\"");
    struct bytes text = bytes_of(value);
    for (size_t at = 0, size; at < text.size; at += size ? size : 1) {
        uint8_t byte = text.data[at];
        size = utf8_sequence_size(text.data + at, text.size - at);
        if (size == 0)
            buffer_printf(out, "\\\\x%02x", byte);
        else if (byte == '"' || byte == '\\' || byte == '\n')
            buffer_printf(out, "\\%c", byte == '\n' ? 'n' : byte);
        else
            buffer_append(out, text.data + at, size);
    }
    buffer_byte(out, '"');
}

void metrics_sample(struct buffer *out, const char *name, double value, ...)
{
    buffer_text(out, name);
    size_t count = 0;
    va_list labels;
    va_start(labels, value);
    for (const char *label; (label = va_arg(labels, const char *)); count++) {
        buffer_byte(out, count ? ',' : '{');
        append_label(out, label, va_arg(labels, const char *));
    }
    va_end(labels);
    buffer_printf(out, "%s %.16g\n", count ? "}" : "", value);
}

void metrics_single(struct buffer *out, const char *name, enum metric_type type, const char *help,
                    double value)
{
    metrics_family(out, name, type, help);
    metrics_sample(out, name, value, NULL);
}

void metrics_list(struct buffer *out, const struct metric *metrics, size_t count)
{
    for (size_t i = 0; i < count; i++)
        metrics_single(out, metrics[i].name, metrics[i].type, metrics[i].help,
                       (double)metrics[i].value);
}
