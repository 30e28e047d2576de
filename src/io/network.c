/* libuv says when a socket is ready, and the reads and writes are made here: its own streams
 * would read one socket up to 32 times in a turn, and need a request for each write. */
#include "io/network.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/list.h"
#include "io/connector.h"

#define READ_SIZE (256 * HF_KIB)      /* The most that one connection brings in per turn. */
#define COPIED_SIZE_MAX (16 * HF_KIB) /* Larger leftovers are added to where they are. */
#define CLOSING_MS 3000
#define LINGERING_MS 1000

typedef enum {
    OPEN,
    CLOSING,   /* Writing the rest of the output. Input is thrown away. */
    LINGERING, /* The protocol is done with it. Closing a socket that still gets input would reset
                * it, and the peer could lose our last frames; so wait for the peer's end. */
} phase;

typedef struct {
    hf_network *network;
    hf_listener *listener; /* NULL once closed. */
    hf_socket_use use;
    hf_protocol *protocol;
    hf_link link;
} port;

struct hf_network {
    hf_list ports;
    hf_dialer dialer;
    hf_protocol *peer_protocol;
    uv_timer_t tick;
    uint64_t quiet_until_ms;
    hf_list connections, resuming, flushing;
    uint8_t *shared; /* COPIED_SIZE_MAX + READ_SIZE bytes, for whichever connection is read. */
};

typedef struct {
    hf_stream stream;
    hf_network *network;
    hf_connector *connector; /* While it is being dialled. */
    int descriptor;          /* -1 until it is connected, and `poll` is unused so long. */
    uv_poll_t poll;
    int watched; /* The events that `poll` waits for. */
    phase phase;
    bool paused;
    bool hung_up;     /* The peer sends no more; what it sent may not have been read yet. */
    bool blocked;     /* The socket took less than it was given, and has not asked for more. */
    hf_buf leftover;  /* Received and not consumed. */
    hf_buf writing;   /* A former `out`, whose last `stream.writing_size` bytes are unsent. */
    size_t peak_size; /* The most that a buffer held since the last tick. */
    uint64_t deadline_ms;
    hf_link link, resume_link, flush_link;
} connection;

static connection *connection_of(hf_stream *stream) {
    return HF_CONTAINER(stream, connection, stream);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static bool wants_input(const connection *client) {
    return !client->paused || client->phase != OPEN;
}

/* A paused socket is still watched, until its peer hangs up, so that a reset ends it. */
static void watch(connection *client) {
    if (client->connector != NULL) return;
    int events = client->blocked ? UV_WRITABLE : 0;
    if (wants_input(client)) {
        events |= UV_READABLE;
    } else if (!client->hung_up) {
        events |= UV_DISCONNECT;
    }
    if (events != client->watched) HF_UV(uv_poll_start(&client->poll, events, on_ready));
    client->watched = events;
}

/* ---- Ending ---- */

static void enter(connection *client, phase next, uint64_t duration_ms) {
    client->phase = next;
    client->deadline_ms = uv_now(client->network->tick.loop) + duration_ms;
    hf_list_remove(&client->resume_link);
}

static void leave_protocol(connection *client) {
    enter(client, LINGERING, LINGERING_MS);
    client->stream.protocol->closed(&client->stream);
    hf_list_remove(&client->flush_link);
    hf_buf_free(&client->stream.out);
    hf_buf_free(&client->writing);
    hf_buf_free(&client->leftover);
}

static void end(connection *client) {
    if (client->phase != LINGERING) leave_protocol(client);
    hf_list_remove(&client->link);
    if (client->descriptor < 0) {
        if (client->connector != NULL) hf_connect_cancel(client->connector);
        free(client);
        return;
    }
    hf_handle_close_and_free(&client->poll, client);
    close(client->descriptor);
}

/* ---- Writing ---- */

/* One system call for the rest of `writing` and all of `out`. False when the socket is dead. */
static bool send_some(connection *client) {
    hf_stream *stream = &client->stream;
    if (hf_stream_unsent(stream) == 0) return true;
    client->peak_size = hf_max(client->peak_size, stream->out.size);
    struct iovec parts[2] = {{0}, {stream->out.data, stream->out.size}};
    if (stream->writing_size > 0) {
        size_t written = client->writing.size - stream->writing_size;
        parts[0] = (struct iovec){client->writing.data + written, stream->writing_size};
    }
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = HF_COUNT(parts)};
    ssize_t result = sendmsg(client->descriptor, &message, MSG_NOSIGNAL);
    if (result < 0 && errno != EAGAIN && errno != EINTR) return false;

    size_t sent = result < 0 ? 0 : (size_t)result;
    if (sent < stream->writing_size) {
        stream->writing_size -= sent;
        return true;
    }
    stream->writing_size = hf_stream_unsent(stream) - sent;
    client->writing.size = 0;
    if (stream->writing_size > 0) {
        hf_buf spare = client->writing;
        client->writing = stream->out;
        stream->out = spare;
    }
    stream->out.size = 0;
    return true;
}

