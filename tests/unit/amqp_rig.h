/* amqp_rig.h: the AMQP layer on a simulated node, with clients whose bytes go through no socket.
 * For unit tests and the fuzzer. */
#pragma once

#include <stdarg.h>

#include "amqp/amqp.h"
#include "amqp/limits.h"
#include "amqp/table.h"
#include "amqp/wire.h"
#include "base/log.h"
#include "broker/state.h"
#include "sim/node.h"

enum {
    RIG_CLIENTS_MAX = 24
};

typedef struct {
    hf_stream stream;
    hf_buf sent;     /* And not yet consumed by the server. */
    hf_buf received; /* Whole frames, which the test empties at will. */
    bool connected, paused, closing;
    bool deaf;          /* It reads nothing. */
    unsigned frame_max; /* To ask for at the login. */
} rig_client;

typedef struct {
    sim_node node;
    hf_protocol *protocol;
    rig_client clients[RIG_CLIENTS_MAX];
} rig;

/* Repeatable, as a fuzzer needs, and different each time, as generated names do. */
static uint64_t rig_names_drawn;

static inline void rig_random(void *data, size_t size) {
    sim_random random = sim_random_of(rig_names_drawn++);
    sim_fill(&random, data, size);
}

static inline void rig_start(rig *self) {
    *self = (rig){0};
    rig_names_drawn = 0;
    hf_log_set_level(HF_LOG_NOTHING);
    sim_node_init(&self->node, 1);
    hf_error error;
    bool started = sim_node_start(&self->node, &error);
    HF_ASSERT(started);
    self->protocol = amqp_create(&(amqp_options){"holdfast", rig_random});
    amqp_set_broker(self->protocol, self->node.broker);
    self->protocol->tick(self->protocol, self->node.now_ms);
}

static inline void rig_on_flush(hf_stream *stream) {
    (void)stream;
}
static inline void rig_on_pause(hf_stream *stream, bool paused) {
    HF_CONTAINER(stream, rig_client, stream)->paused = paused;
}
static inline void rig_on_close(hf_stream *stream) {
    HF_CONTAINER(stream, rig_client, stream)->closing = true;
}

static inline void rig_accept(rig *self, rig_client *client) {
    static const hf_stream_ops ops = {rig_on_flush, rig_on_pause, rig_on_close};
    hf_buf_free(&client->received);
    *client = (rig_client){.stream = {.ops = &ops, .from_loopback = true}, .connected = true};
    self->protocol->accepted(self->protocol, &client->stream);
}

static inline void rig_disconnect(rig *self, rig_client *client) {
    hf_buf_free(&client->sent);
    if (!client->connected) return;
    client->connected = false;
    self->protocol->closed(&client->stream);
    hf_buf_free(&client->stream.out);
}

/* Lets the server take what it will of the client's bytes. The broker gets no turn. */
static inline bool rig_offer(rig *self, rig_client *client) {
    if (!client->connected || client->paused || client->closing || client->sent.size == 0) {
        return false;
    }
    size_t taken = self->protocol->receive(&client->stream, hf_buf_span(&client->sent));
    hf_buf_consume(&client->sent, taken);
    return taken > 0;
}

static inline bool rig_read(rig *self, rig_client *client) {
    hf_stream *stream = &client->stream;
    if (!client->connected) return false;
    HF_ASSERT(stream->flush_asked || stream->out.size == 0);
    bool reads = stream->flush_asked && !client->deaf;
    if (reads) {
        hf_buf_add(&client->received, hf_buf_span(&stream->out));
        stream->out.size = 0;
        stream->flush_asked = false;
        if (!client->closing) self->protocol->drained(stream);
    }
    if (!client->closing || (stream->flush_asked && !client->deaf)) return reads;
    rig_disconnect(self, client);
    return true;
}

/* Runs until nothing more happens while the clock stands still. */
static inline void rig_settle(rig *self) {
    for (int quiet_rounds = 0; quiet_rounds < 2; quiet_rounds++) {
        bool moved = false;
        for (size_t i = 0; i < RIG_CLIENTS_MAX; i++) moved |= rig_offer(self, &self->clients[i]);
        sim_node_settle(&self->node);
        for (size_t i = 0; i < RIG_CLIENTS_MAX; i++) moved |= rig_read(self, &self->clients[i]);
        if (moved) quiet_rounds = -1;
    }
}

static inline void rig_pass(rig *self, uint64_t duration_ms) {
    sim_node_pass(&self->node, duration_ms);
    self->protocol->tick(self->protocol, self->node.now_ms);
    rig_settle(self);
}

