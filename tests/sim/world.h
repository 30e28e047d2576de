/* world.h: one node with its faults and its clock, as the stage for a cast. */
#pragma once

#include "sim/cast.h"
#include "sim/faults.h"

/* Must not move once initialised. */
typedef struct {
    sim_stage stage;
    sim_cast *cast; /* Owned. Set it before the first start. */
    sim_node node;
    sim_faults faults;
    bool small_disk;
    size_t largest_segment; /* Of any run so far. */

    sim_moment zero;            /* When the node's monotonic clock read 0. */
    bool jumpy;                 /* The wall clock jumps in this seed. */
    uint64_t ahead_ms, back_ms; /* Its jumps that the broker may not have recorded. */
    uint64_t recorded_back_ms;
    uint64_t vouched_ms; /* By the fast clock. */

    bool stepping;   /* Inside sim_world_step, where a job may be overtaken. */
    bool turn_owed;  /* Something happened since the last turn. */
    hf_ticket stuck; /* Was open when the broker failed. */
} sim_world;

/* Tiny ones. */
hf_store_sizes sim_draw_sizes(sim_random *random);

void sim_world_init(sim_world *world, uint64_t seed, sim_skip skip, sim_report *report);
void sim_world_free(sim_world *world);

/* One thing happens: a command, a job, a completion, a turn, or time. */
void sim_world_step(sim_world *world);
/* Clients keep still while the time passes. */
void sim_world_idle(sim_world *world, uint64_t duration_ms);
/* Sets the wall clock ahead or back, by anything up to some days, if it jumps at all. */
void sim_world_jump(sim_world *world);
/* The broker has had its chance to record how far the journal is durable, and what time it is. */
void sim_world_vouch(sim_world *world);
/* True once the process has ended, or must. */
bool sim_world_broken(const sim_world *world);

/* Starts the process, again and again if faults end it, until the broker is ready. */
void sim_world_start(sim_world *world);
/* Ends the process at once. The power may go with it. */
void sim_world_crash(sim_world *world);
/* Ends it as SIGTERM does. */
void sim_world_stop(sim_world *world);
