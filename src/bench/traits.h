/* traits.h: a message's priority, key, delay and id. All follow from its stamp, so a consumer knows
 * them without reading a property. */
#pragma once

#include "bench/options.h"
#include "bench/payload.h"

static inline uint64_t bench_delay_count(const bench_options *options) {
    return options->delay_max_ms - options->delay_ms + 1;
}

/* Order holds within a grade: the messages of one priority, or else of one delay. */
static inline uint64_t bench_grade_count(const bench_options *options) {
    return hf_max(options->priorities, bench_delay_count(options));
}
static inline uint64_t bench_grade(const bench_options *options, const bench_stamp *stamp) {
    uint64_t count = bench_grade_count(options);
    return count <= 1 ? 0 : hf_mix(bench_identity(stamp)) % count;
}

static inline uint64_t bench_delay_ms(const bench_options *options, const bench_stamp *stamp) {
    return options->delay_ms + (bench_delay_count(options) > 1 ? bench_grade(options, stamp) : 0);
}

/* Each publisher has keys of its own, and one more for the stuck messages. */
static inline uint64_t bench_key_count(const bench_options *options) {
    return options->publishers * (options->keys + 1);
}
static inline uint64_t bench_key(const bench_options *options, const bench_stamp *stamp) {
    uint64_t own =
        stamp->sequence < options->stuck ? options->keys : stamp->sequence % options->keys;
    return stamp->publisher * (options->keys + 1) + own;
}
