/* kept.h: the settings that tarn keeps for itself, and that a user's full definition leaves alone.
 */
#pragma once

#include "catalog/column_notes.h"

/* Set where a topic is made for a table that has another topic's rows: its last sequence number. */
#define SETTING_REPLAY_AFTER "tarn.replay-after"

/* The job that alone writes to the table, such as a materialized view's. */
#define SETTING_FLOW "tarn.flow"

/* Table properties that are no settings: the table's writer alone changes them. */
#define PROPERTY_WATERMARK "tarn.watermark"
#define PROPERTY_READY_BEFORE "tarn.ready-before"
#define PROPERTY_ARRIVED_PARTITION "tarn.arrived-partition"
#define PROPERTY_READY_PARTITION "tarn.ready-partition"
#define WRITER_PROPERTIES                                                                          \
    {                                                                                              \
        PROPERTY_WATERMARK, PROPERTY_READY_BEFORE, PROPERTY_ARRIVED_PARTITION,                     \
            PROPERTY_READY_PARTITION                                                               \
    }

static inline bool setting_is_kept(const char *name)
{
    return strcmp(name, SETTING_COLUMN_NOTES) == 0 || strcmp(name, SETTING_REPLAY_AFTER) == 0 ||
           strcmp(name, SETTING_FLOW) == 0;
}
