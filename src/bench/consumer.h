/* consumer.h: a connection that checks and acks the deliveries of its subscriptions, or rejects
 * them. */
#pragma once

#include "bench/client.h"
#include "bench/traffic.h"

typedef struct {
    uint64_t queue;
    uint64_t *order; /* The highest sequence so far, by publisher and then grade. */
} bench_subscription;

/* The delivery whose frames are arriving. */
typedef struct {
    amqp_frame_type expected;
    const bench_subscription *subscription;
    uint64_t tag, size, received;
    uint8_t stamp_bytes[BENCH_STAMP_SIZE];
    bench_stamp stamp;
    const uint8_t *filler; /* NULL until a good stamp has come. */
    bool intact;
} bench_delivery;

typedef struct {
    bench_link link;
    bench_traffic *traffic;
    HF_VEC(bench_subscription) subscriptions; /* A consumer tag is an index here. */
    bench_delivery delivery;
    uint64_t received;
    uint64_t unacked, newest_tag;
    uint64_t answered_tag; /* The newest that an ack was sent for. */
    bool rejects;          /* It takes from the entrances, and checks nothing. */
} bench_consumer;

/* `consumer` starts zeroed; `traffic` is borrowed. */
bool bench_consumer_open(bench_consumer *consumer, bench_loop *loop, bench_traffic *traffic,
                         bool rejects);
void bench_consumer_free(bench_consumer *consumer);

/* Sets the prefetch. Its reply also shows that the broker has read the acks before it. */
void bench_consumer_send_qos(bench_consumer *consumer);
void bench_consumer_subscribe(bench_consumer *consumer, uint64_t queue);
