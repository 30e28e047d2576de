#include "bench/topology.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    REQUESTS_MAX = 1000,
    PASSIVE = 1,
    DURABLE = 2,
    SITES = 100,
};

/* Starts a short string; add its text, then pass the result to name_finish. */
static size_t name_start(hf_buf *out) {
    hf_buf_add_u8(out, 0);
    return out->size;
}

static void name_finish(hf_buf *out, size_t start) {
    HF_ASSERT(out->size - start <= UINT8_MAX);
    out->data[start - 1] = (uint8_t)(out->size - start);
}

void bench_add_queue_name(hf_buf *out, const bench_options *options, uint64_t queue) {
    size_t start = name_start(out);
    hf_buf_printf(out, "%s.%" PRIu64, options->name, queue);
    name_finish(out, start);
}

void bench_add_entrance_name(hf_buf *out, const bench_options *options, uint64_t queue) {
    size_t start = name_start(out);
    hf_buf_printf(out, "%s.%" PRIu64 ".entrance", options->name, queue);
    name_finish(out, start);
}

static bool has_exchange(const bench_options *options) {
    return options->routing != BENCH_DIRECT || options->via == BENCH_VIA_DELAY;
}

static const char *exchange_type(const bench_options *options) {
    if (options->via == BENCH_VIA_DELAY) return "x-delayed-message";
    return options->routing == BENCH_FANOUT ? "fanout" : "topic";
}

static void add_exchange_name(hf_buf *out, const bench_options *options) {
    size_t start = name_start(out);
    if (has_exchange(options)) {
        hf_buf_printf(out, "%s.%s", options->name, exchange_type(options));
    }
    name_finish(out, start);
}

/* The words before and after the two that tell the routes apart. A key is the first form, and
 * bindings take all four in turn, so each key matches exactly one binding. */
static const char *const topic_forms[][2] = {
    {"eu", "reading"}, {"eu", "*"}, {"*", "reading"}, {"eu", "#"}};

static void add_key(hf_buf *out, const bench_options *options, uint64_t route, size_t form) {
    if (options->routing == BENCH_DIRECT) {
        (bench_dead_letters(options) ? bench_add_entrance_name : bench_add_queue_name)(out, options,
                                                                                       route);
        return;
    }
    size_t start = name_start(out);
    if (options->routing == BENCH_TOPIC) {
        hf_buf_printf(out, "%s.site%" PRIu64 ".device%" PRIu64 ".%s", topic_forms[form][0],
                      route % SITES, route / SITES, topic_forms[form][1]);
    }
    name_finish(out, start);
}

uint64_t bench_route_count(const bench_options *options) {
    return options->routing == BENCH_FANOUT ? 1 : options->bindings;
}

void bench_add_route(hf_buf *out, const bench_options *options, uint64_t route) {
    add_exchange_name(out, options);
    add_key(out, options, route, 0);
}

/* Each adds the fields of request number `index`, after the reserved one that all begin with. */
typedef void add_fields(hf_buf *out, const bench_options *options, uint64_t index);

/* The entrances are numbered after the queues. */
static uint64_t queue_count(const bench_options *options) {
    return bench_dead_letters(options) ? 2 * options->queues : options->queues;
}

static void add_any_name(hf_buf *out, const bench_options *options, uint64_t index) {
    if (index < options->queues) {
        bench_add_queue_name(out, options, index);
    } else {
        bench_add_entrance_name(out, options, index - options->queues);
    }
}

static void add_entrance_arguments(hf_buf *fields, const bench_options *options, uint64_t queue) {
    char text[UINT8_MAX + 1];
    (void)snprintf(text, sizeof text, "%s.%" PRIu64, options->name, queue);
    bench_add_field(fields, hf_span_of("x-dead-letter-routing-key"), text);
    bench_add_field(fields, hf_span_of("x-dead-letter-exchange"), "");
    if (options->via != BENCH_VIA_EXPIRY) return;
    (void)snprintf(text, sizeof text, "%" PRIu64, options->delay_ms);
    bench_add_field(fields, hf_span_of("x-message-ttl"), text);
}

static void queue_delete(hf_buf *out, const bench_options *options, uint64_t index) {
    add_any_name(out, options, index);
    hf_buf_add_u8(out, 0);
}

static void queue_declare(hf_buf *out, const bench_options *options, uint64_t index) {
    add_any_name(out, options, index);
    hf_buf_add_u8(out, DURABLE);
    size_t start = bench_sized_start(out);
    bench_add_field(out, hf_span_of("x-queue-type"), options->queue_type);
    hf_buf_add(out, hf_buf_span(&options->queue_arguments));
    if (index >= options->queues) add_entrance_arguments(out, options, index - options->queues);
    bench_sized_finish(out, start);
}

static void queue_inspect(hf_buf *out, const bench_options *options, uint64_t index) {
    add_any_name(out, options, index);
    hf_buf_add_u8(out, PASSIVE);
    hf_buf_add_u32(out, 0);
}

static void exchange_delete(hf_buf *out, const bench_options *options, uint64_t index) {
    (void)index;
    add_exchange_name(out, options);
    hf_buf_add_u8(out, 0);
}

static void exchange_declare(hf_buf *out, const bench_options *options, uint64_t index) {
    (void)index;
    add_exchange_name(out, options);
    hf_buf_add_str8(out, hf_span_of(exchange_type(options)));
    hf_buf_add_u8(out, DURABLE);
    size_t start = bench_sized_start(out);
    if (options->via == BENCH_VIA_DELAY)
        bench_add_field(out, hf_span_of("x-delayed-type"), "direct");
    bench_sized_finish(out, start);
}

static void queue_bind(hf_buf *out, const bench_options *options, uint64_t index) {
    bench_add_queue_name(out, options, index % options->queues);
    add_exchange_name(out, options);
    /* Adding the row makes the forms vary under each site as well. */
    add_key(out, options, index, (index + index / SITES) % HF_COUNT(topic_forms));
    hf_buf_add_u8(out, 0);
    hf_buf_add_u32(out, 0);
}

static bool request_each(bench_link *link, amqp_method_id method, add_fields *add, uint64_t count) {
    for (uint64_t index = 0; index < count && bench_await(link->loop, REQUESTS_MAX); index++) {
        size_t start = bench_request(link, method);
        hf_buf_add_u16(&link->out, 0);
        add(&link->out, link->loop->options, index);
        amqp_frame_finish(&link->out, start);
    }
    return bench_await(link->loop, 0);
}

bool bench_topology_delete(bench_link *link) {
    const bench_options *options = link->loop->options;
    return request_each(link, AMQP_QUEUE_DELETE, queue_delete, queue_count(options)) &&
           (!has_exchange(options) || request_each(link, AMQP_EXCHANGE_DELETE, exchange_delete, 1));
}

static bool declare_queues(bench_link *link, add_fields *add, uint64_t *messages) {
    link->messages_found = 0;
    bool done = request_each(link, AMQP_QUEUE_DECLARE, add, queue_count(link->loop->options));
    *messages = link->messages_found;
    return done;
}

bool bench_topology_declare(bench_link *link, uint64_t *messages) {
    const bench_options *options = link->loop->options;
    if (!declare_queues(link, queue_declare, messages)) return false;
    return !has_exchange(options) ||
           (request_each(link, AMQP_EXCHANGE_DECLARE, exchange_declare, 1) &&
            request_each(link, AMQP_QUEUE_BIND, queue_bind, options->bindings));
}

bool bench_topology_count(bench_link *link, uint64_t *messages) {
    return declare_queues(link, queue_inspect, messages);
}
