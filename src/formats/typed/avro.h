/* avro.h: Avro values to columns and back. */
#pragma once

#include "formats/typed/reading.h"
#include "formats/typed/writing.h"

/* A form's `op`: one of Avro's types, or one of these. */
enum {
    AVRO_OP_REST = AVRO_UNION + 1, /* a schema of "bytes", which Confluent writes with no size */
    AVRO_OP_MARK,                  /* a record that holds nothing, as `true` */
    AVRO_OP_OPAQUE,                /* any value, as its encoding */
    AVRO_OP_VARIABLE_DECIMAL,      /* Debezium's record of a scale and bytes */
    AVRO_OP_BIG_DECIMAL,           /* bytes that hold bytes and a scale */
};

/* Takes a struct avro_schema. */
form_filler avro_fill_forms;

/* Fills `slot`, or leaves a fault in the report. */
void avro_read(struct reading *reading, const struct form *root, struct bytes value, uint32_t slot);
void avro_write(struct writing *writing, const struct form *root, uint32_t slot);
