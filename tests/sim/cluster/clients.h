/* clients.h: keeps the cast at the node that serves. To the cast, each move is a crash. */
#pragma once

#include "sim/cluster/cluster.h"

/* After each turn of a machine. */
void sim_clients_follow(sim_machine *machine);
/* After anything else that it has done. */
void sim_clients_observe(sim_machine *machine);
/* Harmless when they are elsewhere. */
void sim_clients_leave(sim_machine *machine);
