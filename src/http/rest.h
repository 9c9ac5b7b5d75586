/* rest.h: what the routes of the Iceberg REST catalog share. */
#pragma once

#include "http/table_call.h"

enum warehouse { WAREHOUSE_LAKE, WAREHOUSE_LIVE };

/* The warehouse that the path's prefix names. False has failed the request. */
bool rest_find_warehouse(struct http_request *request, enum warehouse *out);
/* As request_find_topic, for a path with a warehouse, a namespace and a table. */
const struct topic *rest_find_table(struct http_request *request, enum warehouse *warehouse);
