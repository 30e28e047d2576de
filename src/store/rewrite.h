/* rewrite.h: copies what is live out of some files into one new file. Blocks. */
#pragma once

#include <stdatomic.h>

#include "store/catalog.h"
#include "store/log.h"

typedef struct {
    hf_disk *disk;
    const atomic_bool *give_up;
    hf_liveness liveness;
    uint64_t time_ms;  /* Ids that expire by then are dead. */
    hf_catalog inputs; /* Either neighbouring data files, or one table's neighbouring indexes. */
    uint64_t number;   /* Of the new file. */

    /* The result, in the one that matches the inputs. With nothing live, there is no file. */
    hf_data_file pack;
    hf_index index;
    bool input_failed; /* The failure was in reading the input `failed_at`. */
    size_t failed_at;
} hf_rewrite;

/* Leaves no file when it fails. Giving up counts as HF_ERR_FULL: worth trying another time. */
bool hf_rewrite_run(hf_rewrite *rewrite, hf_error *error);
