/* amqp_steps.h: the steps that unit tests on the AMQP rig share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "unit/amqp_rig.h"

enum {
    DURABLE = 2,
    NO_ACK = 2,
    GLOBAL = 1,
};

static inline int set_up(void **state) {
    *state = hf_alloc(sizeof(rig));
    rig_start(*state);
    return 0;
}

static inline int tear_down(void **state) {
    rig_stop(*state);
    free(*state);
    return 0;
}

static inline rig_client *connect_as(rig *self, const char *product, unsigned heartbeat_seconds) {
    rig_client *client = self->clients;
    while (client->connected) client++;
    rig_accept(self, client);
    rig_log_in(client, product, heartbeat_seconds);
    rig_settle(self);
    client->received.size = 0;
    return client;
}

static inline rig_client *connect(rig *self) {
    return connect_as(self, "test", 0);
}

static inline void declare(rig_client *client, const char *queue) {
    rig_method(client, 1, AMQP_QUEUE_DECLARE, "2s1T", 0, queue, DURABLE);
}

static inline void publish(rig_client *client, uint16_t channel, const char *queue,
                           size_t body_size) {
    rig_method(client, channel, AMQP_BASIC_PUBLISH, "2ss1", 0, "", queue, 0);
    rig_content(client, channel, (hf_span){(const uint8_t *)"\0", 2}, body_size);
}

static inline void fill(rig *self, const char *queue, size_t count, size_t body_size) {
    rig_client *client = connect(self);
    declare(client, queue);
    rig_settle(self);
    while (count-- > 0) {
        publish(client, 1, queue, body_size);
        rig_settle(self);
    }
    rig_disconnect(self, client);
}

/* The consumer's tag is its queue's name. */
static inline void consume(rig_client *client, uint16_t channel, const char *queue, unsigned bits) {
    rig_method(client, channel, AMQP_BASIC_CONSUME, "2ss1T", 0, queue, queue, bits);
}

/* Counts the methods received whose fields start with `prefix`. */
static inline size_t count_with(const rig_client *client, amqp_method_id method,
                                const char *prefix) {
    size_t count = 0;
    hf_reader frames = hf_reader_of(hf_buf_span(&client->received));
    for (amqp_frame frame; rig_next_frame(&frames, &frame);) {
        hf_reader fields = hf_reader_of(frame.payload);
        count += frame.type == AMQP_FRAME_METHOD && hf_read_u32(&fields) == method &&
                 hf_span_starts_with(hf_read_rest(&fields), prefix);
    }
    return count;
}

static inline size_t count_of(const rig_client *client, amqp_method_id method) {
    return count_with(client, method, "");
}

static inline hf_stats stats_of(const rig *self) {
    return hf_broker_stats(self->node.broker);
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
