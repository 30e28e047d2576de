#include "bench/histogram.h"

uint64_t bench_histogram_percentile(const bench_histogram *histogram, uint64_t per_mille) {
    uint64_t rank = (histogram->count * per_mille + 999) / 1000;
    uint64_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;) seen += histogram->buckets[++bucket];
    uint64_t shift = hf_max(bucket >> BENCH_HISTOGRAM_BITS, 1) - 1;
    uint64_t leading = bucket - (shift << BENCH_HISTOGRAM_BITS);
    return hf_min(((leading + 1) << shift) - 1, histogram->max);
}
