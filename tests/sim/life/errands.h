/* errands.h: what the actors do. */
#pragma once

#include "sim/life/actor.h"

enum {
    SIM_ERRAND_COUNT = 17
};

/* As the plain clients' mood. */
typedef struct {
    uint64_t weights[SIM_ERRAND_COUNT];
    unsigned size_bits, burst_bits;
    uint64_t failure_odds; /* One settlement in so many is a reject or a requeue. */
    size_t hoarded;
} sim_temper;

sim_temper sim_temper_draw(sim_random *random);
/* Has one actor do one thing. */
void sim_errands_act(sim_life *life);
/* The commands that do the errand's replay, and that cancel a delayed message. */
void sim_errand_replay(sim_actor *actor);
void sim_errand_cancel(sim_actor *actor);
