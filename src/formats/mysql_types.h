/* mysql_types.h: MySQL's column types, as its catalogue, Canal and TiCDC name them. */
#pragma once

#include "formats/carried.h"

/* From an object such as {"id": "bigint(20) unsigned", "price": "decimal(8,2)"}. */
carried_parser mysql_parse_types;

/* The column for one such type. It is a string if nothing else fits. */
struct type mysql_column_type(struct bytes text);
