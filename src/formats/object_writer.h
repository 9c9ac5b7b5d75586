/* object_writer.h: a row becomes the JSON object that filled it, with its rescued values back in
 * their places. One thread at a time. */
#pragma once

#include "catalog/settings.h"
#include "columns/rows.h"

/* In place of a schema id, for a JSON object that fills no column. Nothing else tells its row from
 * that of a record with no value. */
enum { SCHEMA_ID_EMPTY_OBJECT = -1 };

struct object_writer;

/* For whatever `rows` holds later. Unless it `writes_nulls`, null fields are left out. */
struct object_writer *object_writer_new(const struct rows *rows, const struct settings *settings,
                                        bool writes_nulls);
void object_writer_free(struct object_writer *writer); /* takes NULL */

/* Call whenever the rows have changed. */
void object_writer_begin(struct object_writer *writer);
/* Appends the object, and says whether the row has any value. */
bool object_writer_add(struct object_writer *writer, uint32_t row, struct buffer *out);
