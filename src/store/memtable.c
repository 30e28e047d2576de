#include "store/memtable.h"

/* Sorting a row costs about as much as looking at it this many times. */
enum {
    SORT_COST = 64
};

static int compare_keys(const void *a, const void *b) {
    return hf_key_compare(*(const hf_key *)a, *(const hf_key *)b);
}

void hf_keys_sort(hf_key *keys, size_t count) {
    /* Timers of one length come in order. */
    size_t sorted = 1;
    while (sorted < count && hf_key_compare(keys[sorted - 1], keys[sorted]) <= 0) sorted++;
    if (sorted < count) qsort(keys, count, sizeof *keys, compare_keys);
}

size_t hf_keys_rank(const hf_key *keys, size_t count, hf_key key) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (hf_key_compare(keys[middle], key) >= 0) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

static size_t run_start(const hf_memtable *table, size_t run) {
    return run == 0 ? 0 : table->run_ends.items[run - 1];
}

/* Merges from the back, so that only the later, smaller run is copied. */
static void merge_last_runs(hf_memtable *table) {
    hf_key *rows = table->rows.items;
    size_t last = --table->run_ends.count;
    size_t start = run_start(table, last - 1);
    size_t earlier_end = run_start(table, last);
    size_t later_count = table->rows.count - earlier_end;
    hf_key *later = memcpy(hf_alloc(later_count * sizeof *later), rows + earlier_end,
                           later_count * sizeof *later);
    for (size_t to = table->rows.count; later_count > 0;) {
        bool earlier_wins = earlier_end > start &&
                            hf_key_compare(rows[earlier_end - 1], later[later_count - 1]) > 0;
        rows[--to] = earlier_wins ? rows[--earlier_end] : later[--later_count];
    }
    free(later);
    table->run_ends.items[last - 1] = table->rows.count;
}

static void sort_rest(hf_memtable *table) {
    size_t start = run_start(table, table->run_ends.count);
    hf_keys_sort(table->rows.items + start, table->rows.count - start);
    HF_VEC_PUSH(table->run_ends, table->rows.count);
    table->scanned_count = 0;
    while (table->run_ends.count > 1) {
        size_t last = table->run_ends.count - 1;
        size_t last_size = table->rows.count - run_start(table, last);
        if (run_start(table, last) - run_start(table, last - 1) > 2 * last_size) break;
        merge_last_runs(table);
    }
}

void hf_memtable_find(hf_memtable *table, hf_key from, hf_key to, size_t count_max,
                      hf_keys *found) {
    size_t unsorted_count = table->rows.count - run_start(table, table->run_ends.count);
    table->scanned_count += unsorted_count;
    /* A wide search would collect most of the unsorted rows, for the caller to sort. */
    if (unsorted_count > SORT_COST && count_max != SIZE_MAX &&
        (from.first != to.first || table->scanned_count > SORT_COST * unsorted_count)) {
        sort_rest(table);
    }
    const hf_key *rows = table->rows.items;
    for (size_t run = 0; run < table->run_ends.count; run++) {
        size_t start = run_start(table, run);
        size_t end = table->run_ends.items[run];
        size_t first = start + hf_keys_rank(rows + start, end - start, from);
        for (size_t i = first, left = count_max;
             i < end && left > 0 && hf_key_compare(rows[i], to) <= 0; i++) {
            if (i > first && hf_key_compare(rows[i - 1], rows[i]) == 0) continue;
            HF_VEC_PUSH(*found, rows[i]);
            left--;
        }
    }
    for (size_t i = run_start(table, table->run_ends.count); i < table->rows.count; i++) {
        if (rows[i].first - from.first <= to.first - from.first &&
            hf_key_compare(rows[i], from) >= 0 && hf_key_compare(rows[i], to) <= 0) {
            HF_VEC_PUSH(*found, rows[i]);
        }
    }
}

void hf_memtable_clear(hf_memtable *table) {
    free(table->rows.items);
    free(table->run_ends.items);
    *table = (hf_memtable){0};
}
