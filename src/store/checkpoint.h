/* checkpoint.h: moves the recent locations into an index file and writes a snapshot, which bounds
 * memory and restart time. It is also when files that hold nothing live leave the catalog. */
#pragma once

#include "store/state.h"

#define HF_CHECKPOINT_LAG_MAX 4

/* How many times over the rows in memory have reached what starts a checkpoint. */
uint64_t hf_checkpoint_row_lag(const hf_store *store);
/* On the disk, for the next one with its indexes. */
uint64_t hf_checkpoint_room_needed(const hf_store *store);
/* True when the journal should wait for the one that runs. */
bool hf_checkpoint_far_behind(const hf_store *store);
/* Starts one if it is due. */
void hf_checkpoint_turn(hf_store *store);
/* Asks for one when that would give disk back. */
void hf_checkpoint_tick(hf_store *store);

/* Encodes the committed state. */
void hf_checkpoint_encode(hf_store *store, hf_buf *image);

/* True for a file whose usage is complete, and that no job has and no replica needs. */
bool hf_checkpoint_settled(const hf_store *store, const hf_data_file *file);
uint64_t hf_checkpoint_live_bytes(const hf_store *store, const hf_data_file *file);
