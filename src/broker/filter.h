/* filter.h: a Bloom filter for hashes, which touches one cache line for each. Starts zeroed. */
#pragma once

#include "base/base.h"

/* At this, about one in 4,000 strangers passes. */
#define HF_FILTER_BITS_PER_HASH 20

typedef struct {
    void *memory;
    uint64_t *words;
    size_t block_count;
    uint64_t capacity; /* The number of hashes that it was made for. */
} hf_filter;

/* It takes no more than `size_max` bytes, and past that passes more strangers. */
hf_filter hf_filter_create(uint64_t capacity, size_t size_max);
void hf_filter_free(hf_filter *filter);
void hf_filter_add(hf_filter *filter, uint64_t high, uint64_t low);
bool hf_filter_may_have(const hf_filter *filter, uint64_t high, uint64_t low);
