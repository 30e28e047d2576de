/* ledger.h: what each queue owes from each publisher, and what was wrong with what came.
 *
 * A publisher deals its messages out over lanes in turn. A lane is one queue or, in a fan-out,
 * all of them. */
#pragma once

#include "base/ranges.h"
#include "bench/options.h"
#include "bench/payload.h"

typedef struct {
    uint64_t lost;       /* Confirmed, and never delivered. */
    uint64_t duplicated; /* Delivered again. */
    uint64_t reordered;  /* Came after a later one, in a sequence whose order is promised. */
    uint64_t damaged;    /* Wrong bytes, size or queue. */
    uint64_t unexpected; /* Never published by this run. */
    uint64_t nacked;
    uint64_t early;      /* Came before its delay was over. */
    uint64_t overlapped; /* Came while another with its key was unacked. */
} bench_faults;

/* One publisher's messages in one queue. */
typedef struct {
    uint64_t next;     /* All below it are settled. */
    hf_ranges ahead;   /* Settled, above `next`. */
    hf_ranges excused; /* Settled by a nack, so one delivery may still come. */
} bench_stream;

typedef struct {
    uint64_t publishers, queues, lanes;
    uint64_t copies;       /* Queues in a lane. */
    uint64_t *sent;        /* By publisher, then lane. */
    bench_stream *streams; /* By publisher, then queue. */
    uint64_t owed;         /* Deliveries yet to come. */
    bench_faults faults;
} bench_ledger;

void bench_ledger_init(bench_ledger *ledger, const bench_options *options);
void bench_ledger_free(bench_ledger *ledger);

/* Expects what a fill of `count` messages published. */
void bench_ledger_expect_fill(bench_ledger *ledger, uint64_t count);
/* Of the first stream's first `count` messages, it then expects only the first. */
void bench_ledger_expect_stuck(bench_ledger *ledger, uint64_t count);
/* The broker refused the publisher's message `number`, counted from 0 over all lanes. */
void bench_ledger_nack(bench_ledger *ledger, uint64_t publisher, uint64_t number);
/* False for a message that was not due. */
bool bench_ledger_receive(bench_ledger *ledger, uint64_t queue, const bench_stamp *stamp);

static inline uint64_t bench_ledger_lane(const bench_ledger *ledger, uint64_t queue) {
    return ledger->lanes == 1 ? 0 : queue;
}

/* Returns the new message's sequence. */
static inline uint64_t bench_ledger_send(bench_ledger *ledger, uint64_t publisher, uint64_t lane) {
    ledger->owed += ledger->copies;
    return ledger->sent[publisher * ledger->lanes + lane]++;
}
