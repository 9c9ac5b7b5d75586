/* definition.h: what `create` and `alter` share: an option for each tarn.* setting, and --set. */
#pragma once

#include "cli/remote.h"

/* Each --NAME here sets tarn.NAME. */
/* clang-format off */
#define SETTING_OPTIONS \
    {"partition-by", "TERMS", "such as 'day(at), bucket(16, id), country'", false}, \
    {"sort-by", "TERMS", "such as 'country, at desc' or 'zorder(x, y)'", false}, \
    {"format", "FORMAT", "auto, json, avro, protobuf, raw, debezium, canal or maxwell", false}, \
    {"key", "COLUMNS", "the primary key: records then upsert and delete", false}, \
    {"sequence", "COLUMN", "whose highest value wins for a key", false}, \
    {"merge", "MODE", "what a record does to its key's row: replace, partial or first", false}, \
    {"aggregate", "TERMS", "with --merge partial, such as 'views sum, seen max'", false}, \
    {"changelog", "BOOLEAN", "whether a keyed table publishes TOPIC__changelog", false}, \
    {"evolve", "BOOLEAN", "whether new fields add columns, or go to _rescued", false}, \
    {"epoch-unit", "UNIT", "of a number in a timestamp column: auto, s, ms, us or ns", false}, \
    {"decimal-encoding", "ENCODING", "of a string in a decimal column: text or base64", false}, \
    {"commit-interval", "DURATION", "the longest that a record waits for a commit", false}, \
    {"ttl", "DURATION", "remove rows once they are this old, such as 90d; or none", false}, \
    {"event-time", "COLUMN", "that moves the watermark, and gives a row's age", false}, \
    {"lateness", "DURATION", "how far the watermark trails the latest event time", false}, \
    {"idle-after", "DURATION", "how long a silent Kafka partition holds it back; or none", false}, \
    {"max-leap", "DURATION", "how far one row alone can take it forward; or none", false}, \
    {"tag-every", "PERIOD", "tag the table at the end of each, such as 1h or 1d; or none", false}, \
    {"tag-retention", "DURATION", "how long those tags are kept; or none, for ever", false}, \
    {"time-zone", "ZONE", "of those tags, and of times that come without one", false}
#define DESCRIPTOR_OPTIONS \
    {"descriptor", "FILE", "for Protobuf with no framing: from protoc --descriptor_set_out", false}, \
    {"message", "NAME", "the full name of those values' message", false}
#define SET_OPTION {"set", "NAME=VALUE", "any setting, such as retention.ms=86400000", true}
/* clang-format on */

/* Adds the settings that those options give to `settings`. Pass an error to command_misuse. */
bool definition_read_settings(const struct invocation *call, json_t *settings, struct error *err);
/* Sets a member to what was typed, or to null for NULL. ERROR_INVALID if the text is not UTF-8, or
 * the member is set already. */
bool definition_put(json_t *object, const char *name, const char *typed, struct error *err);
/* Sets the member of an option's name to a list of all its values, each split at `separators`. */
bool definition_put_list(const struct invocation *call, const char *name, const char *separators,
                         json_t *object, struct error *err);

void definition_print_result(json_t *answer, struct arena *arena);
