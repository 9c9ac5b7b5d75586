/* kept.h: the settings that tarn keeps for itself, and that a user's full definition leaves alone.
 */
#pragma once

#include "catalog/column_notes.h"

/* Set where a topic is made for a table that has another topic's rows: its last sequence number. */
#define SETTING_REPLAY_AFTER "tarn.replay-after"

/* A table property that is no setting: the table's writer alone changes it. */
#define PROPERTY_WATERMARK "tarn.watermark"

static inline bool setting_is_kept(const char *name)
{
    return strcmp(name, SETTING_COLUMN_NOTES) == 0 || strcmp(name, SETTING_REPLAY_AFTER) == 0;
}
