#include "bench/publisher.h"

#include <inttypes.h>

#include "bench/topology.h"

enum {
    BATCH_BYTES = 256 * 1024,
    SPLICE_MIN = 4096, /* Below this, a copy is cheaper than another piece in the write. */
    RING_WINDOWS = 8,  /* How far confirms out of order may run ahead of the oldest. */
    PAUSE_MIN_NS = 50000,
};

void bench_routes_build(bench_routes *routes, const bench_options *options) {
    bench_properties_build(&routes->properties, options);
    hf_buf *out = &routes->bytes;
    routes->count = bench_route_count(options);
    routes->starts = hf_alloc((routes->count + 1) * sizeof *routes->starts);
    for (uint64_t route = 0; route < routes->count; route++) {
        size_t start = amqp_method_start(out, BENCH_CHANNEL, AMQP_BASIC_PUBLISH);
        hf_buf_add_u16(out, 0);
        bench_add_route(out, options, route);
        hf_buf_add_u8(out, 0);
        amqp_frame_finish(out, start);

        start = out->size;
        amqp_put_frame_head(hf_buf_extend(out, AMQP_FRAME_HEAD_SIZE), AMQP_FRAME_HEADER,
                            BENCH_CHANNEL, 0);
        hf_buf_add_u16(out, AMQP_CLASS_BASIC);
        hf_buf_add_u16(out, 0);
        hf_buf_add_u64(out, options->size);
        hf_buf_add(out, hf_buf_span(&routes->properties.bytes));
        amqp_frame_finish(out, start);
        routes->starts[route + 1] = out->size;
    }
}

void bench_routes_free(bench_routes *routes) {
    hf_buf_free(&routes->bytes);
    hf_buf_free(&routes->properties.bytes);
    free(routes->starts);
}

/* Settles message `number`, unless that was done before. */
static inline void settle(bench_publisher *publisher, uint64_t number, bool accepted) {
    bench_traffic *traffic = publisher->traffic;
    uint64_t *sent_at = &publisher->sent_at[number & publisher->ring_mask];
    if (*sent_at == 0) return;
    if (accepted) {
        bench_histogram_add(&traffic->tally.confirm_latency, publisher->link.loop->now - *sent_at);
        traffic->tally.confirmed++;
    } else {
        bench_ledger_nack(&traffic->ledger, publisher->index, number);
    }
    *sent_at = 0;
    publisher->in_flight--;
    traffic->unconfirmed--;
}

static void on_frame(bench_link *link, const amqp_frame *frame) {
    bench_publisher *publisher = HF_CONTAINER(link, bench_publisher, link);
    hf_reader fields = hf_reader_of(frame->payload);
    uint32_t method = hf_read_u32(&fields);
    uint64_t tag = hf_read_u64(&fields);
    bool multiple = hf_read_u8(&fields) & 1;
    if (frame->type != AMQP_FRAME_METHOD || fields.failed ||
        (method != AMQP_BASIC_ACK && method != AMQP_BASIC_NACK)) {
        bench_client_frame(link, frame);
        return;
    }
    if (multiple && tag == 0) tag = publisher->sent;
    uint64_t before = publisher->in_flight;
    if (tag > publisher->oldest && tag <= publisher->sent) {
        for (uint64_t number = multiple ? publisher->oldest : tag - 1; number < tag; number++) {
            settle(publisher, number, method == AMQP_BASIC_ACK);
        }
    }
    if (publisher->in_flight == before) {
        bench_loop_fail(link->loop, "the broker confirmed tag %" PRIu64 ", which was not due", tag);
    }
    while (publisher->oldest < publisher->sent &&
           publisher->sent_at[publisher->oldest & publisher->ring_mask] == 0) {
        publisher->oldest++;
    }
}

bool bench_publisher_open(bench_publisher *publisher, bench_loop *loop, bench_traffic *traffic,
                          const bench_routes *routes, uint64_t index) {
    static const bench_role role = {.read_size = 32 * HF_KIB, .on_frame = on_frame};
    uint64_t slots = 1;
    while (slots < loop->options->window * RING_WINDOWS) slots *= 2;
    *publisher = (bench_publisher){.traffic = traffic,
                                   .routes = routes,
                                   .index = index,
                                   .sent_at = hf_alloc(slots * sizeof(uint64_t)),
                                   .ring_mask = slots - 1};
    return bench_client_open(&publisher->link, loop, &role);
}

void bench_publisher_free(bench_publisher *publisher) {
    free(publisher->sent_at);
}

void bench_publisher_select_confirms(bench_publisher *publisher) {
    size_t start = bench_request(&publisher->link, AMQP_CONFIRM_SELECT);
    hf_buf_add_u8(&publisher->link.out, 0);
    amqp_frame_finish(&publisher->link.out, start);
}

