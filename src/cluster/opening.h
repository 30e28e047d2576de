/* opening.h: finds out what the folder is, and recovers it, on a worker. */
#pragma once

#include "cluster/state.h"

/* Fills `node->opened`. It first closes the broker that is there and, if it `installs`, puts a
 * whole copy in place under the `identity` that is there. */
void hf_opening_run(hf_job *job);
