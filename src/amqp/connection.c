/* connection.c: a connection's life: its clocks, its flow control and the ways it ends. */
#include "amqp/connection.h"

#include "amqp/channel.h"
#include "amqp/consumer.h"
#include "amqp/errors.h"
#include "amqp/staging.h"
#include "amqp/timeout.h"
#include "base/log.h"

enum {
    IDLE_MS = 2 * HF_TICK_MS
};

static void each_channel(amqp_connection *connection, void (*action)(amqp_channel *)) {
    HF_MAP_EACH (entry, &connection->channels) action(HF_CONTAINER(entry, amqp_channel, entry));
}

void amqp_connection_signal(amqp_connection *connection, amqp_method_id method) {
    amqp_connection_send(connection, amqp_method_start(&connection->stream->out, 0, method));
}

static void answer_close(hf_waiter *waiter) {
    amqp_connection *connection = HF_CONTAINER(waiter, amqp_connection, close_waiter);
    each_channel(connection, amqp_channel_send_held);
    amqp_connection_signal(connection, AMQP_CONNECTION_CLOSE_OK);
    amqp_connection_end(connection);
}

void amqp_connection_create(amqp_server *server, hf_stream *stream) {
    amqp_connection *connection = hf_alloc(sizeof *connection);
    connection->server = server;
    connection->stream = stream;
    connection->frame_max = AMQP_FRAME_MAX_BEFORE_TUNE;
    connection->deadline_ms = server->now_ms + AMQP_HANDSHAKE_TIMEOUT_MS + HF_TICK_MS;
    connection->close_waiter.wake = answer_close;
    hf_list_push(&server->connections, &connection->link);
    stream->connection = connection;
}

void amqp_connection_resume(amqp_connection *connection) {
    if (!connection->paused) return;
    connection->paused = false;
    connection->heard_ms = connection->server->now_ms;
    connection->stream->ops->pause(connection->stream, false);
}

static bool waits_for_disk(const amqp_connection *connection) {
    return connection->throttled_count > 0 && hf_broker_disk_short(connection->server->broker);
}

void amqp_connection_review_blocked(amqp_connection *connection) {
    bool blocked = waits_for_disk(connection);
    if (blocked == connection->blocked) return;
    connection->blocked = blocked;
    /* The wait may be long now, so let the other channels' acknowledgements through. */
    amqp_connection_resume(connection);
    if (!connection->client.takes_blocked) return;
    hf_buf *out = &connection->stream->out;
    size_t start =
        amqp_method_start(out, 0, blocked ? AMQP_CONNECTION_BLOCKED : AMQP_CONNECTION_UNBLOCKED);
    if (blocked) hf_buf_add_str8(out, hf_span_of("low on disk"));
    amqp_connection_send(connection, start);
}

static void release_held_replays(amqp_connection *connection) {
    if (!connection->replays_held) return;
    connection->replays_held = false;
    each_channel(connection, amqp_channel_replay);
}

void amqp_connection_drained(amqp_connection *connection) {
    connection->delivery_mark =
        hf_min(connection->delivery_mark, hf_stream_unsent(connection->stream));
    amqp_line_wake(&connection->congested);
    if (amqp_connection_swamped(connection)) return;
    release_held_replays(connection);
    amqp_connection_proceed(connection);
}

void amqp_connection_release(amqp_connection *connection, amqp_connection_state state) {
    connection->state = state;
    each_channel(connection, amqp_channel_abandon);
    if (connection->session != NULL) hf_session_close(connection->session);
    connection->session = NULL;
    hf_waiter_cancel(&connection->close_waiter);
    amqp_staging_forget(connection);
}

void amqp_connection_end(amqp_connection *connection) {
    if (connection->state == AMQP_ENDED) return;
    amqp_connection_release(connection, AMQP_ENDED);
    connection->paused = false;
    connection->stream->ops->close(connection->stream);
}

void amqp_connection_destroy(amqp_connection *connection) {
    amqp_connection_release(connection, AMQP_ENDED);
    each_channel(connection, amqp_channel_destroy);
    if (connection->orphaned) {
        hf_buf_free(&connection->stream->out);
        free(connection->stream);
    }
    hf_buf_free(&connection->user);
    hf_buf_free(&connection->vhost);
    hf_list_remove(&connection->link);
    free(connection);
}

