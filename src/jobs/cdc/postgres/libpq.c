#include "jobs/cdc/postgres/libpq.h"

#include <dlfcn.h>

struct pq_api pq;

bool pq_load(struct error *err)
{
    static bool is_loaded;
    if (is_loaded)
        return true;
    void *library = dlopen("libpq.so.5", RTLD_LAZY);
    is_loaded = library != NULL;
#define PQ_FIND(name) is_loaded = is_loaded && (*(void **)&pq.name = dlsym(library, "PQ" #name));
    PQ_FUNCTIONS(PQ_FIND)
#undef PQ_FIND
    if (is_loaded)
        return true;
    error_set(err, ERROR_IO, "cannot load libpq: %s", dlerror());
    return error_hint(err, "Install PostgreSQL's client library; Debian's package is libpq5.");
}
