#include "cluster/tunnels.h"

#include "cluster/addresses.h"
#include "cluster/leadership.h"

enum {
    WAIT_MS_MAX = 5000,
    REDIAL_MS = 20,
    /* For the other end's last words to come through. */
    GRACE_MS = 250,
    GUEST_GRACE_MS = 1000,
};

#define UNSENT_MAX (512 * HF_KIB)

typedef struct {
    hf_gateway *gateway;
    hf_link link;
    hf_stream *client, *upstream;
    hf_wire *wire; /* Until it becomes `upstream`. */
    const hf_peer *leader;
    uint64_t dial_at_ms, deadline_ms;
} tunnel;

typedef struct {
    hf_stream *stream;
    uintptr_t key;
    const hf_peer *via;
    hf_entry entry;
} guest;

/* ---- From here to the leader ---- */

static void end_tunnel(tunnel *self, const hf_stream *closed) {
    hf_stream *ends[] = {self->client, self->upstream};
    for (size_t i = 0; i < HF_COUNT(ends); i++) {
        if (ends[i] == NULL) continue;
        ends[i]->connection = NULL;
        if (ends[i] != closed) ends[i]->ops->close(ends[i]);
    }
    if (self->wire != NULL) hf_wire_close(self->wire);
    hf_list_remove(&self->link);
    free(self);
}

static hf_stream *other_end(const hf_stream *stream) {
    const tunnel *self = stream->connection;
    return stream == self->client ? self->upstream : self->client;
}

static size_t pass_on(hf_stream *stream, hf_span bytes) {
    if (stream->connection == NULL) return bytes.size;
    hf_stream *other = other_end(stream);
    if (other != NULL) {
        hf_buf_add(&other->out, bytes);
        hf_stream_flush(other);
    }
    if (other == NULL || hf_stream_unsent(other) > UNSENT_MAX) stream->ops->pause(stream, true);
    return other != NULL ? bytes.size : 0;
}

static void passed_on(hf_stream *stream) {
    hf_stream *other = stream->connection != NULL ? other_end(stream) : NULL;
    if (other != NULL) other->ops->pause(other, false);
}

static void end_closed(hf_stream *stream) {
    if (stream->connection != NULL) end_tunnel(stream->connection, stream);
}

static void serve_here(const hf_gateway *gateway, hf_stream *stream) {
    stream->protocol = gateway->served;
    gateway->served->accepted(gateway->served, stream);
}

static void admit(hf_protocol *door, hf_stream *stream) {
    hf_gateway *gateway = HF_CONTAINER(door, hf_gateway, door);
    hf_node *node = gateway->node;
    if (hf_node_serves(node)) {
        serve_here(gateway, stream);
        return;
    }
    tunnel *self = hf_alloc(sizeof *self);
    *self =
        (tunnel){gateway, .client = stream, .deadline_ms = hf_node_read_clock(node) + WAIT_MS_MAX};
    stream->connection = self;
    hf_list_push(&node->waiting_tunnels, &self->link);
}

static void dial(hf_node *node, tunnel *self, const hf_peer *leader) {
    const char *address = hf_address_of(node, leader->id);
    if (address == NULL) return;
    hf_introduction ours = hf_introduction_to(node, leader->id);
    ours.service = (uint8_t)self->gateway->service;
    ours.from_loopback = self->client->from_loopback;
    memcpy(ours.client, self->client->peer, sizeof ours.client);
    self->leader = leader;
    self->dial_at_ms = node->now_ms + REDIAL_MS;
    self->wire = hf_wire_dial(&node->wires, address, &ours);
    self->wire->owner = self;
}

void hf_tunnel_established(hf_wire *wire) {
    tunnel *self = wire->owner;
    self->wire = NULL;
    self->upstream = hf_wire_release(wire);
    self->upstream->protocol = &self->gateway->door;
    self->upstream->connection = self;
    self->deadline_ms = HF_NEVER;
    self->client->ops->pause(self->client, false);
    hf_list_remove(&self->link);
    hf_list_push(&self->gateway->node->tunnels, &self->link);
}

void hf_tunnel_lost(hf_wire *wire) {
    ((tunnel *)wire->owner)->wire = NULL;
}

