/* rejection.h: why a table cannot take a record. docs/tables.md lists the reasons. */
#pragma once

#include "columns/schema.h"
#include "formats/json_scan.h"

struct rejection {
    const char *reason;
    char message[256];
};

/* These return false. */
PRINTF(3) bool reject(struct rejection *rejection, const char *reason, const char *format, ...);
/* For a value that json_object_text refused. */
bool reject_non_object(struct rejection *rejection, struct bytes value);
/* For one in which `scan` found a fault. */
bool reject_malformed(struct rejection *rejection, struct bytes value,
                      const struct json_scan *scan);
/* For a record that has no value for a required field. */
bool reject_null(struct rejection *rejection, const struct field *field);
