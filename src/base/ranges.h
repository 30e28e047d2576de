/* ranges.h: a set of 64-bit numbers. It costs about 16 bytes for each unbroken run or one bit for
 * each number spanned, whichever is less, and a single run needs no allocation. Starts zeroed. */
#pragma once

#include "base/buf.h"

/* From `first` up to, but without, `end`. Empty unless first < end. */
typedef struct {
    uint64_t first, end;
} hf_range;

typedef struct hf_scatter hf_scatter;

typedef struct {
    uint64_t size;       /* Members. The only field for callers to read. */
    uint64_t first;      /* Where the single run starts, when there is no `scatter`. */
    hf_scatter *scatter; /* The members, when they are more than one run. */
} hf_ranges;

/* The body must not change the set. */
#define HF_RANGES_EACH(range, set)                                                                 \
    for (hf_range range = hf_ranges_next(set, 0); (range).first < (range).end;                     \
         (range) = hf_ranges_next(set, (range).end))

static inline hf_range hf_range_overlap(hf_range a, hf_range b) {
    return (hf_range){hf_max(a.first, b.first), hf_min(a.end, b.end)};
}

static inline bool hf_range_empty(hf_range range) {
    return range.first >= range.end;
}
static inline hf_range hf_range_at(uint64_t number) {
    return (hf_range){number, number + 1};
}
/* A set that owns no memory until it is changed. */
static inline hf_ranges hf_ranges_of(hf_range range) {
    return (hf_ranges){.size = range.end - range.first, .first = range.first};
}

/* Adds the members of `others` that lie within `range`. */
void hf_ranges_add_within(hf_ranges *set, const hf_ranges *others, hf_range range);
/* `others` is another set than `set`. */
void hf_ranges_add_all(hf_ranges *set, const hf_ranges *others);
void hf_ranges_remove_all(hf_ranges *set, const hf_ranges *others);
/* Empties the set and releases its memory. */
void hf_ranges_clear(hf_ranges *set);
uint64_t hf_ranges_count_within(const hf_ranges *set, hf_range range);

/* A stored form that knows its own end, and is about as small as the set is in memory. */
void hf_ranges_encode(const hf_ranges *set, hf_buf *out);
/* Adds the members to `set`. Bad bytes fail the reader, and may leave some members added. */
void hf_ranges_decode(hf_reader *reader, hf_ranges *set);

/* The general cases of the inline functions below. */
void hf_ranges_change(hf_ranges *set, hf_range range, bool member);
hf_range hf_scatter_next(const hf_scatter *scatter, uint64_t from);

static inline void hf_ranges_add(hf_ranges *set, hf_range range) {
    if (range.first >= range.end) return;
    if (set->size == 0) set->first = range.first;
    if (set->scatter == NULL && range.first == set->first + set->size) {
        set->size += range.end - range.first;
    } else {
        hf_ranges_change(set, range, true);
    }
}

static inline void hf_ranges_remove(hf_ranges *set, hf_range range) {
    if (range.first >= range.end) return;
    if (set->scatter != NULL || range.first > set->first) {
        hf_ranges_change(set, range, false);
    } else if (range.end > set->first) {
        uint64_t count = hf_min(range.end - set->first, set->size);
        set->first += count;
        set->size -= count;
    }
}

/* The first unbroken run of members at or after `from`, never cut short; {0, 0} when there is
 * none. */
static inline hf_range hf_ranges_next(const hf_ranges *set, uint64_t from) {
    if (set->scatter != NULL) return hf_scatter_next(set->scatter, from);
    hf_range run = {hf_max(set->first, from), set->first + set->size};
    return run.first < run.end ? run : (hf_range){0, 0};
}

static inline bool hf_ranges_has(const hf_ranges *set, uint64_t number) {
    hf_range next = hf_ranges_next(set, number);
    return next.first == number && next.end > number;
}