static void flush(connection *client) {
    if (client->descriptor < 0) {
        if (client->phase != OPEN && client->stream.out.size == 0) end(client);
        return;
    }
    if (!send_some(client)) {
        end(client);
        return;
    }
    client->stream.flush_asked = client->stream.out.size > 0;
    client->blocked = client->stream.writing_size > 0;
    if (client->blocked || (client->watched & UV_WRITABLE) || client->phase != OPEN) watch(client);
    if (client->blocked) return;
    if (client->phase == OPEN) {
        client->stream.protocol->drained(&client->stream);
    } else {
        shutdown(client->descriptor, SHUT_WR);
        leave_protocol(client);
    }
}

bool hf_network_flush(hf_network *network) {
    bool busy = network->flushing.first != NULL || network->resuming.first != NULL;
    hf_list batch = {0}; /* What the callbacks ask for waits for the next turn. */
    hf_list_move(&network->flushing, &batch);
    for (hf_link *link; (link = hf_list_pop(&batch)) != NULL;) {
        flush(HF_CONTAINER(link, connection, flush_link));
    }
    return busy;
}

/* ---- Reading ---- */

static void stream_close(hf_stream *stream);

/* A stream that changes hands is a client's, even if it runs between two nodes. So it must not keep
 * a descriptor that was spared for peers. */
static void admit_as_client(connection *client) {
    if (client->descriptor < hf_first_reserved_descriptor(HF_FOR_CLIENTS)) return;
    stream_close(&client->stream);
    hf_warn_of_refusal(&client->network->quiet_until_ms, uv_now(client->poll.loop), "tunnelled",
                       HF_NO_DESCRIPTORS);
}

/* Returns how much was consumed. A protocol that takes the stream over gets the rest unasked. */
static size_t offer(connection *client, hf_span bytes) {
    const hf_protocol *protocol = client->stream.protocol;
    size_t consumed = protocol->receive(&client->stream, bytes);
    HF_ASSERT(consumed <= bytes.size);
    bool passed_on = client->stream.protocol != protocol;
    if (passed_on) admit_as_client(client);
    if (consumed == bytes.size) {
        hf_list_remove(&client->resume_link);
    } else if (passed_on && client->phase == OPEN && !client->paused) {
        hf_list_push(&client->network->resuming, &client->resume_link);
    }
    return consumed;
}

static void offer_leftover(connection *client) {
    hf_buf *leftover = &client->leftover;
    client->peak_size = hf_max(client->peak_size, leftover->size);
    hf_buf_consume(leftover, offer(client, hf_buf_span(leftover)));
}

/* Offers the leftover followed by `size` new bytes, which lie at COPIED_SIZE_MAX in `shared`. */
static void offer_shared(connection *client, size_t size) {
    hf_buf *leftover = &client->leftover;
    uint8_t *start = client->network->shared + COPIED_SIZE_MAX - leftover->size;
    hf_span bytes = {start, leftover->size + size};
    hf_put_span(start, hf_buf_span(leftover));
    leftover->size = 0;
    size_t consumed = offer(client, bytes);
    if (consumed == bytes.size) return;
    hf_buf_add(leftover, (hf_span){start + consumed, bytes.size - consumed});
    client->peak_size = hf_max(client->peak_size, leftover->size);
}

