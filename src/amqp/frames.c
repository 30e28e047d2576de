/* frames.c: cuts what a connection receives into frames, and sends each where it belongs. */
#include <stdio.h>

#include "amqp/channel.h"
#include "amqp/errors.h"
#include "amqp/handshake.h"
#include "amqp/staging.h"

enum {
    QUOTED_OCTETS_MAX = 16
};

/* In RabbitMQ's words, which quote the payload as an Erlang binary. */
static void refuse_frame(amqp_connection *connection, const amqp_frame *frame, amqp_reply_code code,
                         const char *reason) {
    hf_buf octets = {0};
    for (size_t i = 0; i < hf_min(frame->payload.size, QUOTED_OCTETS_MAX); i++) {
        hf_buf_printf(&octets, "%s%u", i > 0 ? "," : "", frame->payload.data[i]);
    }
    amqp_connection_fail(connection, AMQP_NO_METHOD, code, "type %u, %s octets = <<%.*s>>%s%s",
                         frame->type, frame->payload.size > QUOTED_OCTETS_MAX ? "first 16" : "all",
                         HF_SPAN_ARG(hf_buf_span(&octets)), *reason != '\0' ? ": " : "", reason);
    hf_buf_free(&octets);
}

static void lose_framing(amqp_connection *connection, amqp_frame frame, amqp_parse_result why) {
    char reason[64];
    if (why == AMQP_PARSE_TOO_LARGE) {
        (void)snprintf(reason, sizeof reason, "{frame_too_large,%zu,%u}", frame.payload.size,
                       connection->frame_max - AMQP_FRAME_OVERHEAD);
        frame.payload.size = 0;
    } else {
        (void)snprintf(reason, sizeof reason, "{invalid_frame_end_marker,%u}",
                       frame.payload.data[frame.payload.size]);
    }
    if (connection->state != AMQP_FAILED)
        refuse_frame(connection, &frame, AMQP_FRAME_ERROR, reason);
    connection->state = AMQP_UNFRAMED;
    connection->deadline_ms = connection->server->now_ms + AMQP_UNFRAMED_TIMEOUT_MS;
}

static bool is_well_formed(const amqp_frame *frame) {
    switch (frame->type) {
    case AMQP_FRAME_METHOD:
        return frame->payload.size >= sizeof(uint32_t);
    case AMQP_FRAME_HEADER:
        return frame->payload.size >= AMQP_CONTENT_HEAD_SIZE;
    case AMQP_FRAME_HEARTBEAT:
        return frame->payload.size == 0;
    default:
        return frame->type == AMQP_FRAME_BODY;
    }
}

static void await_close_ok(amqp_connection *connection, const amqp_frame *frame) {
    if (frame->channel != 0 || frame->type != AMQP_FRAME_METHOD || !is_well_formed(frame)) return;
    uint32_t method = hf_load_u32(frame->payload.data);
    if (method == AMQP_CONNECTION_CLOSE) {
        amqp_connection_signal(connection, AMQP_CONNECTION_CLOSE_OK);
    }
    if (method == AMQP_CONNECTION_CLOSE || method == AMQP_CONNECTION_CLOSE_OK) {
        amqp_connection_end(connection);
    }
}

static bool pass_to_channel(amqp_connection *connection, const amqp_frame *frame) {
    amqp_channel *channel = connection->recent_channel;
    if (channel == NULL || channel->number != frame->channel) {
        channel = amqp_channel_for(connection, frame->channel);
        if (channel == NULL) return true;
        connection->recent_channel = channel;
    }
    if (amqp_staging_tight(connection->server) && !amqp_staging_allows(channel, frame))
        return false;
    return amqp_channel_receive(channel, frame);
}

/* False when the frame must wait in the stream. */
static bool take_frame(amqp_connection *connection, const amqp_frame *frame) {
    if (connection->state == AMQP_FAILED) {
        await_close_ok(connection, frame);
    } else if (amqp_connection_swamped(connection)) {
        return false;
    } else if (!is_well_formed(frame)) {
        refuse_frame(connection, frame, AMQP_FRAME_ERROR, "unknown_frame");
    } else if (frame->channel != 0 && frame->type != AMQP_FRAME_HEARTBEAT &&
               connection->state == AMQP_RUNNING) {
        return pass_to_channel(connection, frame);
    } else if (frame->channel == 0 && frame->type == AMQP_FRAME_METHOD) {
        amqp_handshake_method(connection, frame->payload);
    } else if (frame->channel != 0 || frame->type != AMQP_FRAME_HEARTBEAT) {
        refuse_frame(connection, frame, AMQP_UNEXPECTED_FRAME, "");
    }
    return true;
}

static bool wants_frames(const amqp_connection *connection) {
    return connection->state <= AMQP_RUNNING || connection->state == AMQP_FAILED;
}

size_t amqp_connection_receive(amqp_connection *connection, hf_span bytes) {
    hf_broker_read_clock(connection->server->broker);
    connection->heard_ms = connection->server->now_ms;
    size_t taken = 0;
    if (connection->state == AMQP_AWAITING_HEADER) {
        if (bytes.size < AMQP_PROTOCOL_HEADER_SIZE) return 0;
        taken = AMQP_PROTOCOL_HEADER_SIZE;
        amqp_handshake_begin(connection, (hf_span){bytes.data, taken});
    }
    while (taken < bytes.size && wants_frames(connection)) {
        amqp_frame frame;
        /* Like RabbitMQ, bear with clients that take frame_max for the size of the payload. */
        amqp_parse_result parsed =
            amqp_frame_parse((hf_span){bytes.data + taken, bytes.size - taken},
                             connection->frame_max + AMQP_FRAME_OVERHEAD, &frame);
        if (parsed == AMQP_PARSE_SHORT) return taken;
        if (parsed != AMQP_PARSE_OK) {
            lose_framing(connection, frame, parsed);
        } else if (take_frame(connection, &frame)) {
            taken += frame.payload.size + AMQP_FRAME_OVERHEAD;
        } else {
            connection->paused = true;
            connection->stream->ops->pause(connection->stream, true);
            return taken;
        }
    }
    return bytes.size;
}
