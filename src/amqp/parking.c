/* parking.c: runs a channel's frames in order, and keeps them while the channel waits. */
#include "amqp/channel.h"
#include "amqp/methods.h"
#include "amqp/staging.h"

bool amqp_channel_await(amqp_channel *channel, hf_ticket ticket) {
    return hf_broker_await(amqp_broker_of(channel), ticket, &channel->waiter) == HF_DONE;
}

static void set_throttled(amqp_channel *channel, bool throttled) {
    if (channel->throttled == throttled) return;
    channel->throttled = throttled;
    if (throttled) {
        channel->connection->throttled_count++;
    } else {
        channel->connection->throttled_count--;
    }
    amqp_connection_review_blocked(channel->connection);
}

bool amqp_channel_admit(amqp_channel *channel, size_t size) {
    if (hf_broker_admit(amqp_broker_of(channel), size, &channel->waiter) == HF_DONE) return true;
    set_throttled(channel, true);
    return false;
}

void amqp_channel_send_held(amqp_channel *channel) {
    channel->answer_ticket = 0;
    amqp_confirms_flush(&channel->confirms);
    if (channel->held_answer.size == 0) return;
    hf_buf_add(amqp_channel_out(channel), hf_buf_span(&channel->held_answer));
    amqp_connection_flush(channel->connection);
    channel->held_answer.size = 0;
}

void amqp_channel_answer(amqp_channel *channel, hf_ticket ticket, size_t start, bool no_wait) {
    hf_buf *out = amqp_channel_out(channel);
    amqp_frame_finish(out, start);
    if (!no_wait)
        hf_buf_add(&channel->held_answer, (hf_span){out->data + start, out->size - start});
    out->size = start;

    channel->answer_ticket = hf_max(channel->answer_ticket, ticket);
    if (hf_broker_committed(amqp_broker_of(channel), channel->answer_ticket)) {
        amqp_channel_send_held(channel);
    } else {
        /* A failure can come from outside, while the channel waits for something else. */
        hf_waiter_cancel(&channel->waiter);
        amqp_channel_await(channel, channel->answer_ticket);
    }
}

void amqp_channel_send_after(amqp_channel *channel, hf_ticket ticket, size_t start) {
    amqp_channel_answer(channel, ticket, start, false);
}

static void await_close_ok(amqp_channel *channel, const amqp_frame *frame) {
    if (frame->type != AMQP_FRAME_METHOD) return;
    uint32_t method = hf_load_u32(frame->payload.data);
    if (method == AMQP_CHANNEL_CLOSE) amqp_channel_signal(channel, AMQP_CHANNEL_CLOSE_OK);
    if (method == AMQP_CHANNEL_CLOSE_OK) channel->state = AMQP_CHANNEL_UNUSED;
}

/* False when the frame has to be run again after the wake. */
static bool run(amqp_channel *channel, const amqp_frame *frame) {
    if (channel->state == AMQP_CHANNEL_FAILED) {
        await_close_ok(channel, frame);
    } else if (frame->type == AMQP_FRAME_METHOD &&
               channel->content.expected == AMQP_EXPECT_METHOD) {
        amqp_method_dispatch(channel, frame->payload);
    } else {
        amqp_content_receive(channel, frame);
    }
    return !hf_waiter_armed(&channel->waiter) || channel->answer_ticket != 0;
}

static bool keep(amqp_channel *channel, const amqp_frame *frame) {
    amqp_connection *connection = channel->connection;
    /* The journal catches up within moments, so copying the flood would gain nothing. */
    bool wait_is_brief = channel->throttled && !connection->blocked;
    if (wait_is_brief || connection->backlog_size >= AMQP_BACKLOG_MAX ||
        amqp_staging_tight(connection->server)) {
        return false;
    }
    hf_span whole = {frame->payload.data - AMQP_FRAME_HEAD_SIZE,
                     frame->payload.size + AMQP_FRAME_OVERHEAD};
    hf_buf_add(&channel->backlog, whole);
    connection->backlog_size += whole.size;
    amqp_staging_recount(channel);
    return true;
}

static void destroy_if_unused(amqp_channel *channel) {
    if (channel->state == AMQP_CHANNEL_UNUSED && !amqp_channel_parked(channel)) {
        amqp_channel_destroy(channel);
    }
}

bool amqp_channel_receive(amqp_channel *channel, const amqp_frame *frame) {
    if (amqp_channel_parked(channel) || !run(channel, frame)) return keep(channel, frame);
    destroy_if_unused(channel);
    return true;
}

static bool may_replay(amqp_channel *channel) {
    amqp_connection *connection = channel->connection;
    if (connection->state > AMQP_FINISHING || hf_waiter_armed(&channel->waiter)) return false;
    if (!amqp_connection_swamped(connection)) return true;
    connection->replays_held = true;
    return false;
}

void amqp_channel_replay(amqp_channel *channel) {
    hf_buf *backlog = &channel->backlog;
    while (channel->replayed_size < backlog->size && may_replay(channel)) {
        hf_span rest = {backlog->data + channel->replayed_size,
                        backlog->size - channel->replayed_size};
        amqp_frame frame;
        amqp_parse_result parsed = amqp_frame_parse(rest, rest.size, &frame);
        HF_ASSERT(parsed == AMQP_PARSE_OK);
        if (!run(channel, &frame)) break;
        channel->replayed_size += frame.payload.size + AMQP_FRAME_OVERHEAD;
        channel->connection->backlog_size -= frame.payload.size + AMQP_FRAME_OVERHEAD;
    }
    if (channel->replayed_size > backlog->size / 2) {
        hf_buf_consume(backlog, channel->replayed_size);
        channel->replayed_size = 0;
        if (backlog->size == 0) amqp_buf_reset(backlog);
        amqp_staging_recount(channel);
    }
    destroy_if_unused(channel);
}

void amqp_channel_wake(hf_waiter *waiter) {
    amqp_channel *channel = HF_CONTAINER(waiter, amqp_channel, waiter);
    amqp_connection *connection = channel->connection;
    set_throttled(channel, false);
    if (channel->answer_ticket != 0) {
        if (!amqp_channel_await(channel, channel->answer_ticket)) return;
        amqp_channel_send_held(channel);
    }
    amqp_channel_replay(channel);
    amqp_connection_proceed(connection);
}
