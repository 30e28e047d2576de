#include "amqp/staging.h"

#include "amqp/errors.h"
#include "amqp/tx.h"

enum {
    TURN_MS = 1000
};

/* What failing the channel would free. */
static size_t unfinished_size(const amqp_channel *channel) {
    return channel->content.envelope.capacity + channel->content.body.capacity +
           (channel->tx != NULL ? amqp_tx_size(channel->tx) : 0);
}

static void end_turn(amqp_staging *staging) {
    staging->turn = NULL;
    for (hf_link *link; (link = hf_list_pop(&staging->waiting)) != NULL;) {
        amqp_connection_resume(HF_CONTAINER(link, amqp_connection, staging_link));
    }
}

void amqp_staging_recount(amqp_channel *channel) {
    amqp_server *server = amqp_server_of(channel);
    size_t before = channel->staged_size;
    channel->staged_size = unfinished_size(channel) + channel->backlog.capacity;
    server->staging.size += channel->staged_size - before;
    if (channel->staged_size < before &&
        (server->staging.turn == channel->connection || !amqp_staging_tight(server))) {
        end_turn(&server->staging);
    }
}

typedef struct {
    amqp_channel *heaviest;
    size_t size;
} holding;

static holding holding_of(const amqp_connection *connection) {
    holding total = {0};
    size_t heaviest_size = 0;
    HF_MAP_EACH (entry, &connection->channels) {
        amqp_channel *channel = HF_CONTAINER(entry, amqp_channel, entry);
        size_t size = unfinished_size(channel);
        total.size += size;
        if (size > heaviest_size) {
            heaviest_size = size;
            total.heaviest = channel;
        }
    }
    return total;
}

static void evict(amqp_server *server) {
    holding largest = {0};
    HF_LIST_EACH (link, &server->connections) {
        holding candidate = holding_of(HF_CONTAINER(link, amqp_connection, link));
        if (candidate.size > largest.size) largest = candidate;
    }
    if (largest.heaviest == NULL) return;
    amqp_channel_fail(largest.heaviest, AMQP_CONTENT_TOO_LARGE,
                      "unfinished messages and transactions fill the broker's %zu MiB for them, "
                      "and this connection holds the most",
                      AMQP_STAGING_MAX / HF_MIB);
}

bool amqp_staging_allows(amqp_channel *channel, const amqp_frame *frame) {
    amqp_connection *connection = channel->connection;
    amqp_server *server = connection->server;
    amqp_staging *staging = &server->staging;
    if (amqp_channel_parked(channel) || !amqp_content_would_stage(channel, frame)) return true;
    if (staging->turn == NULL) {
        staging->turn = connection;
        staging->turn_ends_ms = server->now_ms + TURN_MS;
    }
    if (staging->turn != connection) {
        hf_list_push(&staging->waiting, &connection->staging_link);
        return false;
    }
    if (staging->size > AMQP_STAGING_MAX) evict(server);
    return true;
}

void amqp_staging_forget(amqp_connection *connection) {
    amqp_staging *staging = &connection->server->staging;
    hf_list_remove(&connection->staging_link);
    if (staging->turn == connection) end_turn(staging);
}

void amqp_staging_tick(amqp_server *server) {
    if (server->now_ms >= server->staging.turn_ends_ms) end_turn(&server->staging);
}
