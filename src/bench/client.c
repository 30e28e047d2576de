#include "bench/client.h"

#include <stdio.h>

enum {
    FRAME_MIN = 4096,
    HANDSHAKES_MAX = 32, /* More at once would overflow a small listen queue. */
    REPLY_SUCCESS = 200,
};

bool bench_await(bench_loop *loop, uint64_t pending) {
    while (loop->replies_due > pending && bench_loop_turn(loop, UINT64_MAX)) continue;
    return !loop->failed;
}

size_t bench_request(bench_link *link, amqp_method_id method) {
    link->loop->replies_due++;
    uint16_t channel = method == AMQP_CONNECTION_CLOSE ? 0 : BENCH_CHANNEL;
    return amqp_method_start(bench_link_out(link), channel, method);
}

bool bench_client_open(bench_link *link, bench_loop *loop, const bench_role *role) {
    if (!bench_await(loop, HANDSHAKES_MAX) || !bench_link_open(link, loop, role)) return false;
    hf_buf_add(bench_link_out(link),
               (hf_span){(const uint8_t *)AMQP_PROTOCOL_HEADER, AMQP_PROTOCOL_HEADER_SIZE});
    loop->replies_due++;
    return true;
}

bool bench_client_close_all(bench_loop *loop) {
    HF_LIST_EACH (node, &loop->links) {
        bench_link *link = HF_CONTAINER(node, bench_link, in_links);
        size_t start = bench_request(link, AMQP_CONNECTION_CLOSE);
        hf_buf_add_u16(&link->out, REPLY_SUCCESS);
        hf_buf_add_str8(&link->out, hf_span_of("done"));
        hf_buf_add_u32(&link->out, 0);
        amqp_frame_finish(&link->out, start);
    }
    return bench_await(loop, 0);
}

static void add_key(hf_buf *out, const char *key, char type) {
    hf_buf_add_str8(out, hf_span_of(key));
    hf_buf_add_u8(out, (uint8_t)type);
}

static void add_client_properties(hf_buf *out) {
    static const char *const capabilities[] = {"authentication_failure_close", "basic.nack",
                                               "connection.blocked", "consumer_cancel_notify",
                                               "publisher_confirms"};
    size_t properties = bench_sized_start(out);
    add_key(out, "product", 'S');
    hf_buf_add_str32(out, hf_span_of("holdfast bench"));
    add_key(out, "capabilities", 'F');
    size_t table = bench_sized_start(out);
    for (size_t i = 0; i < HF_COUNT(capabilities); i++) {
        add_key(out, capabilities[i], 't');
        hf_buf_add_u8(out, 1);
    }
    bench_sized_finish(out, table);
    bench_sized_finish(out, properties);
}

static void log_in(bench_link *link) {
    const bench_options *options = link->loop->options;
    hf_buf *out = bench_link_out(link);
    size_t start = amqp_method_start(out, 0, AMQP_CONNECTION_START_OK);
    add_client_properties(out);
    hf_buf_add_str8(out, hf_span_of("PLAIN"));
    size_t response = bench_sized_start(out);
    hf_buf_add_u8(out, 0);
    hf_buf_add(out, hf_span_of(options->user));
    hf_buf_add_u8(out, 0);
    hf_buf_add(out, hf_span_of(options->password));
    bench_sized_finish(out, response);
    hf_buf_add_str8(out, hf_span_of("en_US"));
    amqp_frame_finish(out, start);
}

