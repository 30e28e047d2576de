#include "broker/filter.h"

enum {
    BLOCK_WORDS = 8,
    BLOCK_SIZE = BLOCK_WORDS * sizeof(uint64_t),
};

hf_filter hf_filter_create(uint64_t capacity, size_t size_max) {
    size_t block_count = hf_min(capacity * HF_FILTER_BITS_PER_HASH / 8, size_max) / BLOCK_SIZE + 1;
    uint8_t *memory = hf_alloc((block_count + 1) * BLOCK_SIZE);
    void *aligned = memory + -(uintptr_t)memory % BLOCK_SIZE;
    return (hf_filter){memory, aligned, block_count, capacity};
}

void hf_filter_free(hf_filter *filter) {
    free(filter->memory);
    *filter = (hf_filter){0};
}

/* Hashes in order fall into blocks in order, so filling a filter from an index is sequential. */
static uint64_t *block_of(const hf_filter *filter, uint64_t high) {
    return filter->words + ((high >> 32) * filter->block_count >> 32) * BLOCK_WORDS;
}

static uint64_t bit_in_word(uint64_t low, size_t word) {
    return (uint64_t)1 << (low >> (8 * word + 2) & 63);
}

void hf_filter_add(hf_filter *filter, uint64_t high, uint64_t low) {
    uint64_t *block = block_of(filter, high);
    for (size_t i = 0; i < BLOCK_WORDS; i++) block[i] |= bit_in_word(low, i);
}

bool hf_filter_may_have(const hf_filter *filter, uint64_t high, uint64_t low) {
    const uint64_t *block = block_of(filter, high);
    uint64_t missing = 0;
    for (size_t i = 0; i < BLOCK_WORDS; i++) missing |= ~block[i] & bit_in_word(low, i);
    return missing == 0;
}
