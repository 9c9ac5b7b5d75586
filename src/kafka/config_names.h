/* config_names.h: which names a Kafka client may give as topic configs. */
#pragma once

#include "base/error.h"

/* ERROR_INVALID, with the nearest setting, for a name that is neither Kafka's nor Iceberg's. As a
 * table property it would be kept in silence, and a Kafka user counts on hearing of a slip. Names
 * that start with "tarn." pass, since the settings check those, and so does a single word that is
 * like no setting. */
bool config_check_name(const char *name, struct error *err);
