#include "cluster/sender.h"

#include "cluster/ballot.h"

/* So that a heartbeat is never far back in the socket. */
#define UNSENT_MAX HF_MIB

void hf_sender_reset(hf_sender *sender) {
    hf_tail_reader_free(&sender->reader);
    *sender = (hf_sender){0};
}

static bool is_current(const hf_peer *peer) {
    return peer->sender.term == peer->node->identity.term &&
           peer->sender.raft_id == peer->status.raft_id;
}

static hf_sender *sender_of(hf_peer *peer) {
    if (is_current(peer)) return &peer->sender;
    hf_sender_reset(&peer->sender);
    peer->sender.term = peer->node->identity.term;
    peer->sender.raft_id = peer->status.raft_id;
    return &peer->sender;
}

/* libraft goes back over what a slow follower has yet to answer. The wire has lost none of that, so
 * we go back only for a follower that has rejected something. */
void hf_sender_want(hf_peer *peer, uint64_t previous, uint64_t count) {
    hf_sender *sender = sender_of(peer);
    bool goes_back = sender->in_doubt && previous < sender->next;
    if (sender->next == 0 || goes_back || previous > sender->last) {
        sender->next = previous + 1;
        sender->last = previous;
        sender->part_size = 0;
        sender->matched = sender->in_doubt = false;
        sender->probing = true;
    }
    sender->last = hf_max(sender->last, previous + count);
}

void hf_sender_want_copy(hf_peer *peer) {
    sender_of(peer)->copy_needed = true;
}

void hf_sender_note_answer(hf_peer *peer, const hf_packet *answer) {
    hf_sender *sender = sender_of(peer);
    sender->window_end = answer->window_end;
    sender->needed_address = answer->needed_address;
    sender->stamp_ms = hf_max(sender->stamp_ms, answer->stamp_ms);
    sender->in_doubt |= answer->rejected_index != 0;
    sender->matched = answer->rejected_index == 0;
    if (answer->rejected_index != 0 || sender->next == 0 || answer->index < sender->next) return;
    sender->next = answer->index + 1;
    sender->last = hf_max(sender->last, answer->index);
    sender->part_size = 0;
}

/* A member that has not answered may need anything. */
static uint64_t needed_by_any(const hf_node *node) {
    uint64_t address = hf_store_ends(node->store).applied.address;
    HF_MEMBERS_EACH (member, &node->members) {
        if (member->raft_id == node->identity.raft_id || member->role == HF_MEMBER_AWAITED)
            continue;
        const hf_peer *peer = hf_peer_find(node, hf_node_id_of(member->raft_id));
        address = hf_min(address, peer != NULL ? peer->sender.needed_address : 0);
    }
    return address;
}

static void send_append(hf_peer *peer, hf_packet packet, uint64_t previous, hf_span records) {
    packet.to = peer->sender.raft_id;
    packet.index = previous;
    packet.index_term = hf_store_term_of(peer->node->store, previous);
    hf_packet_send(peer->wire, &packet, records);
}

static void send_part(hf_peer *peer, hf_packet packet, const hf_entry_view *entry) {
    hf_sender *sender = &peer->sender;
    size_t size_max = peer->node->options.store.sizes.window_size;
    hf_span rest = {entry->records.data + sender->part_size,
                    entry->records.size - sender->part_size};
    if (sender->part_size == 0 && rest.size <= size_max) {
        packet.entry_term = entry->term;
        send_append(peer, packet, sender->next++ - 1, rest);
        return;
    }
    size_t start = 0;
    hf_buf *out = hf_wire_start(peer->wire, &start);
    hf_buf_add_u64(out, sender->part_size);
    hf_buf_add(out, (hf_span){rest.data, hf_min(rest.size, size_max)});
    hf_wire_send(peer->wire, HF_FRAME_ENTRY_PART, start);
    sender->part_size += size_max;
    if (rest.size > size_max) return;
    /* With no records of its own, it takes the parts. */
    sender->part_size = 0;
    packet.entry_term = entry->term;
    send_append(peer, packet, sender->next++ - 1, (hf_span){0});
}

static uint64_t oldest_previous(const hf_node *node) {
    return hf_max(hf_store_oldest_index(node->store) - 1, node->consensus.trail_start);
}

/* It needs a copy for as long as this holds. */
static bool lacks_next(const hf_peer *peer) {
    const hf_store *store = peer->node->store;
    uint64_t next = peer->sender.next;
    hf_entry_view entry;
    return hf_store_term_of(store, next - 1) == 0 ||
           (next <= hf_store_ends(store).applied.index &&
            !hf_store_recent_entry(store, next, &entry) && next < hf_store_oldest_index(store));
}

static void send_entries(hf_peer *peer, const hf_packet *packet) {
    hf_sender *sender = &peer->sender;
    hf_store *store = peer->node->store;
    /* libraft takes a follower that has been idle for one that is lost, and would keep a new entry
     * from it until the next heartbeat. */
    if (sender->matched) sender->last = hf_store_ends(store).accepted_index;
    while (sender->next != 0 && sender->next <= sender->last && sender->window_end != 0 &&
           hf_stream_unsent(peer->wire->stream) < UNSENT_MAX) {
        hf_entry_view entry;
        hf_read_result result =
            hf_store_term_of(store, sender->next - 1) == 0
                ? HF_READ_FAILED
                : hf_store_read_entry(store, &sender->reader, sender->next, &entry);
        /* Its next answer opens the window again, and so sets the pace of trying. */
        if (result == HF_READ_FAILED) sender->window_end = 0;
        if (result != HF_READ_DONE || entry.address >= sender->window_end) return;
        send_part(peer, *packet, &entry);
        sender->probing = false;
    }
}

static void beat(hf_peer *peer, hf_packet packet) {
    hf_sender *sender = &peer->sender;
    hf_node *node = peer->node;
    sender->beat_at_ms = node->now_ms + HF_HEARTBEAT_MS;
    bool lacks_entries = sender->copy_needed || lacks_next(peer);
    packet.flags = lacks_entries ? HF_PACKET_COPY_NEEDED : 0;
    send_append(peer, packet, lacks_entries ? oldest_previous(node) : sender->next - 1,
                (hf_span){0});
    sender->copy_needed = sender->probing = false;
}

uint64_t hf_senders_turn(hf_node *node) {
    if (!hf_node_leads(node) || !hf_ballot_durable(node)) return HF_NEVER;
    hf_packet packet = {
        .kind = RAFT_APPEND_ENTRIES,
        .from = node->identity.raft_id,
        .term = node->identity.term,
        .commit_index = node->consensus.commit_index,
        .time_ms = hf_broker_time(node->broker),
        .needed_address = needed_by_any(node),
        .stamp_ms = node->now_ms,
    };
    hf_store_retain(node->store, packet.needed_address);
    uint64_t due_ms = HF_NEVER;
    HF_PEERS_EACH (peer, node) {
        hf_sender *sender = &peer->sender;
        const hf_member *member = hf_members_find(&node->members, peer->id);
        if (member == NULL || !is_current(peer) || (sender->next == 0 && !sender->copy_needed))
            continue;
        send_entries(peer, &packet);
        if (sender->probing || node->now_ms >= sender->beat_at_ms) beat(peer, packet);
        due_ms = hf_min(due_ms, sender->beat_at_ms);
    }
    return due_ms;
}