void hf_tunnels_turn(hf_node *node) {
    const hf_peer *leader = node->waiting_tunnels.first != NULL ? hf_leadership_server(node) : NULL;
    HF_LIST_EACH (link, &node->waiting_tunnels) {
        tunnel *self = HF_CONTAINER(link, tunnel, link);
        if (hf_node_serves(node)) {
            const hf_gateway *gateway = self->gateway;
            hf_stream *client = self->client;
            self->client = NULL;
            end_tunnel(self, NULL);
            serve_here(gateway, client);
            client->ops->pause(client, false);
        } else if (node->now_ms >= self->deadline_ms || node->stopping) {
            end_tunnel(self, NULL);
        } else if (self->wire != NULL && self->leader != leader) {
            hf_wire_close(self->wire);
            self->wire = NULL;
        } else if (self->wire == NULL && leader != NULL && node->now_ms >= self->dial_at_ms) {
            dial(node, self, leader);
        }
    }
}

void hf_tunnels_close(hf_node *node) {
    HF_LIST_EACH (link, &node->waiting_tunnels) end_tunnel(HF_CONTAINER(link, tunnel, link), NULL);
    HF_LIST_EACH (link, &node->tunnels) end_tunnel(HF_CONTAINER(link, tunnel, link), NULL);
}

/* ---- From a follower to here ---- */

static hf_gateway *gateway_behind(const hf_stream *stream) {
    return HF_CONTAINER(stream->protocol, hf_gateway, backdoor);
}

static hf_span key_of(const uintptr_t *key) {
    return (hf_span){(const uint8_t *)key, sizeof *key};
}

static size_t guest_receive(hf_stream *stream, hf_span bytes) {
    return gateway_behind(stream)->served->receive(stream, bytes);
}

static void guest_drained(hf_stream *stream) {
    gateway_behind(stream)->served->drained(stream);
}

static void guest_closed(hf_stream *stream) {
    hf_gateway *gateway = gateway_behind(stream);
    uintptr_t key = (uintptr_t)stream;
    hf_entry *entry = hf_map_find(&gateway->node->guests, key_of(&key));
    hf_map_remove(&gateway->node->guests, entry);
    free(HF_CONTAINER(entry, guest, entry));
    gateway->served->closed(stream);
}

void hf_tunnel_welcome(hf_node *node, hf_wire *wire) {
    hf_introduction theirs = wire->theirs;
    hf_gateway *gateway = &node->gateways[theirs.service];
    hf_stream *stream = hf_wire_release(wire);
    guest *self = hf_alloc(sizeof *self);
    *self = (guest){stream, (uintptr_t)stream, .via = hf_peer_find(node, theirs.from)};
    hf_map_add(&node->guests, &self->entry, key_of(&self->key));
    stream->from_loopback = theirs.from_loopback;
    memcpy(stream->peer, theirs.client, sizeof stream->peer);
    stream->protocol = &gateway->backdoor;
    gateway->served->accepted(gateway->served, stream);
}

/* ---- Both ---- */

void hf_tunnels_tick(hf_node *node) {
    const hf_peer *leader = hf_leadership_server(node);
    HF_LIST_EACH (link, &node->tunnels) {
        tunnel *self = HF_CONTAINER(link, tunnel, link);
        self->deadline_ms =
            self->leader == leader ? HF_NEVER : hf_min(self->deadline_ms, node->now_ms + GRACE_MS);
        if (node->now_ms >= self->deadline_ms) end_tunnel(self, NULL);
    }
    /* Behind a node that is cut off, they would hold their deliveries until a heartbeat is missed.
     */
    HF_MAP_EACH (entry, &node->guests) {
        const guest *self = HF_CONTAINER(entry, guest, entry);
        if (self->via->wire == NULL && node->now_ms - self->via->lost_ms >= GUEST_GRACE_MS)
            self->stream->ops->close(self->stream);
    }
    for (size_t i = 0; i < HF_SERVICE_COUNT; i++) {
        hf_protocol *served = node->gateways[i].served;
        if (served != NULL) served->tick(served, node->now_ms);
    }
}

/* The node ticks by its own clock, and closes the streams as it stops. */
static void ignore_tick(hf_protocol *door, uint64_t now_ms) {
    (void)door, (void)now_ms;
}

static void close_waiting(hf_protocol *door) {
    hf_tunnels_close(HF_CONTAINER(door, hf_gateway, door)->node);
}

hf_protocol *hf_node_gateway(hf_node *node, hf_service service, hf_protocol *protocol) {
    node->gateways[service] = (hf_gateway){
        node,
        service,
        protocol,
        {admit, pass_on, passed_on, end_closed, ignore_tick, close_waiting},
        {.receive = guest_receive, .drained = guest_drained, .closed = guest_closed},
    };
    return &node->gateways[service].door;
}
