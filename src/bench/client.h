/* client.h: the client's side of the AMQP conversation, with one channel on each connection. */
#pragma once

#include "bench/loop.h"

enum {
    BENCH_CHANNEL = 1
};

/* Starts the handshake, which is over when bench_await has seen its reply. */
bool bench_client_open(bench_link *link, bench_loop *loop, const bench_role *role);
/* Closes every connection and waits for the broker's answers. */
bool bench_client_close_all(bench_loop *loop);

/* Handles the handshake, replies and errors. A role passes on the frames that are not its own. */
void bench_client_frame(bench_link *link, const amqp_frame *frame);

/* Starts a method that has a reply. Add its fields to link->out, then call amqp_frame_finish. */
size_t bench_request(bench_link *link, amqp_method_id method);
/* Runs the loop until at most `pending` replies are due. */
bool bench_await(bench_loop *loop, uint64_t pending);

/* Starts something that follows its 32-bit length; pass the result to bench_sized_finish. */
static inline size_t bench_sized_start(hf_buf *out) {
    hf_buf_add_u32(out, 0);
    return out->size;
}

static inline void bench_sized_finish(hf_buf *out, size_t start) {
    hf_put_u32(out->data + start - 4, (uint32_t)(out->size - start));
}