void bench_publisher_start(bench_publisher *publisher, uint64_t count, uint64_t duration_ns) {
    const bench_loop *loop = publisher->link.loop;
    const bench_options *options = loop->options;
    publisher->started_at = loop->now;
    publisher->stop_at = count > 0 ? UINT64_MAX : loop->now + duration_ns;
    publisher->quota =
        count > 0 ? bench_share(count, options->publishers, publisher->index) : UINT64_MAX;
    /* Each lane's share is cut alike, so that a sample stays within what was sent. */
    if (options->sample > 1) {
        uint64_t lanes = publisher->traffic->ledger.lanes;
        publisher->quota =
            (publisher->quota / lanes + options->sample - 1) / options->sample * lanes;
    }
    if (options->rate == 0) return;
    /* The publishers take turns, so that together they send evenly. */
    double gap = (double)BENCH_SECOND / (double)options->rate;
    publisher->interval = gap * (double)options->publishers;
    publisher->due_after = gap * (double)publisher->index;
}

static inline void add_filler(bench_link *link, hf_span filler) {
    if (filler.size < SPLICE_MIN) {
        hf_buf_add(&link->out, filler);
    } else {
        bench_link_splice(link, filler);
    }
    hf_buf_add_u8(&link->out, AMQP_FRAME_END);
}

static inline void add_message(bench_publisher *publisher, size_t size, uint64_t sent_at) {
    bench_link *link = &publisher->link;
    const bench_options *options = link->loop->options;
    bench_traffic *traffic = publisher->traffic;
    const bench_routes *routes = publisher->routes;
    const size_t *start = &routes->starts[publisher->route];
    hf_span head = {routes->bytes.data + start[0], start[1] - start[0]};
    size_t piece_max = link->frame_max - AMQP_FRAME_OVERHEAD;
    size_t piece = hf_min(size, piece_max);

    uint8_t *at = hf_buf_extend(&link->out, head.size + AMQP_FRAME_HEAD_SIZE + BENCH_STAMP_SIZE);
    at = hf_put_span(at, head);
    uint64_t sequence = bench_ledger_send(&traffic->ledger, publisher->index, publisher->lane);
    bench_stamp stamp = {publisher->index, sequence * options->sample, sent_at};
    /* The properties come last, but for the end of their frame. */
    bench_properties_fill(&routes->properties, options, &stamp,
                          at - 1 - routes->properties.bytes.size);
    at = amqp_put_frame_head(at, AMQP_FRAME_BODY, BENCH_CHANNEL, piece);
    const uint8_t *body =
        bench_filler(traffic->pool, bench_stamp_write(at, stamp, publisher->lane));
    add_filler(link, (hf_span){body + BENCH_STAMP_SIZE, piece - BENCH_STAMP_SIZE});
    for (size_t done = piece; done < size; done += piece) {
        piece = hf_min(size - done, piece_max);
        at = hf_buf_extend(&link->out, AMQP_FRAME_HEAD_SIZE);
        amqp_put_frame_head(at, AMQP_FRAME_BODY, BENCH_CHANNEL, piece);
        add_filler(link, (hf_span){body + done, piece});
    }

    publisher->sent_at[publisher->sent++ & publisher->ring_mask] = sent_at;
    if (++publisher->route == routes->count) publisher->route = 0;
    if (++publisher->lane == traffic->ledger.lanes) publisher->lane = 0;
}

static uint64_t room(const bench_publisher *publisher) {
    if (publisher->link.congested) return 0;
    uint64_t window = publisher->link.loop->options->window - publisher->in_flight;
    uint64_t ring = publisher->ring_mask + 1 - (publisher->sent - publisher->oldest);
    return hf_min(hf_min(window, ring), publisher->quota);
}

static uint64_t next_due(const bench_publisher *publisher) {
    return publisher->started_at + (uint64_t)publisher->due_after;
}

/* Under a rate limit a message is stamped with the time it was due, so that a broker which holds
 * the publisher up is charged for the wait. */
static void send_batch(bench_publisher *publisher, uint64_t limit) {
    const bench_options *options = publisher->link.loop->options;
    uint64_t now = bench_clock(CLOCK_MONOTONIC);
    uint64_t count = 0;
    for (; count < limit; count++) {
        uint64_t due = options->rate > 0 ? next_due(publisher) : now;
        if (due > now || due >= publisher->stop_at) break;
        add_message(publisher, options->size, due);
        publisher->due_after += publisher->interval;
    }
    publisher->quota -= count;
    publisher->in_flight += count;
    publisher->traffic->unconfirmed += count;
    publisher->traffic->tally.published += count;
    bench_link_flush(&publisher->link);
}

uint64_t bench_publisher_pump(bench_publisher *publisher) {
    const bench_loop *loop = publisher->link.loop;
    bool paced = loop->options->rate > 0;
    uint64_t limit = room(publisher);
    if (limit > 0 && next_due(publisher) <= loop->now) {
        send_batch(publisher, hf_min(limit, BATCH_BYTES / (loop->options->size + 64) + 1));
    }
    /* A paced publisher that fell behind still sends all that was due. */
    if ((paced ? next_due(publisher) : loop->now) >= publisher->stop_at) publisher->quota = 0;
    if (room(publisher) == 0) return UINT64_MAX;
    uint64_t due = next_due(publisher);
    return due <= loop->now ? due : hf_max(due, loop->now + PAUSE_MIN_NS);
}