static void sync_before_close_ok(amqp_connection *connection) {
    hf_broker *broker = connection->server->broker;
    amqp_connection_release(connection, AMQP_SYNCING);
    if (hf_broker_await(broker, hf_broker_barrier(broker), &connection->close_waiter) == HF_DONE) {
        answer_close(&connection->close_waiter);
    }
}

void amqp_connection_finish(amqp_connection *connection) {
    connection->state = AMQP_FINISHING;
    if (connection->backlog_size == 0) sync_before_close_ok(connection);
}

void amqp_connection_proceed(amqp_connection *connection) {
    amqp_connection_resume(connection);
    if (connection->state == AMQP_FINISHING && connection->backlog_size > 0) return;
    if (connection->orphaned) {
        amqp_connection_destroy(connection);
    } else if (connection->state == AMQP_FINISHING) {
        sync_before_close_ok(connection);
    }
}

static void discard_output(hf_stream *stream) {
    hf_buf_free(&stream->out);
    stream->flush_asked = false;
}

static void orphan(amqp_connection *connection) {
    /* It is never paused, as nothing is received on it. */
    static const hf_stream_ops nowhere = {.flush = discard_output, .close = discard_output};
    hf_stream *stand_in = hf_alloc(sizeof *stand_in);
    stand_in->ops = &nowhere;
    memcpy(stand_in->peer, connection->stream->peer, sizeof stand_in->peer);
    connection->stream = stand_in;
    connection->orphaned = true;
    connection->paused = false;
}

void amqp_connection_lost(amqp_connection *connection) {
    orphan(connection);
    if (connection->state == AMQP_RUNNING) connection->state = AMQP_FINISHING;
    release_held_replays(connection);
    amqp_connection_proceed(connection);
}

void amqp_connection_shut_down(amqp_connection *connection) {
    if (connection->orphaned) {
        amqp_connection_destroy(connection);
        return;
    }
    if (connection->state > AMQP_AWAITING_HEADER && connection->state < AMQP_FAILED) {
        amqp_connection_fail(connection, AMQP_NO_METHOD, AMQP_CONNECTION_FORCED,
                             "broker forced connection closure with reason 'shutdown'");
    }
    amqp_connection_end(connection);
}

static void time_out(amqp_connection *connection, const char *what) {
    hf_log(HF_LOG_WARNING, "amqp %s: closing: %s", connection->stream->peer, what);
    amqp_connection_end(connection);
}

static void keep_heartbeat(amqp_connection *connection) {
    uint64_t now_ms = connection->server->now_ms;
    uint64_t interval_ms = connection->heartbeat_ms;
    if (interval_ms == 0) return;
    connection->heard_ms += connection->server->stalled_ms;
    if (!connection->paused && now_ms - connection->heard_ms > 2 * interval_ms + HF_TICK_MS) {
        time_out(connection, "missed heartbeats");
    } else if (now_ms - connection->spoke_ms >= interval_ms / 2 &&
               hf_stream_unsent(connection->stream) == 0) {
        hf_buf *out = &connection->stream->out;
        size_t start = out->size;
        amqp_put_frame_head(hf_buf_extend(out, AMQP_FRAME_HEAD_SIZE), AMQP_FRAME_HEARTBEAT, 0, 0);
        amqp_connection_send(connection, start);
    }
}

static void trim_if_idle(amqp_connection *connection) {
    uint64_t now_ms = connection->server->now_ms;
    uint64_t active_ms = hf_max(connection->heard_ms, connection->spoke_ms);
    if (now_ms - active_ms < IDLE_MS || connection->trimmed_ms > active_ms) return;
    connection->trimmed_ms = now_ms;
    each_channel(connection, amqp_channel_trim);
}

void amqp_connection_tick(amqp_connection *connection) {
    bool overdue = connection->server->now_ms >= connection->deadline_ms;
    if (connection->orphaned) {
        /* Its deliveries and exclusive queues must not wait for the disk to be cleared. */
        if (waits_for_disk(connection)) amqp_connection_destroy(connection);
    } else if (connection->state < AMQP_RUNNING) {
        if (overdue) time_out(connection, "the handshake took too long");
    } else if (connection->state >= AMQP_FAILED) {
        if (overdue) amqp_connection_end(connection);
    } else {
        amqp_connection_review_blocked(connection);
        if (connection->state == AMQP_RUNNING) each_channel(connection, amqp_timeout_check);
        trim_if_idle(connection);
        keep_heartbeat(connection);
    }
}
