/* clone.h: writes a surveyed store into an empty folder, as packs, indexes and a checkpoint.
 * Handles and offsets stay as they were, so the machine's records keep their meaning. Blocks.
 *
 * A segment comes first and the checkpoint last, so recovery refuses an unfinished clone. */
#pragma once

#include "store/fetch.h"
#include "store/pack.h"
#include "store/store.h"

/* Zero it, set `store` and `disk`, and destroy it afterwards. */
typedef struct {
    hf_store *store;
    hf_disk *disk;
    hf_catalog catalog;
    uint64_t last_number;
    hf_pack_writer pack;
    hf_buf offsets; /* Encoded rows that are in no index yet. */
} hf_clone;

bool hf_clone_start(hf_clone *clone, hf_error *error);
/* Handles must ascend. `live` are those of the message's placements that count. The rows that the
 * store has in memory go into the clone too, as they come. */
bool hf_clone_add(hf_clone *clone, const hf_stored *stored, const hf_placement *live,
                  size_t live_count, hf_error *error);
/* Copies the rows in the sound blocks of one of the store's indexes of ids. */
bool hf_clone_add_ids(hf_clone *clone, const hf_index *ids, hf_error *error);
/* All that the store has as live must have been added. The store gets the clone's catalog. */
bool hf_clone_finish(hf_clone *clone, hf_error *error);
void hf_clone_destroy(hf_clone *clone);
