/* life.h: the cast for the life cycle: a few lines with rules drawn from the seed, and a stream. */
#pragma once

#include "sim/cast.h"
#include "sim/life/errands.h"

struct sim_life {
    sim_cast cast;
    sim_stage *stage;
    sim_line lines[SIM_LINES];
    sim_stream stream;
    sim_actor actors[SIM_ACTORS];
    sim_temper temper;
    hf_ticket last_publish;
    uint64_t last_message, last_delayed;
    hf_buf scratch, headers;
};

sim_cast *sim_life_create(sim_stage *stage);
