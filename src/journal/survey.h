/* survey.h: a journal's files, for those who copy or check them without opening it. Calls block,
 * and only journal_found writes. */
#pragma once

#include "journal/journal.h"

#define JOURNAL_CHECKPOINT_NAME "checkpoint"

struct survey_options {
    struct io *io;
    const char *folder;
    struct store *store; /* or NULL, to leave out what is offloaded */
    void *context;
    /* Each is optional. The first gets the checkpoint's state, and the second the path of the list
     * of offloaded objects, before that is read. */
    bool (*state)(void *context, struct bytes state, struct error *err);
    bool (*before_list)(void *context, const char *path, struct error *err);
    /* Each entry of a segment that is checked, and whether a start would replay it. */
    bool (*entry)(void *context, const struct journal_entry *entry, bool is_replayed,
                  struct error *err);
};

/* A segment or an offloaded object. */
struct journal_part {
    char *uri;
    struct position start;
    uint64_t size_bytes;         /* that count; 0 in a last segment that may end anywhere */
    uint64_t topic_id;           /* of an object */
    const struct parcel *parcel; /* or NULL, for a segment */
    uint32_t salt;
    bool is_replayed;
};

/* Start with `{.options}`. */
struct survey {
    struct survey_options options;
    struct journal_part *parts;
    size_t part_count;
    struct position end; /* the furthest that the checkpoint and the checked parts reach */

    struct journal *journal;
    struct position checkpointed, replay_start;
};

/* Reads the checkpoint, if there is one, and its list. */
bool journal_survey_open(struct survey *survey, struct error *err);
/* Then fills `parts` with what a start from that checkpoint needs to reach `end`, or for NULL the
 * journal's own end. ERROR_NOT_FOUND if the first segment to replay is missing. */
bool journal_survey_list(struct survey *survey, const struct position *end, struct error *err);
/* Checks every checksum. A torn tail is no damage. */
bool journal_survey_check(struct survey *survey, const struct journal_part *part,
                          struct error *err);
/* The same for a sealed segment's index, if it has one. Gives its path, to be freed. */
bool journal_survey_check_index(struct survey *survey, const struct journal_part *part, char **path,
                                struct error *err);
void journal_survey_close(struct survey *survey);

/* Of an open journal, from any thread. */
struct position journal_durable_end(struct journal *journal);
/* Makes a journal in an empty folder that has no entries, and begins at `start` with `state`. */
bool journal_found(struct io *io, const char *folder, struct position start, struct bytes state,
                   struct error *err);
