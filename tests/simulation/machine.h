/* machine.h: the simulated machine as the node and its workers see it: every file call passes
 * through here, into the trace, and may meet a fault. */
#pragma once

#include <setjmp.h>

#include "heap.h"
#include "reach.h"
#include "support/sim.h"
#include "trace.h"

#define DATA_FOLDER "/home/tarn/node"
#define LAKE_FOLDER "/mnt/tarn/lake"

struct machine {
    struct sim *sim;
    struct io *disk;        /* the checker's: no fault reaches it */
    struct runtime runtime; /* the node's */
    struct io *worker_io;

    jmp_buf death;            /* where the node's end leads, with its `enum fault` plus one */
    jmp_buf *worker_end;      /* likewise for the worker that is running, or NULL */
    enum fault_area activity; /* of the caller at hand, or AREA_COUNT */
    void (*meanwhile)(void);  /* runs before each of a worker's calls */

    unsigned faults;           /* a bit for each kind that this seed has */
    bool is_calm;              /* no armed fault strikes */
    bool lake_is_far;          /* no rename reaches it */
    bool leaves_all_to_chance; /* in a power cut */
    bool is_full;
    char *stuck_folder; /* nothing under it can be changed; or NULL */
    char *flipped_path; /* reads of it have a wrong bit; or NULL */
    uint64_t flipped_offset;
    uint8_t flipped_bit;
    int flip_count;
    uint64_t trouble_count; /* rises with each call that a fault has touched */
    uint64_t journal_write_count;
};

extern struct machine machine;

void machine_start(uint64_t seed);

/* Sets a fault to strike at some later call in that area; AREA_COUNT stands for any. */
void machine_arm_in(enum fault_area area);
/* The same for one of the next `calls_max` calls that change anything. */
void machine_arm_soon(enum fault fault, unsigned calls_max);
/* The same for one of the area's next syncs; or writes, for FAULT_SPACE. */
void machine_arm_at_sync(enum fault fault, enum fault_area area, unsigned syncs_max);
void machine_fill_disk(void);
/* Flips a bit of some stored file that has a checksum. False if there is none. */
bool machine_flip_bit(void);
/* Frees the disk and the stuck folder, and restores the flipped bit. */
void machine_repair(void);

/* Ends the node and its workers where they stand: FAULT_POWER, or else as kill -9 does. */
noreturn void machine_stop(enum fault fault);
/* After that, decides what is left on the disk. */
void machine_reboot(enum fault fault);

/* Fails the seed if an error speaks of damage that there is not, or does not name its file. */
void machine_judge(const struct error *err);
enum fault_area area_of(const char *path);
