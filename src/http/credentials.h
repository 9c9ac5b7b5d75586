/* credentials.h: what a client shows of who it is. Call on the loop. */
#pragma once

#include "auth/auth.h"
#include "http/request.h"

/* Each is NULL if it was not shown, and otherwise lasts as long as the request. */
struct credentials {
    const char *token;
    const char *user;
    const char *password; /* with `user` */
};

/* Those of the Authorization header: Bearer or Basic. */
struct credentials credentials_of_header(struct http_request *request);
/* As auth_check_password, for credentials of any kind or none. */
bool credentials_check(struct http_request *request, struct credentials credentials,
                       struct password_check *check);
/* The status for a check that has failed. Adds the headers that go with it. */
unsigned credentials_refuse(struct http_request *request, const struct error *err);
