/* loop.h: sockets that carry AMQP frames, on one epoll loop, with heartbeats and a stall timer. */
#pragma once

#include <netdb.h>
#include <time.h>

#include "amqp/wire.h"
#include "base/list.h"
#include "bench/options.h"

enum {
    BENCH_FRAME_MAX = 131072
};

typedef struct bench_link bench_link;

/* What a connection is for. */
typedef struct {
    size_t read_size;
    void (*on_frame)(bench_link *link, const amqp_frame *frame);
    void (*after_read)(bench_link *link); /* May be NULL. */
} bench_role;

/* Borrowed bytes that go out just before byte `position` of the output buffer. */
typedef struct {
    size_t position;
    hf_span bytes;
} bench_splice;

typedef struct {
    const bench_options *options;
    struct addrinfo *addresses;
    int epoll;
    hf_list links, unflushed;
    uint64_t now;         /* As of the last wait or read. */
    uint64_t progress_at; /* The stall timer counts from here. */
    uint64_t tick_at;
    uint64_t replies_due;
    uint64_t times_blocked;
    char blocked_by[256]; /* The broker's reason, while it blocks a connection. */
    bool failed, stalled;
    hf_error error; /* The first failure. */
} bench_loop;

struct bench_link {
    bench_loop *loop;
    const bench_role *role;
    hf_link in_links, in_unflushed;
    int socket;
    bool congested; /* The socket is full, and the loop waits for room. */
    hf_buf in, out;
    HF_VEC(bench_splice) splices;
    size_t out_done, splices_done;
    uint64_t read_at, written_at;
    size_t frame_max;
    bool tuned;
    uint64_t messages_found; /* The sum over its queue.declare-ok frames. */
};

/* In nanoseconds; 0 if the clock cannot be read. */
uint64_t bench_clock(clockid_t clock);

/* Call bench_loop_free whatever the result. */
bool bench_loop_init(bench_loop *loop, const bench_options *options);
/* Closes the links that are still open, so it comes before their owners are freed. */
void bench_loop_free(bench_loop *loop);
void bench_loop_fail(bench_loop *loop, const char *format, ...) HF_PRINTF(2);

/* Writes, waits for input until `wake_at` at most, and handles it. False once anything failed. */
bool bench_loop_turn(bench_loop *loop, uint64_t wake_at);

/* `link` starts zeroed, and must not move while it is open. */
bool bench_link_open(bench_link *link, bench_loop *loop, const bench_role *role);
void bench_link_close(bench_link *link);
/* Writes as much as the socket takes. */
void bench_link_flush(bench_link *link);

/* The output buffer; what is added leaves on the next turn. */
static inline hf_buf *bench_link_out(bench_link *link) {
    hf_list_push(&link->loop->unflushed, &link->in_unflushed);
    return &link->out;
}
/* Sends `bytes` next, without copying. They must outlive the link, and output must follow. */
static inline void bench_link_splice(bench_link *link, hf_span bytes) {
    HF_VEC_PUSH(link->splices, (bench_splice){link->out.size, bytes});
}
