/* metrics.h: Prometheus text. Each part keeps its own numbers and writes them when asked. */
#pragma once

#include "base/buffer.h"

enum metric_type { METRIC_COUNTER, METRIC_GAUGE };

/* Starts a metric. Its samples must follow before the next one starts. */
void metrics_family(struct buffer *out, const char *name, enum metric_type type, const char *help);
/* One sample. Label names and values follow in turn, then NULL. Values are escaped. */
__attribute__((sentinel)) void metrics_sample(struct buffer *out, const char *name, double value,
                                              ...);
/* A metric with one sample and no labels. */
void metrics_single(struct buffer *out, const char *name, enum metric_type type, const char *help,
                    double value);

struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    uint64_t value;
};

/* Each as metrics_single writes it. */
void metrics_list(struct buffer *out, const struct metric *metrics, size_t count);
