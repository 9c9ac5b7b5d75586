/* admin.h: the client that makes, alters, flushes and drops topics. */
#pragma once

#include "request.h"

/* NULL if the model has no room for another. */
struct request *admin_create(enum topic_kind kind);
void admin_alter(struct model_topic *topic);
struct request *admin_flush(struct model_topic *topic);
void admin_drop(struct model_topic *topic);

/* After a start: learns what became of the topics in doubt, and checks the others. */
void admin_recover(void);
