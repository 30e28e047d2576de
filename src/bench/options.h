/* options.h: the load generator's command line. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define BENCH_SECOND UINT64_C(1000000000)
#define BENCH_MILLISECOND UINT64_C(1000000)

/* The choices of each option are listed in options.c in the same order. */
typedef enum {
    BENCH_FLOW,
    BENCH_FILL,
    BENCH_APPEND,
    BENCH_DRAIN,
    BENCH_RESEND,
    BENCH_DECLARE,
    BENCH_IDLE,
} bench_mode;

typedef enum {
    BENCH_DIRECT,
    BENCH_FANOUT,
    BENCH_TOPIC,
} bench_routing;

/* What a message goes through before the queue where it is checked. */
typedef enum {
    BENCH_VIA_NOTHING,
    BENCH_VIA_DELAY,
    BENCH_VIA_EXPIRY,
    BENCH_VIA_REJECT,
} bench_via;

enum {
    BENCH_PROCESSES_MAX = 9
};

typedef struct {
    uint64_t ids[BENCH_PROCESSES_MAX];
    size_t count;
} bench_processes;

typedef struct {
    const char *host, *user, *password, *vhost, *name, *queue_type;
    uint64_t port, heartbeat;
    bench_processes broker;
    unsigned mode, routing, via;
    uint64_t size, publishers, consumers, window, prefetch, ack_every, leave_unacked;
    uint64_t rate, count, queues, bindings, connections;
    uint64_t expiration_ms, priorities, keys, stuck, delay_ms, delay_max_ms, sample;
    uint64_t duration_ns, warmup_ns, timeout_ns, hold_ns;
    hf_buf queue_arguments; /* The fields of an AMQP table. */
    bool ids, fresh, json, help;
} bench_options;

/* Borrows the strings of `argv`. Call bench_options_free whatever the result. */
bool bench_options_parse(bench_options *options, int argc, char **argv, hf_error *error);
void bench_options_free(bench_options *options);
void bench_options_print_help(void);
/* Adds a field of an AMQP table: an integer, a boolean or text, whichever `value` spells. */
void bench_add_field(hf_buf *fields, hf_span key, const char *value);

static inline bool bench_only_publishes(const bench_options *options) {
    return options->mode == BENCH_FILL || options->mode == BENCH_APPEND;
}
static inline bool bench_publishes(const bench_options *options) {
    return options->mode == BENCH_FLOW || bench_only_publishes(options) ||
           options->mode == BENCH_RESEND;
}
static inline bool bench_consumes(const bench_options *options) {
    return options->mode == BENCH_FLOW || options->mode == BENCH_DRAIN;
}
/* Then each queue has an entrance: a queue that takes its messages first, and dead-letters them. */
static inline bool bench_dead_letters(const bench_options *options) {
    return options->via == BENCH_VIA_EXPIRY || options->via == BENCH_VIA_REJECT;
}

/* How many of `total` things, dealt out in turn to `takers`, go to number `taker`. */
static inline uint64_t bench_share(uint64_t total, uint64_t takers, uint64_t taker) {
    return total / takers + (taker < total % takers);
}
