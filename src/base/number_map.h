/* number_map.h: a compact hash map from 64-bit keys to 64-bit values, for millions of entries with
 * no allocation for each. Starts zeroed. It shrinks as it empties. */
#pragma once

#include "base/base.h"

typedef struct {
    uint64_t key, value; /* The value 0 marks a free slot, and cannot be stored. */
} hf_number_slot;

/* To visit all, go through `slots` up to `capacity`, changing no key. */
typedef struct {
    hf_number_slot *slots;
    size_t count, capacity;
} hf_number_map;

/* 0 when the key is absent. */
uint64_t hf_number_map_get(const hf_number_map *map, uint64_t key);
void hf_number_map_set(hf_number_map *map, uint64_t key, uint64_t value);
/* Removes the key, and returns what hf_number_map_get would have. */
uint64_t hf_number_map_take(hf_number_map *map, uint64_t key);
void hf_number_map_clear(hf_number_map *map);
