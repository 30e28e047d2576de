/* fetch.h: reads a stretch of one log's messages from disk, and checks them. Blocks. */
#pragma once

#include "store/catalog.h"

typedef struct {
    uint64_t offset;
    hf_location at;
    const uint8_t *record; /* A checked MESSAGE, or NULL when only locations were asked for. */
} hf_fetched;

typedef struct {
    uint64_t log;
    size_t size_max; /* The first message is read whatever its size. */
    bool locations_only;
    /* What to read, ascending: offsets to look up in the indexes, or else rows already known. */
    HF_VEC(hf_range) offsets;
    hf_rows rows;

    /* The result, whose memory the caller takes. */
    uint8_t *memory; /* To be freed. */
    uint8_t *data;   /* Its first whole disk block. */
    size_t size;
    HF_VEC(hf_fetched) messages;
} hf_fetch;

/* Only adds the `rows` of `offsets`, up to `size_max`. On failure, those before the fault. */
bool hf_fetch_locate(hf_fetch *fetch, hf_disk *disk, const hf_catalog *catalog, hf_error *error);
/* Frees `offsets` and `rows`. On failure `messages` has those before the fault. */
bool hf_fetch_run(hf_fetch *fetch, hf_disk *disk, const hf_catalog *catalog, hf_error *error);
