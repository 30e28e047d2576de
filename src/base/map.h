/* map.h: an intrusive hash map from bytes to entries, over uthash. It iterates in the order of
 * insertion, so that nothing depends on hash values. Starts zeroed; empty, it holds no memory. */
#pragma once

#include "base/base.h"

#define HASH_FUNCTION(key, size, hash) ((hash) = hf_map_hash(key, size))
#include <uthash.h>

typedef struct {
    UT_hash_handle hh;
} hf_entry;

typedef struct {
    hf_entry *first;
} hf_map;

/* The body may remove `entry`, but no other. */
#define HF_MAP_EACH(entry, map)                                                                    \
    for (hf_entry *entry = (map)->first, *entry##_next = NULL;                                     \
         (entry) != NULL && (entry##_next = (entry)->hh.next, true); (entry) = entry##_next)

/* The key of a map by number. */
static inline hf_span hf_key_of(const uint64_t *number) {
    return (hf_span){(const uint8_t *)number, sizeof *number};
}

/* Borrows `key` for as long as the entry is in the map. The key must not be there yet. */
void hf_map_add(hf_map *map, hf_entry *entry, hf_span key);
void hf_map_remove(hf_map *map, hf_entry *entry);
hf_entry *hf_map_find(const hf_map *map, hf_span key);
size_t hf_map_count(const hf_map *map);
