#include "base/bitmap.h"

static uint32_t ones(uint64_t word) {
    return (uint32_t)__builtin_popcountll(word);
}

/* `range` as positions in the window. */
static hf_range bits_of(const hf_bitmap *bitmap, hf_range range) {
    hf_range shared = hf_range_overlap(range, hf_bitmap_window(bitmap));
    return (hf_range){shared.first - bitmap->first, shared.end - bitmap->first};
}

static uint64_t mask_of(hf_range bits, size_t index) {
    uint64_t mask = UINT64_MAX;
    if (index == bits.first / 64) mask <<= bits.first % 64;
    if (index == bits.end / 64) mask &= ~(UINT64_MAX << bits.end % 64);
    return mask;
}

/* The runs in `word`, less those that join a run in a neighbouring word. */
static uint32_t runs_added_by(const hf_bitmap *bitmap, size_t index, uint64_t word) {
    uint64_t before = index > 0 ? bitmap->words[index - 1] >> 63 : 0;
    uint64_t behind = index + 1 < HF_BITMAP_WORDS ? bitmap->words[index + 1] & 1 : 0;
    return ones(word & ~(word << 1 | before)) - (uint32_t)(word >> 63 & behind);
}

static void change_word(hf_bitmap *bitmap, size_t index, uint64_t mask, bool member) {
    uint64_t old = bitmap->words[index];
    uint64_t word = member ? old | mask : old & ~mask;
    bitmap->size += ones(word) - ones(old);
    bitmap->runs += runs_added_by(bitmap, index, word) - runs_added_by(bitmap, index, old);
    bitmap->words[index] = word;
}

void hf_bitmap_change(hf_bitmap *bitmap, hf_range range, bool member) {
    hf_range bits = bits_of(bitmap, range);
    for (size_t i = bits.first / 64; i * 64 < bits.end; i++) {
        change_word(bitmap, i, mask_of(bits, i), member);
    }
}

void hf_bitmap_change_all(hf_bitmap *bitmap, const uint64_t words[HF_BITMAP_WORDS], bool member) {
    for (size_t i = 0; i < HF_BITMAP_WORDS; i++) change_word(bitmap, i, words[i], member);
}

uint64_t hf_bitmap_count_within(const hf_bitmap *bitmap, hf_range range) {
    hf_range bits = bits_of(bitmap, range);
    if (bits.end - bits.first == HF_BITMAP_SPAN) return bitmap->size;
    uint64_t count = 0;
    for (size_t i = bits.first / 64; i * 64 < bits.end; i++) {
        count += ones(bitmap->words[i] & mask_of(bits, i));
    }
    return count;
}

/* The first position from `bit` on that is, or is not, a member; else the window's size. */
static uint64_t find(const hf_bitmap *bitmap, uint64_t bit, bool member) {
    uint64_t mask = UINT64_MAX << bit % 64;
    for (size_t i = bit / 64; i < HF_BITMAP_WORDS; i++, mask = UINT64_MAX) {
        uint64_t word = (member ? bitmap->words[i] : ~bitmap->words[i]) & mask;
        if (word != 0) return i * 64 + (uint64_t)__builtin_ctzll(word);
    }
    return HF_BITMAP_SPAN;
}

hf_range hf_bitmap_next(const hf_bitmap *bitmap, uint64_t from) {
    uint64_t bit = find(bitmap, hf_max(from, bitmap->first) - bitmap->first, true);
    if (bit == HF_BITMAP_SPAN) return (hf_range){0, 0};
    return (hf_range){bitmap->first + bit, bitmap->first + find(bitmap, bit, false)};
}
