#include "cluster/peers.h"

#include "base/log.h"
#include "cluster/addresses.h"
#include "cluster/calls.h"
#include "cluster/consensus.h"
#include "cluster/copy.h"
#include "cluster/sender.h"
#include "cluster/source.h"
#include "cluster/status.h"
#include "cluster/tunnels.h"

enum {
    REDIAL_MS = 100,
    REDIAL_AFTER_REFUSAL_MS = 3000,
};

#define OTHER_CLUSTER "the two nodes are each of another cluster"

static hf_node *node_of(const hf_wires *wires) {
    return HF_CONTAINER(wires, hf_node, wires);
}

static hf_peer *open_peer(hf_node *node, uint16_t id) {
    hf_peer *peer = hf_peer_find(node, id);
    if (peer != NULL || id == node->options.id) return peer;
    peer = hf_alloc(sizeof *peer);
    peer->node = node;
    peer->id = id;
    hf_list_push(&node->peers, &peer->link);
    return peer;
}

static bool is_tunnel(const hf_wire *wire) {
    return (wire->dialed ? wire->ours : wire->theirs).service != 0;
}

static bool of_another_cluster(const hf_node *node, uint64_t cluster_id) {
    return cluster_id != 0 && node->identity.cluster_id != 0 &&
           cluster_id != node->identity.cluster_id;
}

static const char *vet(hf_wire *wire) {
    hf_node *node = node_of(wire->wires);
    const hf_introduction *theirs = &wire->theirs;
    if (of_another_cluster(node, theirs->cluster_id)) return OTHER_CLUSTER;
    if (theirs->from == node->options.id || theirs->from == 0)
        return "the two nodes have the same id";
    if (theirs->to != node->options.id) return "the address in --peers is that of another node";
    if (node->stopping && node->phase == HF_CLOSING) return "";
    if (wire->dialed) return NULL;
    wire->ours = hf_introduction_to(node, theirs->from);
    if (!is_tunnel(wire)) return NULL;
    bool served =
        theirs->service < HF_SERVICE_COUNT && node->gateways[theirs->service].served != NULL;
    return served && hf_node_serves(node) &&
                   hf_members_find(&node->members, theirs->from) != NULL &&
                   hf_peer_find(node, theirs->from) != NULL
               ? NULL
               : "";
}

/* Whatever was on its way over the wire may be lost. */
static void forget_wire(hf_peer *peer) {
    hf_node *node = peer->node;
    uint64_t needed_address = peer->sender.needed_address;
    peer->wire = NULL;
    peer->lost_ms = node->now_ms;
    peer->status = (hf_node_status){0};
    hf_buf_free(&peer->entry_parts);
    hf_sender_reset(&peer->sender);
    peer->sender.needed_address = needed_address;
    hf_source_end(peer);
    if (node->copy.source == peer) hf_copy_abandon(node);
    if (node->called == peer) node->called = NULL;
}

/* When both have dialed, both ends keep the wire that the lower id did. */
static bool replaces(const hf_wire *newer, const hf_wire *older) {
    return newer->theirs.boot_id != older->theirs.boot_id || newer->dialed == older->dialed ||
           newer->dialed == (newer->ours.from < newer->ours.to);
}

static void established(hf_wire *wire) {
    hf_node *node = node_of(wire->wires);
    if (is_tunnel(wire)) {
        wire->dialed ? hf_tunnel_established(wire) : hf_tunnel_welcome(node, wire);
        return;
    }
    hf_peer *peer = open_peer(node, wire->theirs.from);
    if (wire->dialed) peer->dialing = NULL;
    hf_wire *older = peer->wire;
    if (older != NULL && !replaces(wire, older)) {
        hf_wire_refuse(wire, "");
        return;
    }
    if (older != NULL) {
        if (older->theirs.boot_id != wire->theirs.boot_id) {
            hf_log(HF_LOG_WARNING,
                   "cluster: node %u has restarted, or two processes have its id: at %s and at %s",
                   peer->id, older->stream->peer, wire->stream->peer);
        }
        hf_wire_refuse(older, "");
    } else {
        hf_log(HF_LOG_INFO, "cluster: connected to node %u", peer->id);
    }
    peer->wire = wire;
    wire->owner = peer;
    peer->tell_at_ms = 0;
    hf_status_tell(peer);
}

