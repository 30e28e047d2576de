/* sweep.h: the folder's chores: recycles or removes retired files, keeps a spare segment, syncs the
 * hint, and measures the free space. The spare is also ballast: on a full disk it takes the acks,
 * or makes way for a checkpoint. */
#pragma once

#include "store/state.h"

/* Starts a sweep if one is wanted. */
void hf_sweep_turn(hf_store *store);
