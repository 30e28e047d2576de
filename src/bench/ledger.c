#include "bench/ledger.h"

void bench_ledger_init(bench_ledger *ledger, const bench_options *options) {
    uint64_t lanes = options->routing == BENCH_FANOUT ? 1 : options->queues;
    *ledger = (bench_ledger){
        .publishers = options->publishers,
        .queues = options->queues,
        .lanes = lanes,
        .copies = options->queues / lanes,
        .sent = hf_alloc(options->publishers * lanes * sizeof(uint64_t)),
        .streams = hf_alloc(options->publishers * options->queues * sizeof(bench_stream)),
    };
}

void bench_ledger_free(bench_ledger *ledger) {
    for (uint64_t i = 0; i < ledger->publishers * ledger->queues; i++) {
        hf_ranges_clear(&ledger->streams[i].ahead);
        hf_ranges_clear(&ledger->streams[i].excused);
    }
    free(ledger->streams);
    free(ledger->sent);
}

void bench_ledger_expect_fill(bench_ledger *ledger, uint64_t count) {
    for (uint64_t publisher = 0; publisher < ledger->publishers; publisher++) {
        uint64_t share = bench_share(count, ledger->publishers, publisher);
        for (uint64_t lane = 0; lane < ledger->lanes; lane++) {
            ledger->sent[publisher * ledger->lanes + lane] =
                bench_share(share, ledger->lanes, lane);
        }
    }
    ledger->owed = count * ledger->copies;
}

void bench_ledger_expect_stuck(bench_ledger *ledger, uint64_t count) {
    if (count <= 1) return;
    hf_ranges_add(&ledger->streams[0].ahead, (hf_range){1, count});
    ledger->owed -= count - 1;
}

static hf_range only(uint64_t sequence) {
    return (hf_range){sequence, sequence + 1};
}

/* Returns false if it was settled before. */
static inline bool settle(bench_ledger *ledger, bench_stream *stream, uint64_t sequence) {
    if (sequence != stream->next) {
        if (sequence < stream->next || hf_ranges_has(&stream->ahead, sequence)) return false;
        hf_ranges_add(&stream->ahead, only(sequence));
    } else if (stream->next++, stream->ahead.size > 0) {
        hf_range run = hf_ranges_next(&stream->ahead, 0);
        if (run.first == stream->next) {
            hf_ranges_remove(&stream->ahead, run);
            stream->next = run.end;
        }
    }
    ledger->owed--;
    return true;
}

void bench_ledger_nack(bench_ledger *ledger, uint64_t publisher, uint64_t number) {
    uint64_t sequence = number / ledger->lanes;
    bench_stream *first = &ledger->streams[publisher * ledger->queues + number % ledger->lanes];
    for (bench_stream *stream = first; stream < first + ledger->copies; stream++) {
        if (settle(ledger, stream, sequence)) hf_ranges_add(&stream->excused, only(sequence));
    }
    ledger->faults.nacked++;
}

bool bench_ledger_receive(bench_ledger *ledger, uint64_t queue, const bench_stamp *stamp) {
    uint64_t publisher = stamp->publisher;
    uint64_t sequence = stamp->sequence;
    if (publisher >= ledger->publishers ||
        sequence >= ledger->sent[publisher * ledger->lanes + bench_ledger_lane(ledger, queue)]) {
        ledger->faults.unexpected++;
        return false;
    }
    bench_stream *stream = &ledger->streams[publisher * ledger->queues + queue];
    if (!settle(ledger, stream, sequence)) {
        if (!hf_ranges_has(&stream->excused, sequence)) {
            ledger->faults.duplicated++;
            return false;
        }
        hf_ranges_remove(&stream->excused, only(sequence));
    }
    return true;
}
