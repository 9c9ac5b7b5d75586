/* console.h: the console's files, and the routes under /api/v1 that show a whole node at once. */
#pragma once

#include "http/request.h"

void console_page(struct http_request *request);
void console_file(struct http_request *request);

void api_describe_node(struct http_request *request);
void api_read_vitals(struct http_request *request);
void api_read_overview(struct http_request *request);
void api_read_directory(struct http_request *request);
void api_read_lineage(struct http_request *request);
void api_list_schemas(struct http_request *request);
