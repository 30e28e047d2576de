/* random.h: a seeded random sequence. Draw at most once per expression: C leaves the order of
 * operands open, and a seed must mean the same under every compiler. */
#pragma once

#include "base/base.h"

typedef struct {
    uint64_t state;
} sim_random;

static inline sim_random sim_random_of(uint64_t seed) {
    return (sim_random){hf_mix(seed)};
}
static inline uint64_t sim_next(sim_random *random) {
    return hf_mix(random->state++);
}
static inline uint64_t sim_below(sim_random *random, uint64_t end) {
    HF_ASSERT(end > 0);
    return sim_next(random) % end;
}
static inline uint64_t sim_between(sim_random *random, uint64_t low, uint64_t high) {
    return low + sim_below(random, high - low + 1);
}
/* Never, when `odds` is 0. */
static inline bool sim_one_in(sim_random *random, uint64_t odds) {
    return odds > 0 && sim_below(random, odds) == 0;
}
/* From 1 to 2^bits, with each order of magnitude about as likely. */
static inline uint64_t sim_magnitude(sim_random *random, unsigned bits) {
    uint64_t end = (uint64_t)1 << sim_between(random, 0, bits);
    return 1 + sim_below(random, end);
}
/* An index, as likely as its weight. Some weight must be above 0. */
static inline size_t sim_weighted(sim_random *random, const uint64_t *weights, size_t count) {
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) total += weights[i];
    size_t index = 0;
    for (uint64_t left = sim_below(random, total); left >= weights[index]; index++)
        left -= weights[index];
    return index;
}
/* The weight, or now and then none or far more. */
static inline uint64_t sim_vary(sim_random *random, uint64_t weight) {
    static const uint64_t factors[] = {0, 1, 1, 1, 4};
    return weight * factors[sim_below(random, HF_COUNT(factors))];
}
static inline void sim_fill(sim_random *random, uint8_t *data, size_t size) {
    uint64_t word = 0;
    for (; size >= sizeof word; data += sizeof word, size -= sizeof word) {
        word = sim_next(random);
        memcpy(data, &word, sizeof word);
    }
    word = sim_next(random);
    if (size > 0) memcpy(data, &word, size);
}
