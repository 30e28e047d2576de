/* ids.h: the model of one deduplication window. */
#pragma once

#include "sim/stage.h"

enum {
    SIM_ID_COUNT = 256
};

/* A message that was stored with an id. */
typedef struct {
    sim_change change;
    sim_moment when;
    bool binding; /* Deduplication has been on ever since. */
} sim_claim;

/* Starts zeroed but for the first two fields. */
typedef struct {
    sim_stage *stage;
    uint64_t window_ms;
    HF_VEC(sim_claim) claims[SIM_ID_COUNT];
} sim_ids;

void sim_ids_free(sim_ids *ids);
/* Deduplication is being switched off, and the broker may forget. */
void sim_ids_release(sim_ids *ids);
/* `binding` when deduplication is on for sure. */
void sim_ids_see_stored(sim_ids *ids, size_t id, sim_change change, bool binding);
void sim_ids_see_duplicate(sim_ids *ids, size_t id);
