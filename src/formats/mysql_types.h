/* mysql_types.h: MySQL's column types, as Canal and TiCDC name them. */
#pragma once

#include "formats/carried.h"

/* From an object such as {"id": "bigint(20) unsigned", "price": "decimal(8,2)"}. */
carried_parser mysql_parse_types;
