/* sending.h: the commands that publish, as the actor's errand says. */
#pragma once

#include "sim/life/actor.h"

void sim_send(sim_actor *actor);
/* A few messages and a settlement together. */
void sim_send_transaction(sim_actor *actor);
void sim_send_to_stream(sim_actor *actor);
