/* histogram.h: latencies in nanoseconds, kept to within 1%. Starts zeroed. */
#pragma once

#include "base/base.h"

enum {
    BENCH_HISTOGRAM_BITS = 7
};

typedef struct {
    uint64_t count, max;
    uint64_t buckets[64 << BENCH_HISTOGRAM_BITS];
} bench_histogram;

static inline void bench_histogram_add(bench_histogram *histogram, uint64_t value) {
    int top_bit = 63 - __builtin_clzll(value | 1U << BENCH_HISTOGRAM_BITS);
    uint64_t shift = (uint64_t)(top_bit - BENCH_HISTOGRAM_BITS);
    histogram->buckets[(shift << BENCH_HISTOGRAM_BITS) + (value >> shift)]++;
    histogram->count++;
    histogram->max = hf_max(histogram->max, value);
}

/* The value that `per_mille` thousandths of the samples do not exceed, rounded up. */
uint64_t bench_histogram_percentile(const bench_histogram *histogram, uint64_t per_mille);
