/* payload.h: message bodies that identify and check themselves.
 *
 *   publisher 16 bits | sequence 48 bits | send time 44 bits | check 20 bits | filler
 *
 * The filler is a slice of a fixed random pool, chosen by the stamp. So it is sent and compared in
 * place, another process can check it, and one message's filler does not pass as another's. */
#pragma once

#include "base/bytes.h"

#define BENCH_SEQUENCE_MAX ((UINT64_C(1) << 48) - 1)
/* Nanoseconds wrap after 4.9 hours, which bounds a latency and not a run. */
#define BENCH_TIME_MASK ((UINT64_C(1) << 44) - 1)

enum {
    BENCH_STAMP_SIZE = 16,
    BENCH_CHECK_BITS = 20,
    BENCH_FILLER_STARTS = 1024,
    BENCH_FILLER_STEP = 8,
};

typedef struct {
    uint64_t publisher;
    uint64_t sequence; /* Counts this publisher's messages on one lane. */
    uint64_t sent_ns;
} bench_stamp;

static inline uint64_t bench_identity(const bench_stamp *stamp) {
    return stamp->publisher << 48 | stamp->sequence;
}

/* A pool for bodies of `size` bytes, the same on every call. Release with free(). */
uint8_t *bench_pool_new(size_t size);

/* The lane is checked but not stored, so a message in the wrong queue fails the check. */
static inline uint64_t bench_stamp_check(uint64_t identity, uint64_t time, uint64_t lane) {
    return hf_mix(hf_mix(identity) + time + (lane << 40)) >> (64 - BENCH_CHECK_BITS);
}

/* What the body holds, but for its first BENCH_STAMP_SIZE bytes. */
static inline const uint8_t *bench_filler(const uint8_t *pool, uint64_t check) {
    return pool + check % BENCH_FILLER_STARTS * BENCH_FILLER_STEP;
}

/* Returns the check. */
static inline uint64_t bench_stamp_write(uint8_t *at, bench_stamp stamp, uint64_t lane) {
    uint64_t identity = bench_identity(&stamp);
    uint64_t time = stamp.sent_ns & BENCH_TIME_MASK;
    uint64_t check = bench_stamp_check(identity, time, lane);
    hf_put_u64(hf_put_u64(at, identity), time << BENCH_CHECK_BITS | check);
    return check;
}

/* Returns the filler that must follow, or NULL for a stamp that was not written for `lane`. */
static inline const uint8_t *bench_stamp_read(const uint8_t *at, const uint8_t *pool, uint64_t lane,
                                              bench_stamp *stamp) {
    uint64_t identity = hf_load_u64(at);
    uint64_t rest = hf_load_u64(at + 8);
    *stamp = (bench_stamp){identity >> 48, identity & BENCH_SEQUENCE_MAX, rest >> BENCH_CHECK_BITS};
    uint64_t check = bench_stamp_check(identity, stamp->sent_ns, lane);
    return rest == (stamp->sent_ns << BENCH_CHECK_BITS | check) ? bench_filler(pool, check) : NULL;
}
