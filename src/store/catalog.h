/* catalog.h: the files that hold messages and indexes. */
#pragma once

#include "store/index.h"
#include "store/usage.h"

/* A segment or a pack: the messages whose handles lie from `base` up to `end`. */
typedef struct {
    hf_file_id id;
    uint64_t base, end;    /* The last segment's end is HF_OPEN_END. */
    uint64_t size;         /* On disk. */
    uint64_t directory_at; /* In a pack. */
    uint64_t first_index;  /* In a segment: of the entry at `base`. */
    hf_usage usage;        /* Owned by the store's catalog; unusable in a view. */

    /* Not stored. */
    uint8_t sparse_ticks; /* How long it has been mostly dead. */
    bool compacting, damaged;
} hf_data_file;

#define HF_OPEN_END UINT64_MAX

typedef struct {
    uint64_t first_index, term;
} hf_term_start;

typedef struct {
    HF_VEC(hf_term_start) terms; /* Of the applied entries that can still be read. */
    HF_VEC(hf_data_file) files;  /* By address. The last is the segment that the journal ends in. */
    HF_VEC(hf_index) indexes;    /* Oldest first, so a log's offsets ascend from one to the next. */
} hf_catalog;

void hf_catalog_free(hf_catalog *catalog);
/* Ends the last segment where the new one starts. */
void hf_catalog_add_segment(hf_catalog *catalog, uint64_t number, uint64_t base, uint64_t size);
/* NULL when no file covers the handle. */
hf_data_file *hf_catalog_find(const hf_catalog *catalog, uint64_t handle);
/* The first entry from which all are in sound segments, and the term of the one before is known. */
uint64_t hf_catalog_oldest_index(const hf_catalog *catalog, uint64_t next_index);
/* For each entry that is applied. */
void hf_catalog_note_term(hf_catalog *catalog, uint64_t index, uint64_t term);
uint64_t hf_catalog_size(const hf_catalog *catalog);

/* An unchanging copy, for workers. Counted on the loop thread. */
typedef struct {
    hf_catalog catalog;
    size_t references;
} hf_catalog_view;

hf_catalog_view *hf_catalog_view_create(const hf_catalog *catalog);
/* Accepts NULL. */
void hf_catalog_view_release(hf_catalog_view *view);
