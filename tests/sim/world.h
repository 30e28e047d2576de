/* world.h: one node with its clients, its faults and the model that judges it. */
#pragma once

#include "sim/faults.h"
#include "sim/workload.h"

enum {
    SIM_CLIENTS = 4
};

/* Must not move once initialised. */
struct sim_world {
    sim_report *report;
    sim_random random;
    sim_node node;
    sim_faults faults;
    sim_history history;
    sim_topology topology;
    sim_client clients[SIM_CLIENTS];
    sim_mood mood;
    bool small_disk;
    size_t largest_segment; /* Of any run so far. */

    hf_session *auditor; /* NULL until the broker is ready. */
    bool stopping;
    bool stepping;   /* Inside sim_world_step, where a job may be overtaken. */
    bool turn_owed;  /* Something happened since the last turn. */
    hf_ticket stuck; /* Was open when the broker failed. */
    hf_ticket last_publish;
    uint64_t last_message;
    hf_buf scratch;
};

void sim_world_init(sim_world *world, uint64_t seed, sim_skip skip, sim_report *report);
void sim_world_free(sim_world *world);

/* Brings the model up to date, and checks it against the broker. */
void sim_world_observe(sim_world *world);
/* One thing happens: a command, a job, a completion, a turn, or time. */
void sim_world_step(sim_world *world);
/* Clients keep still while the time passes. */
void sim_world_idle(sim_world *world, uint64_t duration_ms);
/* True once the process has ended, or must. */
bool sim_world_broken(const sim_world *world);

/* Starts the process, again and again if faults end it, until the broker is ready. */
void sim_world_start(sim_world *world);
/* Ends the process at once. The power may go with it. */
void sim_world_crash(sim_world *world);
/* Ends it as SIGTERM does. */
void sim_world_stop(sim_world *world);
