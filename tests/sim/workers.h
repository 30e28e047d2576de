/* workers.h: hf_workers on the caller's thread. A job runs, and later completes, only when the
 * caller says so, and a seed picks which. */
#pragma once

#include "io/workers.h"
#include "sim/random.h"

typedef struct {
    hf_job *job;
    hf_lane lane;
    bool has_run;
} sim_task;

typedef struct {
    hf_workers workers;
    sim_random random;
    HF_VEC(sim_task) tasks; /* Without those that are running. */
    size_t running_count;   /* Above 1 when a job's disk call steps the workers. */
    hf_lane lane;           /* Of the job whose code is running, else HF_LANE_COUNT. */
    unsigned stalled;       /* A bit for each lane that sim_workers_step leaves alone. */
} sim_workers;

void sim_workers_init(sim_workers *workers, uint64_t seed);
/* No job may be unfinished. */
void sim_workers_free(sim_workers *workers);
/* Runs one job, or completes one that has run. False when there is none. */
bool sim_workers_step(sim_workers *workers);
/* Steps until no job is left, in stalled lanes too. False when there was none. */
bool sim_workers_finish(sim_workers *workers);
