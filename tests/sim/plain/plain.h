/* plain.h: the cast for queues without rules, where the model knows the place of every message. */
#pragma once

#include "sim/cast.h"
#include "sim/plain/workload.h"

enum {
    SIM_CLIENTS = 4
};

struct sim_plain {
    sim_cast cast;
    sim_stage *stage;
    sim_topology topology;
    sim_client clients[SIM_CLIENTS];
    sim_mood mood;
    hf_ticket last_publish;
    uint64_t last_message;
    hf_buf scratch;
};

sim_cast *sim_plain_create(sim_stage *stage);
