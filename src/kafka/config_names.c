#include "kafka/config_names.h"

#include <strings.h>

#include "base/bytes.h"
#include "base/nearest.h"
#include "catalog/settings.h"

/* Beside the settings. One that ends with a dot stands for all names that start so. */
static const char *const names[] = {
    "tarn.",
    /* Kafka's, of some version or vendor */
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.zstd.level",
    "confluent.",
    "errors.deadletterqueue.",
    "max.decompressed.message.bytes",
    "message.downconversion.enable",
    "message.format.version",
    "message.timestamp.difference.max.ms",
    "redpanda.",
    "remote.",
    /* Iceberg's */
    "commit.",
    "compatibility.",
    "engine.",
    "history.",
    "read.",
    "schema.",
    "write.",
};

bool config_check_name(const char *name, struct error *err)
{
    if (settings_knows(name))
        return true;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        size_t size = strlen(names[i]);
        if (strncasecmp(name, names[i], size) == 0 && (names[i][size - 1] == '.' || !name[size]))
            return true;
    }
    struct nearest nearest = {.typed = name};
    settings_offer_names(&nearest);
    if (!strchr(name, '.') && !nearest_is_close(&nearest)) /* a label, such as "team" */
        return true;
    error_set(err, ERROR_INVALID, "unknown topic config \"%.255s\"", name);
    if (nearest_is_close(&nearest))
        return error_hint(err, "The nearest valid name is \"%s\".", nearest.best);
    return error_hint(err, "Set a table property of your own with `tarn alter --set`.");
}
