/* machine.h: the process of one node: starting it, running it and ending it. */
#pragma once

#include "sim/cluster/cluster.h"

void sim_machine_init(sim_machine *machine, sim_cluster *cluster, uint16_t id);
void sim_machine_free(sim_machine *machine);

/* Up, and neither paused nor about to end. */
bool sim_machine_runs(const sim_machine *machine);
void sim_machine_turn(sim_machine *machine);
/* Does one thing that is due: a job, some input, a turn, or its start or end. False with none. */
bool sim_machine_stir(sim_machine *machine);
/* When it next has something to do. */
uint64_t sim_machine_due_ms(const sim_machine *machine);

/* Ends the process at once, if there is one, perhaps with the power. It starts again by itself. */
void sim_machine_crash(sim_machine *machine);
/* As SIGTERM does. */
void sim_machine_stop(sim_machine *machine);
void sim_machine_wipe(sim_machine *machine);
