/* setting_rows.h: the one list of table settings, from which checks, defaults and help all come. */
#pragma once

#include "catalog/settings.h"
#include "catalog/units.h"

enum value_kind { VALUE_TEXT, VALUE_BOOLEAN, VALUE_CHOICE, VALUE_QUANTITY, VALUE_RATIO };

enum row_flag {
    /* It shapes the table, so a node's default applies to new topics only, which then keep it. */
    ROW_FIXED_AT_CREATION = 1 << 0,
    /* Iceberg's own default is another, so the table's properties always spell it out. */
    ROW_ALWAYS_A_PROPERTY = 1 << 1,
    /* Iceberg keeps it outside the properties. */
    ROW_NEVER_A_PROPERTY = 1 << 2,
    /* A namespace's property is the default for its tables. */
    ROW_POLICY = 1 << 3,
    /* A quantity that may be "none", which reads as 0. */
    ROW_TAKES_NONE = 1 << 4,
};

#define SETTING_SNAPSHOT_AGE "history.expire.max-snapshot-age-ms"
#define SETTING_GROUP_PREFIX "tarn.sequence-group."
#define SETTING_GROUP_HELP "With partial: the columns that this version column guards."

struct setting_row {
    const char *name;
    const char *default_value;
    const char *help;
    enum setting_type type;
    enum value_kind kind;
    const char *const *choices;       /* VALUE_CHOICE: in the order of the enum; ends with NULL */
    const char *const *later_choices; /* what other versions take; or NULL */
    struct quantity quantity;         /* VALUE_QUANTITY */
    size_t member;                    /* its offset in `struct settings` plus one, or 0 for none */
    unsigned flags;
    bool (*check)(const char *text, struct error *err); /* VALUE_TEXT: or NULL */
};

extern const struct setting_row setting_rows[];
extern const size_t setting_row_count;
/* The value in effect of a quantity that has no member in `struct settings`. */
int64_t settings_quantity(const struct settings *settings, const json_t *node_defaults,
                          const char *name);
/* Properties whose names go on with a column's path. They are only checked. Ends with `{0}`. */
extern const struct setting_row column_setting_rows[];

/* A name, or with a final "*" the start of names, that tarn refuses for now. */
struct later_setting {
    const char *pattern;
    const char *lacks; /* completes "this version does not ..." */
};

/* Ends with `{0}`. */
extern const struct later_setting later_settings[];
