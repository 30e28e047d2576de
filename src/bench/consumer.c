#include "bench/consumer.h"

#include <stdio.h>

#include "bench/topology.h"
#include "bench/traits.h"

/* A nack has the same fields, and its second bit, for requeueing, stays clear. */
static void send_answer(bench_consumer *consumer) {
    if (consumer->unacked == 0) return;
    hf_buf *out = bench_link_out(&consumer->link);
    size_t start =
        amqp_method_start(out, BENCH_CHANNEL, consumer->rejects ? AMQP_BASIC_NACK : AMQP_BASIC_ACK);
    hf_buf_add_u64(out, consumer->newest_tag);
    hf_buf_add_u8(out, consumer->unacked > 1);
    amqp_frame_finish(out, start);
    consumer->unacked = 0;
    consumer->answered_tag = consumer->newest_tag;
}

/* A key's order holds over all consumers; any other, on one subscription. */
static void check_order(bench_consumer *consumer, bool left_unacked) {
    const bench_options *options = consumer->link.loop->options;
    const bench_delivery *delivery = &consumer->delivery;
    const bench_stamp *stamp = &delivery->stamp;
    bench_faults *faults = &consumer->traffic->ledger.faults;
    uint64_t *highest =
        &delivery->subscription
             ->order[stamp->publisher * bench_grade_count(options) + bench_grade(options, stamp)];
    if (options->keys > 0) {
        bench_key_state *key =
            &consumer->traffic->keys[delivery->subscription->queue * bench_key_count(options) +
                                     bench_key(options, stamp)];
        faults->overlapped += key->answered_tag != NULL && *key->answered_tag < key->tag;
        key->answered_tag = &consumer->answered_tag;
        key->tag = left_unacked ? UINT64_MAX : delivery->tag;
        highest = &key->sequence;
    }
    faults->reordered += stamp->sequence < *highest;
    *highest = hf_max(*highest, stamp->sequence);
}

static void check_time(bench_consumer *consumer) {
    const bench_loop *loop = consumer->link.loop;
    const bench_stamp *stamp = &consumer->delivery.stamp;
    bench_traffic *traffic = consumer->traffic;
    uint64_t latency = (loop->now - stamp->sent_ns) & BENCH_TIME_MASK;
    bench_histogram_add(&traffic->tally.delivery_latency, latency);
    if (loop->options->delay_ms == 0) return;
    uint64_t delay = bench_delay_ms(loop->options, stamp) * BENCH_MILLISECOND;
    /* A TTL may count from the start of the millisecond in which the message arrived. */
    uint64_t slack = loop->options->via == BENCH_VIA_EXPIRY ? BENCH_MILLISECOND : 0;
    traffic->ledger.faults.early += latency + slack < delay;
    bench_histogram_add(&traffic->tally.lateness, hf_max(latency, delay) - delay);
}

/* Returns whether to ack it. */
static bool check_delivery(bench_consumer *consumer) {
    const bench_options *options = consumer->link.loop->options;
    bench_traffic *traffic = consumer->traffic;
    const bench_delivery *delivery = &consumer->delivery;
    bool left = options->leave_unacked > 0 && ++consumer->received % options->leave_unacked == 0;
    traffic->tally.delivered++;
    if (delivery->filler == NULL || !delivery->intact) traffic->ledger.faults.damaged++;
    if (delivery->filler == NULL) return !left;
    left |= delivery->stamp.sequence < options->stuck;
    if (bench_ledger_receive(&traffic->ledger, delivery->subscription->queue, &delivery->stamp)) {
        check_order(consumer, left);
    }
    /* A drain's send times come from another process, perhaps from before a reboot. */
    if (options->mode == BENCH_FLOW) check_time(consumer);
    return !left;
}

static void finish_delivery(bench_consumer *consumer) {
    const bench_options *options = consumer->link.loop->options;
    consumer->delivery.expected = AMQP_FRAME_METHOD;
    consumer->traffic->tally.rejected += consumer->rejects;
    if (!consumer->rejects && !check_delivery(consumer)) return;
    consumer->newest_tag = consumer->delivery.tag;
    /* A cumulative ack would take the deliveries that are to be left as well. */
    bool singly = options->leave_unacked > 0 || options->stuck > 0;
    if (++consumer->unacked == options->ack_every || singly) send_answer(consumer);
}

static const bench_subscription *find_subscription(const bench_consumer *consumer, hf_span tag) {
    size_t index = 0;
    for (size_t i = 0; i < tag.size; i++) index = index * 10 + (uint8_t)(tag.data[i] - '0');
    return index < consumer->subscriptions.count ? &consumer->subscriptions.items[index] : NULL;
}

/* Each of these three returns false for a frame that is not its own. */
static bool on_deliver(bench_consumer *consumer, hf_reader *fields) {
    bench_delivery *delivery = &consumer->delivery;
    if (hf_read_u32(fields) != AMQP_BASIC_DELIVER) return false;
    delivery->subscription = find_subscription(consumer, hf_read_str8(fields));
    delivery->tag = hf_read_u64(fields);
    consumer->traffic->tally.redelivered += hf_read_u8(fields) & 1;
    delivery->expected = AMQP_FRAME_HEADER;
    return !fields->failed && delivery->subscription != NULL;
}