/* False when the peer has gone. */
static bool receive(connection *client) {
    bool in_place = client->phase == OPEN && client->leftover.size > COPIED_SIZE_MAX;
    uint8_t *room = in_place ? hf_buf_reserve(&client->leftover, READ_SIZE)
                             : client->network->shared + COPIED_SIZE_MAX;
    ssize_t size = recv(client->descriptor, room, READ_SIZE, 0);
    if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
    if (in_place) {
        client->leftover.size += (size_t)size;
        offer_leftover(client);
    } else if (client->phase == OPEN) {
        offer_shared(client, (size_t)size);
    }
    return true;
}

void hf_network_resume(hf_network *network) {
    hf_list batch = {0};
    hf_list_move(&network->resuming, &batch);
    for (hf_link *link; (link = hf_list_pop(&batch)) != NULL;) {
        offer_leftover(HF_CONTAINER(link, connection, resume_link));
    }
}

/* ---- What the protocol asks for ---- */

static void stream_flush(hf_stream *stream) {
    connection *client = connection_of(stream);
    if (client->blocked || client->phase == LINGERING || client->flush_link.list != NULL) return;
    hf_list_push(&client->network->flushing, &client->flush_link);
}

/* A pause is mostly over before more input comes, so the socket stays watched until some does. */
static void stream_pause(hf_stream *stream, bool paused) {
    connection *client = connection_of(stream);
    if (client->phase != OPEN || client->paused == paused) return;
    client->paused = paused;
    hf_list_remove(&client->resume_link);
    if (paused) return;
    if (client->leftover.size > 0) hf_list_push(&client->network->resuming, &client->resume_link);
    watch(client);
}

static void stream_close(hf_stream *stream) {
    connection *client = connection_of(stream);
    if (client->phase != OPEN) return;
    enter(client, CLOSING, CLOSING_MS);
    watch(client);
    stream_flush(stream);
}

/* ---- Events ---- */

static void on_ready(uv_poll_t *poll, int status, int events) {
    connection *client = HF_CONTAINER(poll, connection, poll);
    if (status < 0) {
        /* A reset, after which libuv stops watching. What came before it can still be read. */
        client->watched = 0;
        if (!wants_input(client)) {
            end(client);
            return;
        }
        watch(client);
        events = UV_READABLE;
    }
    if (events & UV_WRITABLE) {
        client->blocked = false;
        stream_flush(&client->stream);
    }
    if (events & UV_DISCONNECT) client->hung_up = true;
    if (!(events & (UV_READABLE | UV_DISCONNECT)) || client->resume_link.list != NULL) return;
    if (!wants_input(client)) {
        watch(client);
    } else if (!receive(client)) {
        if (client->phase != LINGERING) send_some(client); /* It may only have stopped writing. */
        end(client);
    }
}

static connection *add_connection(hf_network *network, hf_protocol *protocol) {
    static const hf_stream_ops ops = {stream_flush, stream_pause, stream_close};
    connection *client = hf_alloc(sizeof *client);
    client->network = network;
    client->descriptor = -1;
    client->stream.ops = &ops;
    client->stream.protocol = protocol;
    hf_list_push(&network->connections, &client->link);
    return client;
}

static void attach(connection *client, int descriptor) {
    client->descriptor = descriptor;
    HF_UV(uv_poll_init_socket(client->network->tick.loop, &client->poll, descriptor));
    watch(client);
}

static void on_accept(void *context, int descriptor, const struct sockaddr *peer,
                      socklen_t peer_size) {
    (void)peer_size;
    const port *entrance = context;
    connection *client = add_connection(entrance->network, entrance->protocol);
    client->stream.from_loopback = hf_address_is_loopback(peer);
    hf_address_format(peer, client->stream.peer, sizeof client->stream.peer);
    attach(client, descriptor);
    entrance->protocol->accepted(entrance->protocol, &client->stream);
}

