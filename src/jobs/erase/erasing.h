/* erasing.h: what the files of an erasure's step share. Calls block. */
#pragma once

#include "jobs/erase/judge.h"

/* The table, or one of its companions. */
struct subject {
    const char *topic; /* NULL if there is none */
    struct table_name name;
    const char *own_folder;
    int64_t id;
    struct settings settings;
    enum erasure_part part;
};

struct erasing {
    const struct job_site *site;
    const char *folder; /* the job's; NULL if it only counts */
    struct subject subjects[PART_COUNT];
    struct findings findings;
    struct judge judge;
    json_t *unreached;
};

/* In step.c. Takes `what`. */
void erasing_add_unreached(struct erasing *erasing, json_t *what, const char *remedy);
/* From `lake`, or if it only counts from `live`. */
bool erasing_load(const struct erasing *erasing, const struct subject *subject,
                  struct metadata **out, struct error *err);
/* Posts `body`, which it takes, to a route of the subject. `out` may be NULL. */
bool erasing_post(const struct erasing *erasing, const struct subject *subject, const char *route,
                  json_t *body, json_t **out, struct error *err);
bool erasing_store(const struct erasing *erasing, struct error *err);

/* In topic.c. */
/* Judges the records between two journal positions. An `*until` of INT64_MAX becomes the end. */
bool topic_search(struct erasing *erasing, const struct subject *subject, int64_t after,
                  int64_t *until, struct error *err);
bool topic_scrub(struct erasing *erasing, const struct subject *subject, int64_t until,
                 struct error *err);

/* In table.c. */
/* Finds the keys that go. */
bool table_search_keys(struct erasing *erasing, struct error *err);
/* Erases from the subject's table and its topic, or only counts. */
bool table_erase(struct erasing *erasing, const struct subject *subject, struct error *err);

/* In tombstones.c. Has `json`, a deep copy of the metadata's, name copies of the tombstone files
 * that have some of the keys. `copies` remembers them, from URI to a URI that the caller frees. */
bool erase_tombstones(struct erasing *erasing, const struct metadata *metadata, struct map *copies,
                      json_t *json, bool *has_changed, struct error *err);

/* In sweep.c. Deletes the files in the subject's folder that it no longer needs. */
bool sweep_folder(struct erasing *erasing, const struct subject *subject, struct error *err);