static bool on_header(bench_consumer *consumer, hf_reader *fields) {
    bench_delivery *delivery = &consumer->delivery;
    (void)hf_read_u32(fields);
    delivery->size = hf_read_u64(fields);
    if (fields->failed) return false;
    delivery->received = 0;
    delivery->filler = NULL;
    delivery->intact = delivery->size == consumer->link.loop->options->size;
    delivery->expected = AMQP_FRAME_BODY;
    if (delivery->size == 0) finish_delivery(consumer);
    return true;
}

/* Takes the stamp's bytes off the front of `piece`; a broker may cut a body anywhere. */
static void take_stamp(bench_consumer *consumer, hf_reader *piece) {
    const bench_traffic *traffic = consumer->traffic;
    bench_delivery *delivery = &consumer->delivery;
    hf_span part = hf_read_span(piece, hf_min(piece->left, BENCH_STAMP_SIZE - delivery->received));
    const uint8_t *stamp = part.data;
    if (part.size < BENCH_STAMP_SIZE) {
        hf_put_span(delivery->stamp_bytes + delivery->received, part);
        stamp = delivery->stamp_bytes;
    }
    delivery->received += part.size;
    if (delivery->received < BENCH_STAMP_SIZE) return;
    uint64_t lane = bench_ledger_lane(&traffic->ledger, delivery->subscription->queue);
    delivery->filler = bench_stamp_read(stamp, traffic->pool, lane, &delivery->stamp);
}

static bool on_body(bench_consumer *consumer, hf_reader *piece) {
    bench_delivery *delivery = &consumer->delivery;
    if (piece->left > delivery->size - delivery->received) return false;
    if (delivery->received < BENCH_STAMP_SIZE && !consumer->rejects) take_stamp(consumer, piece);
    if (piece->left > 0 && delivery->filler != NULL && delivery->intact) {
        delivery->intact =
            memcmp(piece->next, delivery->filler + delivery->received, piece->left) == 0;
    }
    delivery->received += piece->left;
    if (delivery->received == delivery->size) finish_delivery(consumer);
    return true;
}

static void on_frame(bench_link *link, const amqp_frame *frame) {
    bench_consumer *consumer = HF_CONTAINER(link, bench_consumer, link);
    hf_reader fields = hf_reader_of(frame->payload);
    if (frame->type == consumer->delivery.expected && frame->channel == BENCH_CHANNEL) {
        if (frame->type == AMQP_FRAME_METHOD && on_deliver(consumer, &fields)) return;
        if (frame->type == AMQP_FRAME_HEADER && on_header(consumer, &fields)) return;
        if (frame->type == AMQP_FRAME_BODY && on_body(consumer, &fields)) return;
    }
    bench_client_frame(link, frame);
}

static void after_read(bench_link *link) {
    send_answer(HF_CONTAINER(link, bench_consumer, link));
}

bool bench_consumer_open(bench_consumer *consumer, bench_loop *loop, bench_traffic *traffic,
                         bool rejects) {
    static const bench_role role = {256 * HF_KIB, on_frame, after_read};
    *consumer = (bench_consumer){
        .traffic = traffic, .rejects = rejects, .delivery.expected = AMQP_FRAME_METHOD};
    return bench_client_open(&consumer->link, loop, &role);
}

void bench_consumer_free(bench_consumer *consumer) {
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        free(consumer->subscriptions.items[i].order);
    }
    free(consumer->subscriptions.items);
}

void bench_consumer_send_qos(bench_consumer *consumer) {
    bench_link *link = &consumer->link;
    size_t start = bench_request(link, AMQP_BASIC_QOS);
    hf_buf_add_u32(&link->out, 0);
    hf_buf_add_u16(&link->out, (uint16_t)link->loop->options->prefetch);
    hf_buf_add_u8(&link->out, 0);
    amqp_frame_finish(&link->out, start);
}

void bench_consumer_subscribe(bench_consumer *consumer, uint64_t queue) {
    bench_link *link = &consumer->link;
    const bench_options *options = link->loop->options;
    char tag[24];
    (void)snprintf(tag, sizeof tag, "%zu", consumer->subscriptions.count);
    uint64_t *order = hf_alloc(options->publishers * bench_grade_count(options) * sizeof *order);
    HF_VEC_PUSH(consumer->subscriptions, (bench_subscription){queue, order});

    size_t start = bench_request(link, AMQP_BASIC_CONSUME);
    hf_buf_add_u16(&link->out, 0);
    (consumer->rejects ? bench_add_entrance_name : bench_add_queue_name)(&link->out, options,
                                                                         queue);
    hf_buf_add_str8(&link->out, hf_span_of(tag));
    hf_buf_add_u8(&link->out, 0);
    hf_buf_add_u32(&link->out, 0);
    amqp_frame_finish(&link->out, start);
}
