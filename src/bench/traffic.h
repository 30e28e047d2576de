/* traffic.h: what a run's publishers and consumers share. */
#pragma once

#include "bench/histogram.h"
#include "bench/ledger.h"

/* Cleared after the warm-up. */
typedef struct {
    uint64_t published, confirmed, delivered, redelivered;
    uint64_t backlog_max; /* The most deliveries owed at once. */
    bench_histogram confirm_latency, delivery_latency;
} bench_tally;

typedef struct {
    uint8_t *pool;
    bench_ledger ledger;
    uint64_t unconfirmed;
    bench_tally tally;
} bench_traffic;