static void on_connected(void *context, int descriptor) {
    connection *client = context;
    client->connector = NULL;
    if (descriptor < 0) {
        end(client);
        return;
    }
    attach(client, descriptor);
    if (client->stream.flush_asked || client->phase != OPEN) stream_flush(&client->stream);
}

static hf_stream *dial(hf_dialer *dialer, const char *address) {
    hf_network *network = HF_CONTAINER(dialer, hf_network, dialer);
    HF_ASSERT(network->peer_protocol != NULL);
    connection *client = add_connection(network, network->peer_protocol);
    snprintf(client->stream.peer, sizeof client->stream.peer, "%s", address);
    client->connector = hf_connect(network->tick.loop, address, on_connected, client);
    return &client->stream;
}

/* A busy connection keeps its buffers, and a quiet one gives them back. */
static void trim(hf_buf *buf, size_t peak_size) {
    if (buf->capacity / 4 <= hf_max(peak_size, buf->size)) return;
    hf_buf smaller = {0};
    if (buf->size > 0) hf_buf_add(&smaller, hf_buf_span(buf));
    hf_buf_free(buf);
    *buf = smaller;
}

static void on_tick(uv_timer_t *tick) {
    hf_network *network = HF_CONTAINER(tick, hf_network, tick);
    uint64_t now_ms = uv_now(tick->loop);
    HF_LIST_EACH (link, &network->ports) {
        hf_protocol *protocol = HF_CONTAINER(link, port, link)->protocol;
        protocol->tick(protocol, now_ms);
    }
    HF_LIST_EACH (link, &network->connections) {
        connection *client = HF_CONTAINER(link, connection, link);
        trim(&client->stream.out, client->peak_size);
        trim(&client->writing, client->peak_size);
        trim(&client->leftover, client->peak_size);
        client->peak_size = 0;
        if (client->phase != OPEN && now_ms >= client->deadline_ms) end(client);
    }
}

/* ---- Life cycle ---- */

hf_network *hf_network_create(uv_loop_t *loop) {
    hf_network *network = hf_alloc(sizeof *network);
    network->dialer.dial = dial;
    network->shared = hf_realloc(NULL, COPIED_SIZE_MAX + READ_SIZE);
    HF_UV(uv_timer_init(loop, &network->tick));
    HF_UV(uv_timer_start(&network->tick, on_tick, HF_TICK_MS, HF_TICK_MS));
    return network;
}

void hf_network_listen(hf_network *network, hf_listener *listener, hf_socket_use use,
                       hf_protocol *protocol) {
    port *entrance = hf_alloc(sizeof *entrance);
    *entrance = (port){.network = network, .listener = listener, .use = use, .protocol = protocol};
    hf_list_push(&network->ports, &entrance->link);
    if (use == HF_FOR_PEERS) network->peer_protocol = protocol;
    protocol->tick(protocol, uv_now(network->tick.loop));
    hf_listener_start(listener, use, on_accept, entrance);
}

hf_dialer *hf_network_dialer(hf_network *network) {
    return &network->dialer;
}

void hf_network_stop_listening(hf_network *network, hf_socket_use use) {
    HF_LIST_EACH (link, &network->ports) {
        port *entrance = HF_CONTAINER(link, port, link);
        if (entrance->use != use) continue;
        hf_listener_close(entrance->listener);
        entrance->listener = NULL;
    }
}

bool hf_network_empty(const hf_network *network) {
    return network->connections.first == NULL;
}

void hf_network_close(hf_network *network) {
    HF_ASSERT(hf_network_empty(network));
    HF_LIST_EACH (link, &network->ports) {
        port *entrance = HF_CONTAINER(link, port, link);
        hf_listener_close(entrance->listener);
        free(entrance);
    }
    free(network->shared);
    hf_handle_close_and_free(&network->tick, network);
}
