/* watch.h: stands between a node's store and S3, so that an outage holds up only the calls that
 * need S3, and those not for long.
 *
 * A thread that waits for S3 steps aside in its pool. When a call fails or calls go unanswered, a
 * probe asks for one object. If that fails too, or goes unanswered, all calls fail at once with
 * ERROR_UNAVAILABLE until a probe is answered. So do those under way that are not moving. */
#pragma once

#include "base/executor.h"

struct s3;
struct watch;

/* Borrows `s3`. Probes ask for an object under the URI `root`; if that is local there are none. */
struct watch *watch_new(const struct runtime *runtime, struct s3 *s3, const char *root);
/* Once the executors are idle. Takes NULL. */
void watch_free(struct watch *watch);

/* The calls of `s3`, watched. */
struct s3 *watch_s3(struct watch *watch);
/* Fails as a call would at once. Any thread; does not block. */
bool watch_check(struct watch *watch, struct error *err);
/* Call on the loop, about ten times a second. */
void watch_tick(struct watch *watch);
