/* sim.h: a machine in memory: files, a clock, randomness and all executors, on one thread.
 * The same seed and the same calls give the same run. */
#pragma once

#include "base/executor.h"

struct sim;

/* The folders "/" and "." exist. Paths are compared as text. */
struct sim *sim_new(uint64_t seed);
void sim_free(struct sim *sim);
struct io *sim_io(struct sim *sim);
const struct runtime *sim_runtime(struct sim *sim);

/* Runs the oldest task of one executor, chosen by the seed. False if none is waiting. */
bool sim_step(struct sim *sim);
/* Steps until no task is waiting. */
void sim_run(struct sim *sim);

/* Moves both clocks forward. */
void sim_advance(struct sim *sim, int64_t ms);
void sim_set_wall_ms(struct sim *sim, int64_t ms);

/* Makes the `call`th file call from now fail with ERROR_IO, and all later ones too if `persistent`;
 * 0 disarms. A failed write may have stored any prefix. What a failed sync covered still reads
 * back, but no later sync saves it. */
void sim_fail_call(struct sim *sim, unsigned call, bool persistent);
bool sim_fault_fired(const struct sim *sim);
/* How many file calls there have been. */
uint64_t sim_call_count(const struct sim *sim);

/* Writes that would make all files together larger than this fail with ERROR_FULL. */
void sim_set_disk_bytes(struct sim *sim, uint64_t bytes);
uint64_t sim_used_bytes(const struct sim *sim);

/* Cuts the power: until one of the next two calls, every file call fails and changes nothing, so
 * the code under test can be run to rest and closed without leaking. */
void sim_power_off(struct sim *sim);
/* Starts again after a power cut, with no fault armed. Each unsynced sector of 512 bytes, file size
 * and name is kept or lost as the seed decides. No task may be waiting, and no file open. */
void sim_crash(struct sim *sim);

enum sim_fate { SIM_BY_CHANCE, SIM_KEPT, SIM_LOST };

/* What a power cut does to each kind of change that is not synced. */
struct sim_fates {
    enum sim_fate bytes, new_names, removals;
};

void sim_crash_as(struct sim *sim, struct sim_fates fates);
/* Before any start, for a process that was left where it stood: forgets its tasks, files and locks.
 * Its memory is never freed. */
void sim_abandon(struct sim *sim);
/* Starts again as after kill -9 instead: all that was written is there, and as unsynced as it was.
 */
void sim_restart(struct sim *sim);

/* Flips one stored bit, durably. */
void sim_damage(struct sim *sim, const char *path, uint64_t offset);
