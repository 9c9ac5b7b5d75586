/* sql.h: POST /api/v1/sql. A worker runs the query and writes the answer that sql/answer.h
 * specifies; the node only passes it on, at the client's pace. */
#pragma once

#include "http/request.h"

void sql_handle(struct http_request *request);
