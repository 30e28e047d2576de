/* compaction.h: chooses the files worth rewriting, one job at a time: mostly dead data files become
 * a pack, and indexes merge so that few remain. The next checkpoint makes the result count. */
#pragma once

#include "store/state.h"

/* Notes which files are mostly dead. */
void hf_compaction_tick(hf_store *store);
/* Starts a job if one is worth it. */
void hf_compaction_turn(hf_store *store);
