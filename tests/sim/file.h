/* file.h: one file of the fake disk: what a reader sees, and what a power cut would leave. */
#pragma once

#include "base/buf.h"
#include "sim/random.h"

#define SIM_SECTOR ((size_t)512)

/* An unsynced write or, with no bytes, a change of the size to `position`. */
typedef struct {
    uint64_t position;
    hf_buf bytes;
} sim_edit;

/* Starts zeroed. */
typedef struct {
    hf_buf cached, stable;
    HF_VEC(sim_edit) edits; /* Applied to `stable` in order, they give `cached`. */
} sim_file;

void sim_file_free(sim_file *file);
void sim_file_write(sim_file *file, uint64_t position, hf_span bytes);
void sim_file_resize(sim_file *file, uint64_t size);
void sim_file_sync(sim_file *file);
/* Leaves any part of the unsynced edits, as a power cut does. */
void sim_file_tear(sim_file *file, sim_random *random);
/* Inverts bits of one synced byte. */
void sim_file_flip(sim_file *file, uint64_t position, uint8_t mask);
