/* connection.h: one client's connection: its frames, flow control, clocks and end. */
#pragma once

#include "amqp/server.h"
#include "amqp/wire.h"

typedef enum {
    AMQP_AWAITING_HEADER,
    AMQP_STARTING,
    AMQP_TUNING,
    AMQP_OPENING,
    AMQP_RUNNING,
    AMQP_FINISHING, /* The client has closed or gone; parked channels work off their backlogs. */
    AMQP_SYNCING,   /* Close-ok waits until all that the client did is on disk. */
    AMQP_FAILED,    /* We sent close, and wait for close-ok. */
    AMQP_UNFRAMED,  /* We sent close, and cannot tell where frames start any more. */
    AMQP_ENDED,     /* The stream is closing. */
} amqp_connection_state;

/* Consumers that wait for the same thing. Those that got nothing last time are woken first. */
typedef struct {
    hf_list hungry, fed;
} amqp_line;

typedef struct {
    bool takes_cancel, takes_blocked, takes_login_failure;
    bool adjusts_prefetch; /* It expects basic.qos to reach consumers that are running. */
    bool holds_deliveries; /* For as long as it likes, unless a timeout is set. */
} amqp_client_traits;

struct amqp_connection {
    amqp_server *server;
    hf_link link;
    hf_stream *stream;
    bool orphaned; /* The client is gone, and `stream` is a stand-in of our own. */
    amqp_connection_state state;

    amqp_client_traits client;
    hf_buf user, vhost;
    hf_session *session;
    uint32_t frame_max, heartbeat_ms;
    uint16_t channel_max;

    hf_map channels;
    amqp_channel *recent_channel;
    size_t backlog_size;

    bool paused;
    size_t throttled_count; /* Channels that wait for the broker to admit a publish. */
    bool blocked;           /* Some do, and the disk is short. */
    bool replays_held;      /* Some backlog waits for the client to read. */
    size_t delivery_mark;   /* At most this much of what is unsent is deliveries. */
    amqp_line congested;
    hf_link staging_link;

    uint64_t heard_ms, spoke_ms, trimmed_ms;
    uint64_t deadline_ms; /* Of the handshake, or of the close-ok we wait for. */
    hf_waiter close_waiter;
};

/* ---- For the server ---- */

void amqp_connection_create(amqp_server *server, hf_stream *stream);
size_t amqp_connection_receive(amqp_connection *connection, hf_span bytes);
void amqp_connection_drained(amqp_connection *connection);
/* These three may destroy it. One that has lost its stream lives until its backlogs are done. */
void amqp_connection_lost(amqp_connection *connection);
void amqp_connection_tick(amqp_connection *connection);
void amqp_connection_shut_down(amqp_connection *connection);
void amqp_connection_destroy(amqp_connection *connection);

/* ---- Sending ---- */

static inline void amqp_connection_flush(amqp_connection *connection) {
    connection->spoke_ms = connection->server->now_ms;
    hf_stream_flush(connection->stream);
}
/* Sends the frame begun at `start` in the stream's buffer. */
static inline void amqp_connection_send(amqp_connection *connection, size_t start) {
    amqp_frame_finish(&connection->stream->out, start);
    amqp_connection_flush(connection);
}
/* Sends a method of the connection class that has no fields. */
void amqp_connection_signal(amqp_connection *connection, amqp_method_id method);

/* ---- Flow control ---- */

/* Deliveries do not count: a client that is blocked in a write of its own cannot read them. */
static inline bool amqp_connection_swamped(const amqp_connection *connection) {
    return hf_stream_unsent(connection->stream) >
           connection->delivery_mark + AMQP_UNSENT_REPLIES_MAX;
}
/* Has the frame that paused it offered again, which finds out whether it can go on. */
void amqp_connection_resume(amqp_connection *connection);
/* Brings `blocked` up to date, and tells the client of a change. */
void amqp_connection_review_blocked(amqp_connection *connection);

/* ---- Ending. Only amqp_connection_proceed and the server's calls free anything in use. ---- */

/* Takes nothing more from the client, and answers with close-ok when all before it is safe. */
void amqp_connection_finish(amqp_connection *connection);
/* Call when a channel has stopped being parked. May destroy the connection. */
void amqp_connection_proceed(amqp_connection *connection);
/* Gives back all that it holds in the broker, and enters `state`. */
void amqp_connection_release(amqp_connection *connection, amqp_connection_state state);
/* Releases it and closes the stream, with no further word. */
void amqp_connection_end(amqp_connection *connection);