static inline void rig_fill_disk(rig *self, bool full) {
    sim_disk *disk = &self->node.disk;
    disk->taken = 0;
    if (full) disk->taken = sim_disk_available(disk) - self->node.sizes.disk_reserve * 3 / 4;
}

/* Ends every client, and checks that nothing is left out with one. */
static inline void rig_stop(rig *self) {
    rig_fill_disk(self, false);
    for (size_t i = 0; i < RIG_CLIENTS_MAX; i++) {
        rig_disconnect(self, &self->clients[i]);
        hf_buf_free(&self->clients[i].received);
    }
    rig_pass(self, 2000);
    HF_ASSERT(hf_broker_stats(self->node.broker).session_count == 0);
    HF_MAP_EACH (entry, &self->node.broker->queues) {
        HF_ASSERT(hf_queue_describe(HF_CONTAINER(entry, hf_queue, by_id)).out_count == 0);
    }
    amqp_destroy(self->protocol);
    sim_node_free(&self->node);
}

/* ---- What clients send ---- */

/* In `layout`, a digit takes an unsigned of that many bytes, s a text, T an empty table, and F
 * the fields of a table, as an hf_span. */
static inline void rig_method(rig_client *client, uint16_t channel, amqp_method_id method,
                              const char *layout, ...) {
    hf_buf *out = &client->sent;
    size_t start = amqp_method_start(out, channel, method);
    va_list values;
    va_start(values, layout);
    for (; *layout != '\0'; layout++) {
        if (*layout == 's') {
            hf_buf_add_str8(out, hf_span_of(va_arg(values, const char *)));
        } else if (*layout == 'F') {
            hf_buf_add_str32(out, va_arg(values, hf_span));
        } else if (*layout == 'T') {
            hf_buf_add_u32(out, 0);
        } else {
            uint8_t number[8];
            size_t size = (size_t)(*layout - '0');
            hf_put_u64(number, va_arg(values, unsigned));
            hf_buf_add(out, (hf_span){number + sizeof number - size, size});
        }
    }
    va_end(values);
    amqp_frame_finish(out, start);
}

static inline void rig_add_start_ok(hf_buf *out, const char *product) {
    const hf_span yes = hf_span_of("\1");
    size_t start = amqp_method_start(out, 0, AMQP_CONNECTION_START_OK);
    size_t properties = amqp_table_start(out);
    amqp_table_add(out, &(amqp_field){hf_span_of("product"), AMQP_TAG_TEXT, hf_span_of(product)});
    size_t capabilities = amqp_table_start_nested(out, "capabilities");
    amqp_table_add(out, &(amqp_field){hf_span_of("connection.blocked"), AMQP_TAG_BOOL, yes});
    amqp_table_add(out, &(amqp_field){hf_span_of("consumer_cancel_notify"), AMQP_TAG_BOOL, yes});
    amqp_table_finish(out, capabilities);
    amqp_table_finish(out, properties);
    hf_buf_add_str8(out, hf_span_of("ANONYMOUS"));
    hf_buf_add_str32(out, (hf_span){0});
    hf_buf_add_str8(out, hf_span_of("en_US"));
    amqp_frame_finish(out, start);
}

/* Sends the whole handshake, and opens channels 1 and 2. */
static inline void rig_log_in(rig_client *client, const char *product, unsigned heartbeat_seconds) {
    hf_buf_add(&client->sent,
               (hf_span){(const uint8_t *)AMQP_PROTOCOL_HEADER, AMQP_PROTOCOL_HEADER_SIZE});
    rig_add_start_ok(&client->sent, product);
    rig_method(client, 0, AMQP_CONNECTION_TUNE_OK, "242", 0, client->frame_max, heartbeat_seconds);
    rig_method(client, 0, AMQP_CONNECTION_OPEN, "ss1", "/", "", 0);
    rig_method(client, 1, AMQP_CHANNEL_OPEN, "s", "");
    rig_method(client, 2, AMQP_CHANNEL_OPEN, "s", "");
}

static inline void rig_content(rig_client *client, uint16_t channel, hf_span properties,
                               size_t body_size) {
    uint8_t *body = hf_alloc(body_size + 1);
    amqp_add_content(&client->sent, channel, properties, (hf_span){body, body_size},
                     AMQP_FRAME_MAX);
    free(body);
}

/* Takes the first frame off `frames`, which the server wrote. False at the end. */
static inline bool rig_next_frame(hf_reader *frames, amqp_frame *frame) {
    if (frames->left == 0) return false;
    amqp_parse_result parsed =
        amqp_frame_parse((hf_span){frames->next, frames->left}, frames->left, frame);
    HF_ASSERT(parsed == AMQP_PARSE_OK);
    hf_read_span(frames, frame->payload.size + AMQP_FRAME_OVERHEAD);
    return true;
}
