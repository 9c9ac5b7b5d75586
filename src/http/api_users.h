/* api_users.h: the routes for users and their credentials. */
#pragma once

#include "http/request.h"

void api_list_users(struct http_request *request);
void api_show_user(struct http_request *request);
void api_add_user(struct http_request *request);
void api_drop_user(struct http_request *request);
void api_set_password(struct http_request *request);
void api_grant(struct http_request *request);
void api_revoke(struct http_request *request);
void api_add_token(struct http_request *request);
void api_drop_token(struct http_request *request);

void api_show_me(struct http_request *request);
void api_log_in(struct http_request *request);
void api_log_out(struct http_request *request);
void rest_issue_token(struct http_request *request);
void api_list_guards(struct http_request *request);
