#include "metastore/facts.h"

bool facts_list(struct facts facts, const char *kind, fact_visit *visit, void *context,
                struct error *err)
{
    pthread_mutex_lock(facts.lock);
    bool ok = facts.metastore->list_facts(facts.metastore, kind, visit, context, err);
    pthread_mutex_unlock(facts.lock);
    return ok;
}

bool facts_put(struct facts facts, const struct fact *rows, size_t count, struct error *err)
{
    pthread_mutex_lock(facts.lock);
    bool ok = facts.metastore->put_facts(facts.metastore, rows, count, err);
    pthread_mutex_unlock(facts.lock);
    return ok;
}
