#include "bench/payload.h"

uint8_t *bench_pool_new(size_t size) {
    size_t words = (size + (size_t)BENCH_FILLER_STARTS * BENCH_FILLER_STEP) / 8 + 1;
    uint8_t *pool = hf_alloc(words * 8);
    for (size_t i = 0; i < words; i++) hf_put_u64(pool + i * 8, hf_mix(i));
    return pool;
}
