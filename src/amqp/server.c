#include "amqp/server.h"

#include "amqp/connection.h"
#include "amqp/staging.h"

/* Beyond this the process itself stood still, as in a paused virtual machine. */
enum {
    TICK_GAP_MAX_MS = 2 * HF_TICK_MS
};

static amqp_server *server_of(hf_protocol *protocol) {
    return HF_CONTAINER(protocol, amqp_server, protocol);
}

static void free_scratch(amqp_server *server) {
    amqp_scratch *scratch = &server->scratch;
    amqp_codec_trim(&server->codec);
    hf_buf_free(&scratch->attributes);
    hf_buf_free(&scratch->headers);
    hf_buf_free(&scratch->envelope);
    hf_buf_free(&scratch->annotated);
    hf_buf_free(&scratch->spare_body);
    free(scratch->keys.items);
    *scratch = (amqp_scratch){0};
}

static void each_connection(amqp_server *server, void (*action)(amqp_connection *)) {
    HF_LIST_EACH (link, &server->connections) action(HF_CONTAINER(link, amqp_connection, link));
}

static void accepted(hf_protocol *protocol, hf_stream *stream) {
    amqp_connection_create(server_of(protocol), stream);
}

static size_t receive(hf_stream *stream, hf_span bytes) {
    return amqp_connection_receive(stream->connection, bytes);
}

static void drained(hf_stream *stream) {
    if (stream->connection != NULL) amqp_connection_drained(stream->connection);
}

static void closed(hf_stream *stream) {
    if (stream->connection != NULL) amqp_connection_lost(stream->connection);
}

static void tick(hf_protocol *protocol, uint64_t now_ms) {
    amqp_server *server = server_of(protocol);
    uint64_t gap_ms = now_ms - server->now_ms;
    server->stalled_ms = gap_ms - hf_min(gap_ms, TICK_GAP_MAX_MS);
    server->now_ms = now_ms;
    each_connection(server, amqp_connection_tick);
    amqp_staging_tick(server);
    free_scratch(server);
}

static void shut_down(hf_protocol *protocol) {
    each_connection(server_of(protocol), amqp_connection_shut_down);
}

hf_protocol *amqp_create(const amqp_options *options) {
    amqp_server *server = hf_alloc(sizeof *server);
    server->protocol = (hf_protocol){accepted, receive, drained, closed, tick, shut_down};
    server->options = *options;
    amqp_codec_init(&server->codec);
    return &server->protocol;
}

/* The stream outlives the connection, and is left with nothing that leads to the broker. */
static void disown(amqp_connection *connection) {
    HF_ASSERT(connection->orphaned || connection->state == AMQP_ENDED);
    connection->stream->connection = NULL;
    amqp_connection_destroy(connection);
}

void amqp_set_broker(hf_protocol *protocol, hf_broker *broker) {
    amqp_server *server = server_of(protocol);
    each_connection(server, disown);
    server->broker = broker;
    if (broker != NULL) hf_broker_set_codec(broker, HF_ENCODING_AMQP, &server->codec.base);
}

void amqp_destroy(hf_protocol *protocol) {
    if (protocol == NULL) return;
    amqp_server *server = server_of(protocol);
    each_connection(server, amqp_connection_destroy);
    HF_ASSERT(server->staging.size == 0);
    free_scratch(server);
    free(server);
}
