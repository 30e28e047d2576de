/* witness.h: looks into every node, and checks what must hold between them. */
#pragma once

#include "sim/cluster/cluster.h"

void sim_witness_free(sim_witness *witness);
/* After anything that a machine has done. */
void sim_witness_see(sim_machine *machine);
/* Its folder is gone, and its vote with it. */
void sim_witness_see_loss(sim_machine *machine);
/* For two that have applied the same entries. */
void sim_witness_compare(const sim_machine *one, const sim_machine *other);
