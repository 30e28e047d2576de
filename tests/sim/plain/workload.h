/* workload.h: what the clients do. */
#pragma once

#include "sim/plain/client.h"
#include "sim/random.h"

enum {
    SIM_COMMAND_COUNT = 16
};

/* The clients' habits for a while. Changing them makes backlogs, drains and churn. */
typedef struct {
    uint64_t weights[SIM_COMMAND_COUNT];
    unsigned size_bits;  /* Most bodies have up to 2^this bytes. */
    unsigned burst_bits; /* Likewise for messages published or settled in one go. */
    size_t hoarded;      /* Each client leaves so many of its oldest messages unsettled. */
} sim_mood;

sim_mood sim_mood_draw(sim_random *random);
/* Has one client do one thing. */
void sim_workload_act(sim_plain *plain);
