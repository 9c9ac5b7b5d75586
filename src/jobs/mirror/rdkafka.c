#include "jobs/mirror/rdkafka.h"

#include <dlfcn.h>

#include "base/bytes.h"

struct rdk_api rdk;

bool rdk_load(struct error *err)
{
    if (rdk.new)
        return true;
    struct rdk_api api = {0};
    void *library = dlopen("librdkafka.so.1", RTLD_LAZY);
    bool ok = library != NULL;
#define RDK_FIND(name) ok = ok && (*(void **)&api.name = dlsym(library, "rd_kafka_" #name));
    RDK_FUNCTIONS(RDK_FIND)
#undef RDK_FIND
    if (!ok) {
        error_set(err, ERROR_IO, "cannot load librdkafka: %s", dlerror());
        return error_hint(err, "Install version 2.0 or later; Debian's package is librdkafka1.");
    }
    rdk = api;
    return true;
}
