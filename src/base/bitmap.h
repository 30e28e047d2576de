/* bitmap.h: one aligned window of numbers, a bit for each; the dense part of an hf_ranges. */
#pragma once

#include "base/ranges.h"

enum {
    HF_BITMAP_WORDS = 64,
    HF_BITMAP_SPAN = HF_BITMAP_WORDS * 64,
};

typedef struct {
    uint64_t first;      /* A multiple of HF_BITMAP_SPAN. */
    uint32_t size, runs; /* Members, and unbroken runs of them. */
    uint64_t words[HF_BITMAP_WORDS];
} hf_bitmap;

static inline hf_range hf_bitmap_window(const hf_bitmap *bitmap) {
    return (hf_range){bitmap->first, bitmap->first + HF_BITMAP_SPAN};
}

/* These two ignore the part of `range` outside the window, which it must overlap. */
void hf_bitmap_change(hf_bitmap *bitmap, hf_range range, bool member);
uint64_t hf_bitmap_count_within(const hf_bitmap *bitmap, hf_range range);
/* Adds or removes the numbers whose bits are set in `words`. */
void hf_bitmap_change_all(hf_bitmap *bitmap, const uint64_t words[HF_BITMAP_WORDS], bool member);
/* As hf_ranges_next, within the window. */
hf_range hf_bitmap_next(const hf_bitmap *bitmap, uint64_t from);
