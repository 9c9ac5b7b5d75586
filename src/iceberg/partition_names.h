/* partition_names.h: the names of partition fields. Private to this folder. */
#pragma once

#include "iceberg/partition.h"

/* Whether a name is that of some other partition field. */
typedef bool partition_name_taken(const void *context, const char *name);

/* Whether a column has the field's name. Only an identity field may share its source's. */
bool partition_name_clashes(const struct partition_field *field, const struct schema *schema);
/* Names the field after its source and transform, as in "at_day", with a number added if that name
 * clashes or is taken. */
void partition_name_choose(struct partition_field *field, const struct schema *schema,
                           partition_name_taken *taken, const void *context);
bool partition_name_suits_avro(const char *name);
