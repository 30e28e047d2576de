/* memtable.h: a table's newest rows, which no index file has yet. Adding only appends; rows are
 * sorted when they are asked for often enough to make that pay. Starts zeroed. */
#pragma once

#include "store/row.h"

typedef struct {
    hf_keys rows; /* Sorted runs of falling size, then the rest. */
    HF_VEC(size_t) run_ends;
    size_t scanned_count; /* Unsorted rows looked at since the last sort. */
} hf_memtable;

static inline void hf_memtable_add(hf_memtable *table, hf_key key) {
    HF_VEC_PUSH(table->rows, key);
}
/* Adds to `found`, in any order, at least the first `count_max` rows from `from` to `to`. */
void hf_memtable_find(hf_memtable *table, hf_key from, hf_key to, size_t count_max, hf_keys *found);
void hf_memtable_clear(hf_memtable *table);

void hf_keys_sort(hf_key *keys, size_t count);
/* How many of the sorted `keys` are below `key`. */
size_t hf_keys_rank(const hf_key *keys, size_t count, hf_key key);
