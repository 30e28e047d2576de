#include "amqp/annotate.h"

#include <inttypes.h>
#include <stdio.h>

#define COUNT_HEADER "x-delivery-count"
#define OFFSET_HEADER "x-stream-offset"
#define DEATHS_HEADER "x-death"

typedef struct {
    const char *queue, *reason, *exchange;
} death_names;

static const death_names in_history = {"queue", "reason", "exchange"};
static const death_names of_first = {"x-first-death-queue", "x-first-death-reason",
                                     "x-first-death-exchange"};
static const death_names of_last = {"x-last-death-queue", "x-last-death-reason",
                                    "x-last-death-exchange"};

static const char *const reason_names[HF_DEATH_REASON_COUNT] = {
    [HF_DEATH_REJECTED] = "rejected",
    [HF_DEATH_EXPIRED] = "expired",
    [HF_DEATH_OVERFLOW] = "maxlen",
    [HF_DEATH_DELIVERY_LIMIT] = "delivery_limit",
};

typedef struct {
    const hf_delivery *delivery;
    hf_notes notes;
    bool from_stream;
    hf_buf *headers;
    size_t size_max; /* Of `headers`. */
} annotation;

/* Takes back what was added from `start` on, if it does not fit. */
static bool keep_if_fits(const annotation *work, size_t start) {
    if (work->headers->size <= work->size_max) return true;
    work->headers->size = start;
    return false;
}

static void add_text(hf_buf *out, const char *name, hf_span text) {
    amqp_table_add(out, &(amqp_field){hf_span_of(name), AMQP_TAG_TEXT, text});
}

static void add_counter(const annotation *work, const char *name, uint8_t tag, uint64_t value) {
    size_t start = work->headers->size;
    amqp_table_add_number(work->headers, name, tag, value);
    keep_if_fits(work, start);
}

static void add_place(hf_buf *out, const death_names *names, const hf_death *death) {
    add_text(out, names->reason, hf_span_of(reason_names[death->reason]));
    add_text(out, names->queue, death->queue);
    add_text(out, names->exchange, death->exchange);
}

static void add_summary(const annotation *work, const death_names *names, const hf_death *death) {
    size_t start = work->headers->size;
    add_place(work->headers, names, death);
    keep_if_fits(work, start);
}

static void add_death(hf_buf *out, const hf_death *death) {
    hf_buf_add_u8(out, AMQP_TAG_TABLE);
    size_t table = amqp_table_start(out);
    if (death->ttl_ms != HF_NEVER) {
        char digits[sizeof "18446744073709551615"];
        (void)snprintf(digits, sizeof digits, "%" PRIu64, death->ttl_ms);
        add_text(out, "original-expiration", hf_span_of(digits));
    }
    amqp_table_add_number(out, "count", AMQP_TAG_LONG, death->count);
    add_place(out, &in_history, death);
    amqp_table_add_number(out, "time", AMQP_TAG_TIME, death->time_ms / 1000);
    size_t array = amqp_table_start_array(out, "routing-keys");
    for (hf_reader keys = hf_reader_of(death->keys); keys.left > 0;) {
        hf_buf_add_u8(out, AMQP_TAG_TEXT);
        hf_buf_add_str32(out, hf_read_str8(&keys));
    }
    amqp_table_finish(out, array);
    amqp_table_finish(out, table);
}

/* The newest deaths that fit. Applications read the first unguarded, so it is never empty. */
static void add_history(const annotation *work) {
    hf_buf *out = work->headers;
    size_t start = out->size;
    size_t array = amqp_table_start_array(out, DEATHS_HEADER);
    hf_reader deaths = hf_reader_of(work->notes.deaths);
    for (hf_death death; hf_deaths_next(&deaths, &death);) {
        size_t entry = out->size;
        add_death(out, &death);
        if (!keep_if_fits(work, entry)) break;
    }
    amqp_table_finish(out, array);
    if (out->size == array) out->size = start;
}

static void add_summaries(const annotation *work) {
    hf_reader deaths = hf_reader_of(work->notes.deaths);
    bool is_last = true;
    for (hf_death death; hf_deaths_next(&deaths, &death); is_last = false) {
        hf_death latest = death;
        latest.exchange = death.latest_exchange;
        if (is_last) add_summary(work, &of_last, &latest);
        if (death.is_first) add_summary(work, &of_first, &death);
    }
}

