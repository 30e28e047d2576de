/* scenario.h: the story of one seed: episodes of work and faults, then a calm end. Odd
 * seeds have plain queues, and even ones the life cycle. */
#pragma once

#include "sim/faults.h"

/* Returns only if every promise held. */
void sim_scenario_run(uint64_t seed, sim_skip skip, sim_report *report);
