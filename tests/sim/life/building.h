/* building.h: declares what is missing of a line or of the stream. False, with the actor's waiter
 * armed, until all is there. */
#pragma once

#include "sim/life/actor.h"

bool sim_build_line(sim_actor *actor, sim_line *line);
bool sim_build_stream(sim_actor *actor);
/* The binding of the dead-letter exchange to the target. Either end may be NULL. */
hf_binding_spec sim_target_binding(sim_actor *actor, const sim_line *line);
