/* sighting.h: checks what a line's queues hand out, or fail to, against the model. */
#pragma once

#include "sim/life/line.h"

/* `consumer` is NULL for a get. An offer is checked even if it is not taken. */
sim_letter *sim_see_delivery(sim_line *line, sim_place place, const hf_consumer *consumer,
                             const hf_delivery *delivery, bool taken);
/* The queue has nothing for a client that has room. */
void sim_see_nothing(sim_line *line, sim_place place, bool at_rest);
