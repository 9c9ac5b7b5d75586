#include "jobs/cdc/mysql/connector.h"

#include <dlfcn.h>
#include <stddef.h>

struct connector_api connector;

/* A connection that asked for TLS and was not offered it goes on without, but the library still
 * takes it for secure, and would send caching_sha2_password's password in the clear. */
static void correct_tls(int is_write, MYSQL *handle, const unsigned char *data, size_t size)
{
    (void)data, (void)size;
    if (is_write && handle->server_capabilities && !(handle->server_capabilities & CLIENT_SSL))
        handle->options.use_ssl = 0;
}

bool connector_load(struct error *err)
{
    if (connector.mysql_init)
        return true;
    struct connector_api api = {0};
    void *library = dlopen("libmariadb.so.3", RTLD_LAZY);
    bool ok = library != NULL;
#define CONNECTOR_FIND(name) ok = ok && (*(void **)&api.name = dlsym(library, #name));
    CONNECTOR_FUNCTIONS(CONNECTOR_FIND)
#undef CONNECTOR_FIND
    if (!ok) {
        error_set(err, ERROR_IO, "cannot load MariaDB Connector/C: %s", dlerror());
        return error_hint(err, "Install version 3.3 or later; Debian's package is libmariadb3.");
    }
    connector = api;
    connector.ma_pvio_register_callback(true, correct_tls);
    return true;
}
