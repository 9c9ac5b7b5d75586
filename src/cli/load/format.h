/* format.h: the three steps that take a file of one format to JSON lines. */
#pragma once

#include "cli/load/sender.h"
#include "cli/load/source.h"

struct input {
    struct source source;
    const struct format *format;
    void *layout; /* what the format's survey found; it lives as long as the plan */
    struct delivery delivery;
};

struct format {
    const char *name;
    /* Reads the whole file. */
    bool (*survey)(struct input *input, struct plan *plan, struct error *err);
    /* Optional. Decides what depends on the surveys of all files. */
    bool (*settle)(struct input *input, struct plan *plan, struct error *err);
    bool (*send)(const struct input *input, struct plan *plan, struct sender *sender,
                 struct error *err);
    /* Optional. Frees what the survey keeps outside the plan, even if it failed. */
    void (*release)(struct input *input);
};

extern const struct format format_csv, format_json, format_parquet;

/* Whether the start of a text is JSON, by its first lines. */
bool json_is_likely(struct bytes start);
