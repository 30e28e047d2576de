/* mishaps.h: what befalls a cluster, and what its operator does to it. */
#pragma once

#include "sim/cluster/cluster.h"

/* Draws one. */
void sim_mishap_strike(sim_cluster *cluster);
/* Ends those of the network. */
void sim_mishaps_mend_net(sim_cluster *cluster);
/* Ends them all, but leaves damage for the nodes to repair. */
void sim_mishaps_end(sim_cluster *cluster);
/* Its process will end in its next copy, or as that is put in place. */
void sim_trap_copy(sim_machine *machine);
/* Asks the server to make it a member. */
void sim_add_member(sim_machine *machine);
