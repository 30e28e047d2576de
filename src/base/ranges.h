/* ranges.h: a set of 64-bit numbers kept as sorted ranges, so that memory follows the number of
 * gaps and not of members. Starts zeroed. */
#pragma once

#include "base/buf.h"

/* From `first` up to, but without, `end`. */
typedef struct {
    uint64_t first, end;
} hf_range;

typedef HF_VEC(hf_range) hf_range_page;

typedef struct {
    HF_VEC(hf_range_page) pages; /* Short, so that a change in the middle moves little. */
    uint64_t size;               /* Members. */
} hf_ranges;

/* The body must not change the set. */
#define HF_RANGES_EACH(range, set)                                                                 \
    for (hf_range range = hf_ranges_next(set, 0); (range).first < (range).end;                     \
         (range) = hf_ranges_next(set, (range).end))

void hf_ranges_add(hf_ranges *set, hf_range range);
void hf_ranges_remove(hf_ranges *set, hf_range range);
void hf_ranges_add_all(hf_ranges *set, const hf_ranges *others);
void hf_ranges_remove_all(hf_ranges *set, const hf_ranges *others);
/* Empties the set and releases its memory. */
void hf_ranges_clear(hf_ranges *set);

/* The first unbroken run of members at or after `from`; an empty range when there is none. */
hf_range hf_ranges_next(const hf_ranges *set, uint64_t from);
uint64_t hf_ranges_count_within(const hf_ranges *set, hf_range range);

/* A stored form that knows its own end, and is about as small as the set is in memory. */
void hf_ranges_encode(const hf_ranges *set, hf_buf *out);
/* Adds the members to `set`. Bad bytes fail the reader. */
void hf_ranges_decode(hf_reader *reader, hf_ranges *set);

static inline bool hf_ranges_has(const hf_ranges *set, uint64_t number) {
    hf_range next = hf_ranges_next(set, number);
    return next.first == number && next.end > number;
}