static void lost(hf_wire *wire, bool by_other_end) {
    hf_node *node = node_of(wire->wires);
    hf_node_read_clock(node);
    if (wire->owner != NULL && is_tunnel(wire)) hf_tunnel_lost(wire);
    if (wire->owner == NULL || is_tunnel(wire)) return;
    hf_peer *peer = wire->owner;
    peer->dial_at_ms = node->now_ms + (wire->refused ? REDIAL_AFTER_REFUSAL_MS : REDIAL_MS);
    if (wire == peer->dialing) peer->dialing = NULL;
    /* A leader may live through a reset, and deliver on its lease. Only a port that no longer
     * answers shows that it has ended. */
    if (by_other_end && hf_node_id_of(hf_consensus_leader(node)) == peer->id) {
        if (wire == peer->wire) peer->dial_at_ms = node->now_ms;
        if (peer->wire == NULL && wire->awaited == HF_FRAME_CHALLENGE) hf_consensus_hurry(node);
    }
    if (wire != peer->wire) return;
    if (by_other_end || node->now_ms - wire->heard_ms > HF_ELECTION_MS)
        hf_log(HF_LOG_WARNING, "cluster: lost the connection to node %u", peer->id);
    forget_wire(peer);
}

static void take_part(hf_peer *peer, hf_reader *fields) {
    peer->entry_parts.size = hf_min(peer->entry_parts.size, hf_read_u64(fields));
    hf_buf_add(&peer->entry_parts, hf_read_rest(fields));
}

static void take_packet(hf_peer *peer, hf_reader *fields) {
    hf_packet packet = hf_packet_read(fields);
    bool in_parts = packet.entry_term != 0 && fields->left == 0;
    hf_span records = in_parts ? hf_buf_span(&peer->entry_parts) : hf_read_rest(fields);
    if (!fields->failed && (packet.entry_term == 0 || records.size > 0))
        hf_consensus_receive(peer, &packet, records);
    if (in_parts) hf_buf_free(&peer->entry_parts);
}

static void take_status(hf_peer *peer, hf_reader *fields) {
    hf_node_status status = hf_status_read(fields);
    if (of_another_cluster(peer->node, status.cluster_id)) {
        hf_wire_refuse(peer->wire, OTHER_CLUSTER);
    } else if (hf_reader_finished(fields)) {
        peer->status = status;
        peer->node->leadership.has_served |= status.has_served;
    }
}

static void take_frame(hf_wire *wire, hf_frame_type type, hf_reader *fields) {
    static void (*const takers[])(hf_peer *, hf_reader *) = {
        [HF_FRAME_STATUS] = take_status,         [HF_FRAME_PACKET] = take_packet,
        [HF_FRAME_ENTRY_PART] = take_part,       [HF_FRAME_COPY_ASK] = hf_source_receive_ask,
        [HF_FRAME_COPY_DATA] = hf_copy_receive,  [HF_FRAME_COPY_END] = hf_source_receive_end,
        [HF_FRAME_CALL] = hf_calls_receive_call, [HF_FRAME_ANSWER] = hf_calls_receive_answer,
    };
    hf_peer *peer = wire->owner;
    /* This node may have learnt its cluster since the peer's last status. */
    if (type != HF_FRAME_STATUS && of_another_cluster(peer->node, peer->status.cluster_id)) {
        hf_wire_refuse(wire, OTHER_CLUSTER);
    } else if (type < HF_COUNT(takers) && takers[type] != NULL) {
        takers[type](peer, fields);
    }
}

static uint64_t read_clock(hf_wires *wires) {
    return hf_node_read_clock(node_of(wires));
}

void hf_peers_init(hf_node *node) {
    const hf_node_options *options = &node->options;
    node->wires = (hf_wires){.secret = options->secret,
                             .random = options->random,
                             .dialer = options->dialer,
                             .now_ms = read_clock,
                             .vet = vet,
                             .established = established,
                             .frame = take_frame,
                             .lost = lost};
    hf_wires_init(&node->wires);
    for (size_t i = 0; i < options->peer_count; i++) open_peer(node, options->peers[i].id);
}

/* A node that has been removed is left to dial for itself. */
static void dial_if_due(hf_peer *peer) {
    hf_node *node = peer->node;
    if (peer->dialing != NULL || node->now_ms < peer->dial_at_ms || node->stopping) return;
    const char *address = hf_address_of(node, peer->id);
    bool removed = hf_node_leads(node) && hf_members_find(&node->members, peer->id) == NULL;
    if (address == NULL || removed) return;
    hf_introduction ours = hf_introduction_to(node, peer->id);
    peer->dialing = hf_wire_dial(&node->wires, address, &ours);
    peer->dialing->owner = peer;
}

void hf_peers_turn(hf_node *node) {
    HF_MEMBERS_EACH (member, &node->members) open_peer(node, hf_node_id_of(member->raft_id));
    HF_PEERS_EACH (peer, node) {
        if (peer->wire == NULL) {
            dial_if_due(peer);
        } else {
            hf_status_tell(peer);
            hf_source_turn(peer);
        }
    }
}

void hf_peers_free(hf_node *node) {
    for (hf_link *link; (link = hf_list_pop(&node->peers)) != NULL;) {
        hf_peer *peer = hf_peer_at(link);
        peer->source.reading = false;
        forget_wire(peer);
        free(peer);
    }
}
