/* traffic.h: what a run's publishers and consumers share. */
#pragma once

#include "bench/histogram.h"
#include "bench/ledger.h"

/* Cleared after the warm-up. */
typedef struct {
    uint64_t published, confirmed, delivered, redelivered, rejected;
    uint64_t backlog_max; /* The most deliveries owed at once. */
    bench_histogram confirm_latency, delivery_latency, lateness;
} bench_tally;

/* The last delivery of one key from one queue. */
typedef struct {
    uint64_t sequence, tag;
    const uint64_t *answered_tag; /* Its consumer's; NULL before the first. */
} bench_key_state;

typedef struct {
    uint8_t *pool;
    bench_key_state *keys; /* By queue, then key. */
    bench_ledger ledger;
    uint64_t unconfirmed;
    bench_tally tally;
} bench_traffic;
