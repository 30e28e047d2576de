#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static unsigned hf_map_hash(const void *key, size_t size) {
    return (unsigned)XXH3_64bits(key, size);
}

/* uthash compares keys with memcmp, which must not be given NULL. */
static const void *bytes_of(hf_span key) {
    return key.size > 0 ? (const void *)key.data : "";
}

void hf_map_add(hf_map *map, hf_entry *entry, hf_span key) {
    HASH_ADD_KEYPTR(hh, map->first, bytes_of(key), key.size, entry);
}

void hf_map_remove(hf_map *map, hf_entry *entry) {
    HF_ASSERT(map->first != NULL);
    HASH_DELETE(hh, map->first, entry);
}

hf_entry *hf_map_find(const hf_map *map, hf_span key) {
    hf_entry *found = NULL;
    HASH_FIND(hh, map->first, bytes_of(key), key.size, found);
    return found;
}

size_t hf_map_count(const hf_map *map) {
    return HASH_COUNT(map->first);
}
