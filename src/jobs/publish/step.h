/* step.h: the worker's side of publishing. Calls block.
 *
 * The input is a JSON object:
 *   "task"      "probe" only looks, "publish" brings the outside table up to date, and "withdraw"
 *               removes it
 *   "catalog", "namespace", "table"   where, and "catalogs" as outside_open takes them
 *   "owner", "place"                  the marks of mirror.h
 *   "folder"    the table's location when it was last published
 *   "seen"      the outside table's metadata file after that, if it is known
 *   "metadata"  tarn's metadata file, but for "withdraw"
 * The answer has the outside table's metadata file as "seen", and a "summary" of any change.
 * ERROR_EXISTS says that the outside table is another, or has another writer's commit. */
#pragma once

#include "base/map.h"
#include "jobs/job.h"

/* `catalogs` starts empty, and keeps connections and tokens from one step to the next. */
bool job_publish(const struct job_site *site, struct map *catalogs, struct bytes input,
                 struct error *err);
void job_publish_close(struct map *catalogs);
