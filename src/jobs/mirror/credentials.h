/* credentials.h: a mirror's config file, of NAME=VALUE lines. It is read anew for each step. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Gives a new object, {"kafka": {NAME: VALUE}, "registry": {NAME: VALUE}}; both are empty for a
 * NULL path. Only properties for TLS and SASL are taken, since others of librdkafka's run programs
 * or lose records. No error quotes the file. */
bool credentials_read(const char *path, json_t **out, struct error *err);
