/* run.h: one run of the load generator, from connecting to the last check. */
#pragma once

#include "bench/consumer.h"
#include "bench/publisher.h"

/* Nanoseconds on three clocks. */
typedef struct {
    uint64_t wall, own_cpu, broker_cpu;
} bench_times;

typedef struct {
    bench_loop loop;
    bench_traffic traffic;
    bench_routes routes;
    bench_link control; /* Declares and counts. */
    bench_link *idlers;
    bench_publisher *publishers;
    bench_consumer *consumers;
    size_t publisher_count, consumer_count;
    uint64_t found_count; /* Messages in the queues at the start. */
    clockid_t broker_clocks[BENCH_PROCESSES_MAX];
    bench_times spent;  /* On the measured part. */
    uint64_t completed; /* Messages, queues or connections in it; 0 if it broke off. */
} bench_run;

/* Runs to the end or to the first error, which is left in `loop`. Connections stay open. */
bench_run *bench_run_new(const bench_options *options);
/* Stays connected for the time that the options ask, then says goodbye. */
bool bench_run_close(bench_run *run);
void bench_run_free(bench_run *run);
