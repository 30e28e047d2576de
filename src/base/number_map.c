/* Linear probing. Capacities grow by half and are not powers of two, which would leave a map of
 * millions up to 60% empty. */
#include "base/number_map.h"

enum {
    CAPACITY_MIN = 8
};

static size_t home_of(const hf_number_map *map, uint64_t key) {
    return (size_t)((unsigned __int128)hf_mix(key) * map->capacity >> 64);
}

static size_t after(const hf_number_map *map, size_t index) {
    return index + 1 == map->capacity ? 0 : index + 1;
}

static size_t steps_between(const hf_number_map *map, size_t from, size_t to) {
    return to >= from ? to - from : to + map->capacity - from;
}

/* The key's slot, or the free one where it belongs. */
static size_t find(const hf_number_map *map, uint64_t key) {
    size_t index = home_of(map, key);
    while (map->slots[index].value != 0 && map->slots[index].key != key) index = after(map, index);
    return index;
}

static void resize(hf_number_map *map, size_t capacity) {
    hf_number_map old = *map;
    map->capacity = hf_max(capacity, CAPACITY_MIN);
    map->slots = hf_alloc(map->capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].value != 0) map->slots[find(map, old.slots[i].key)] = old.slots[i];
    }
    free(old.slots);
}

uint64_t hf_number_map_get(const hf_number_map *map, uint64_t key) {
    return map->count == 0 ? 0 : map->slots[find(map, key)].value;
}

void hf_number_map_set(hf_number_map *map, uint64_t key, uint64_t value) {
    HF_ASSERT(value != 0);
    if (map->count * 5 >= map->capacity * 4) resize(map, map->capacity + map->capacity / 2);
    hf_number_slot *slot = &map->slots[find(map, key)];
    map->count += slot->value == 0;
    *slot = (hf_number_slot){key, value};
}

uint64_t hf_number_map_take(hf_number_map *map, uint64_t key) {
    if (map->count == 0) return 0;
    size_t hole = find(map, key);
    uint64_t value = map->slots[hole].value;
    if (value == 0) return 0;
    /* Entries that were probed past the hole move back, so no tombstone is needed. */
    for (size_t next = after(map, hole); map->slots[next].value != 0; next = after(map, next)) {
        size_t home = home_of(map, map->slots[next].key);
        if (steps_between(map, home, next) < steps_between(map, hole, next)) continue;
        map->slots[hole] = map->slots[next];
        hole = next;
    }
    map->slots[hole] = (hf_number_slot){0};
    map->count--;
    if (map->capacity > CAPACITY_MIN && map->count < map->capacity / 8) resize(map, map->count * 2);
    return value;
}

void hf_number_map_clear(hf_number_map *map) {
    free(map->slots);
    *map = (hf_number_map){0};
}
