/* publisher.h: a connection that keeps a window of unconfirmed messages in flight. */
#pragma once

#include "bench/client.h"
#include "bench/properties.h"
#include "bench/traffic.h"

/* For each route, its publish and header frames, built once. Starts zeroed. */
typedef struct {
    hf_buf bytes;
    size_t *starts; /* One more than there are routes. */
    uint64_t count;
    bench_properties properties;
} bench_routes;

void bench_routes_build(bench_routes *routes, const bench_options *options);
void bench_routes_free(bench_routes *routes);

typedef struct {
    bench_link link;
    bench_traffic *traffic;
    const bench_routes *routes;
    uint64_t index, route, lane;
    uint64_t sent;      /* Messages so far, which is the newest confirm tag. */
    uint64_t oldest;    /* All messages before this one are confirmed. */
    uint64_t in_flight; /* Unconfirmed, which confirms out of order make fewer than the span. */
    uint64_t *sent_at;  /* A ring over that span; 0 once confirmed. */
    uint64_t ring_mask;
    uint64_t quota, stop_at;    /* It stops at whichever comes first. */
    double due_after, interval; /* Under a rate limit, nanoseconds from `started_at`. */
    uint64_t started_at;
} bench_publisher;

/* `publisher` starts zeroed; `traffic` and `routes` are borrowed. */
bool bench_publisher_open(bench_publisher *publisher, bench_loop *loop, bench_traffic *traffic,
                          const bench_routes *routes, uint64_t index);
void bench_publisher_free(bench_publisher *publisher);

/* Once the handshake is over. */
void bench_publisher_select_confirms(bench_publisher *publisher);
/* Starts on its share of `count` messages or, when that is 0, for `duration_ns`. */
void bench_publisher_start(bench_publisher *publisher, uint64_t count, uint64_t duration_ns);
/* Sends a batch if it may. Returns when to call again, were no confirm to come before. */
uint64_t bench_publisher_pump(bench_publisher *publisher);

static inline bool bench_publisher_finished(const bench_publisher *publisher) {
    return publisher->quota == 0;
}