static void tune(bench_link *link, hf_reader *fields) {
    const bench_options *options = link->loop->options;
    uint16_t channel_max = hf_read_u16(fields);
    uint32_t frame_max = hf_read_u32(fields);
    if (frame_max != 0) link->frame_max = hf_max(hf_min(frame_max, BENCH_FRAME_MAX), FRAME_MIN);
    link->tuned = true;

    hf_buf *out = bench_link_out(link);
    size_t start = amqp_method_start(out, 0, AMQP_CONNECTION_TUNE_OK);
    hf_buf_add_u16(out, channel_max);
    hf_buf_add_u32(out, (uint32_t)link->frame_max);
    hf_buf_add_u16(out, (uint16_t)options->heartbeat);
    amqp_frame_finish(out, start);

    start = amqp_method_start(out, 0, AMQP_CONNECTION_OPEN);
    hf_buf_add_str8(out, hf_span_of(options->vhost));
    hf_buf_add_u16(out, 0);
    amqp_frame_finish(out, start);
}

static void open_channel(bench_link *link) {
    size_t start = amqp_method_start(bench_link_out(link), BENCH_CHANNEL, AMQP_CHANNEL_OPEN);
    hf_buf_add_u8(&link->out, 0);
    amqp_frame_finish(&link->out, start);
}

static void report_close(bench_loop *loop, const char *what, hf_reader *fields) {
    unsigned code = hf_read_u16(fields);
    hf_span text = hf_read_str8(fields);
    bench_loop_fail(loop, "the broker closed the %s: %u %.*s", what, code, HF_SPAN_ARG(text));
}

static void note_blocked(bench_loop *loop, hf_span reason) {
    if (reason.size == 0) reason = hf_span_of("no reason given");
    (void)snprintf(loop->blocked_by, sizeof loop->blocked_by, "%.*s", HF_SPAN_ARG(reason));
    loop->times_blocked++;
}

static void count_reply(bench_loop *loop) {
    if (loop->replies_due == 0) {
        bench_loop_fail(loop, "the broker answered a request that was not made");
    } else {
        loop->replies_due--;
    }
}

void bench_client_frame(bench_link *link, const amqp_frame *frame) {
    bench_loop *loop = link->loop;
    if (frame->type != AMQP_FRAME_METHOD) {
        bench_loop_fail(loop, "the broker sent a frame of type %u out of turn", frame->type);
        return;
    }
    hf_reader fields = hf_reader_of(frame->payload);
    uint32_t method = hf_read_u32(&fields);
    switch (method) {
    case AMQP_CONNECTION_START:
        log_in(link);
        break;
    case AMQP_CONNECTION_TUNE:
        tune(link, &fields);
        break;
    case AMQP_CONNECTION_OPEN_OK:
        open_channel(link);
        break;
    case AMQP_CONNECTION_BLOCKED:
        note_blocked(loop, hf_read_str8(&fields));
        break;
    case AMQP_CONNECTION_UNBLOCKED:
        loop->blocked_by[0] = '\0';
        break;
    case AMQP_CONNECTION_CLOSE:
        report_close(loop, "connection", &fields);
        break;
    case AMQP_CHANNEL_CLOSE:
        report_close(loop, "channel", &fields);
        break;
    case AMQP_BASIC_CANCEL:
        bench_loop_fail(loop, "the broker cancelled a consumer");
        break;
    case AMQP_CONNECTION_CLOSE_OK:
        count_reply(loop);
        bench_link_close(link);
        break;
    case AMQP_QUEUE_DECLARE_OK:
        (void)hf_read_str8(&fields);
        link->messages_found += hf_read_u32(&fields);
        count_reply(loop);
        break;
    case AMQP_CHANNEL_OPEN_OK:
    case AMQP_EXCHANGE_DECLARE_OK:
    case AMQP_EXCHANGE_DELETE_OK:
    case AMQP_QUEUE_BIND_OK:
    case AMQP_QUEUE_DELETE_OK:
    case AMQP_BASIC_QOS_OK:
    case AMQP_BASIC_CONSUME_OK:
    case AMQP_CONFIRM_SELECT_OK:
        count_reply(loop);
        break;
    default:
        bench_loop_fail(loop, "the broker sent method %u.%u out of turn", method >> 16,
                        method & 0xffff);
    }
    if (fields.failed) bench_loop_fail(loop, "the broker sent a method that is cut short");
}
