/* writers.h: the clients that write to the stream: producers, transactions and a consumer group.
 * Each call leaves at most one request in flight. */
#pragma once

#include "request.h"

struct request *writers_produce(struct model_topic *topic);
/* Sends the idempotent producer's next batch, or its last one again. */
void writers_produce_once(struct model_topic *topic);
/* Takes one of the transactional producers a step further. */
void writers_transact(void);
void writers_commit_offset(struct model_topic *topic);
/* Aborts all open transactions, and waits for that. */
void writers_end_transactions(void);

/* After a start, before the tables open: learns what became of the writes that had no answer, and
 * checks those that had. */
void writers_recover(void);