static bool is_among(hf_span name, const death_names *names) {
    return hf_span_is(name, names->queue) || hf_span_is(name, names->reason) ||
           hf_span_is(name, names->exchange);
}

/* A publisher's header gives way to what the broker knows. */
static bool is_replaced(const annotation *work, hf_span name) {
    if (hf_span_is(name, COUNT_HEADER)) return work->delivery->failure_count > 0;
    if (hf_span_is(name, OFFSET_HEADER)) return work->from_stream;
    if (hf_span_is(name, AMQP_DELAY_HEADER)) return work->notes.was_delayed;
    return work->notes.deaths.size > 0 && (hf_span_is(name, DEATHS_HEADER) ||
                                           is_among(name, &of_first) || is_among(name, &of_last));
}

/* Typed clients expect the width that they sent. */
static void add_served_delay(const annotation *work, hf_span published) {
    amqp_field header;
    if (!amqp_table_find(published, AMQP_DELAY_HEADER, &header)) return;
    uint64_t delay_ms = hf_min(amqp_delay_of(&header), HF_DURATION_MAX_MS);
    bool wide = header.tag == AMQP_TAG_LONG || delay_ms > INT32_MAX;
    add_counter(work, AMQP_DELAY_HEADER, wide ? AMQP_TAG_LONG : AMQP_TAG_INT, -delay_ms);
}

static void build_headers(const annotation *work, hf_span published) {
    const hf_delivery *delivery = work->delivery;
    work->headers->size = 0;
    hf_reader headers = hf_reader_of(published);
    for (amqp_field header; amqp_table_next(&headers, &header);) {
        if (!is_replaced(work, header.name)) amqp_table_add(work->headers, &header);
    }
    if (work->from_stream) add_counter(work, OFFSET_HEADER, AMQP_TAG_LONG, delivery->offset);
    if (delivery->failure_count > 0) {
        add_counter(work, COUNT_HEADER, AMQP_TAG_LONG, delivery->failure_count);
    }
    if (work->notes.was_delayed) add_served_delay(work, published);
    if (work->notes.deaths.size == 0) return;
    add_history(work);
    add_summaries(work);
}

/* A client may drop its connection at a frame that is too large, and would meet the message again
 * and again. So what the broker adds never makes it one. */
static size_t room_for_headers(const amqp_channel *channel, hf_span bytes,
                               const amqp_properties *properties) {
    size_t room = channel->connection->frame_max - AMQP_FRAME_OVERHEAD - AMQP_CONTENT_HEAD_SIZE;
    if (bytes.size > room) return SIZE_MAX;
    size_t length_size = properties->headers.data == NULL ? sizeof(uint32_t) : 0;
    return room - hf_min(room, bytes.size - properties->headers.size + length_size);
}

amqp_envelope amqp_annotate(const amqp_channel *channel, const hf_delivery *delivery,
                            bool from_stream) {
    amqp_scratch *scratch = &amqp_server_of(channel)->scratch;
    amqp_envelope published = amqp_envelope_open(delivery->message.envelope);
    annotation work = {delivery, hf_notes_read(delivery->message.notes), from_stream,
                       &scratch->headers, 0};
    const hf_notes *notes = &work.notes;
    bool has_died = notes->deaths.size > 0;
    if (!has_died && !notes->was_delayed && !notes->rerouted && !from_stream &&
        delivery->failure_count == 0) {
        return published;
    }
    hf_buf *out = &scratch->annotated;
    out->size = 0;
    hf_reader keys = hf_reader_of(notes->keys);
    hf_buf_add_str8(out, notes->rerouted ? notes->exchange : published.exchange);
    hf_buf_add_str8(out,
                    notes->rerouted && keys.left > 0 ? hf_read_str8(&keys) : published.routing_key);

    amqp_properties properties;
    amqp_properties_locate(published.properties, &properties);
    work.size_max = room_for_headers(channel, published.properties, &properties);
    build_headers(&work, properties.headers);
    amqp_changes changes = {.headers = work.headers, .drops_expiration = has_died};
    amqp_properties_rewrite(published.properties, &properties, &changes, out);
    return amqp_envelope_open(hf_buf_span(out));
}
