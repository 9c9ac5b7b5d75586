/* principal.h: who makes a request. Every Kafka and HTTP request carries one. */
#pragma once

struct principal {
    const char *name;
};

#define PRINCIPAL_ANONYMOUS ((struct principal){"anonymous"})
