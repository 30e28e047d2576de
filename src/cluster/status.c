#include "cluster/status.h"

#include <stdio.h>

#include "cluster/addresses.h"
#include "cluster/consensus.h"
#include "cluster/leadership.h"
#include "cluster/membership.h"

static hf_node_status own_status(const hf_node *node, uint16_t listener) {
    hf_journal_mark applied = {0};
    if (node->store != NULL) applied = hf_store_ends(node->store).applied;
    return (hf_node_status){
        .standing = node->standing,
        .cluster_id = node->identity.cluster_id,
        .raft_id = node->identity.raft_id,
        .folder_id = node->identity.folder_id,
        .founders = node->founders,
        .leads = hf_node_leads(node),
        .serves = hf_node_serves(node),
        .has_served = node->leadership.has_served,
        .knows_you = hf_members_find(&node->members, listener) != NULL,
        .stopping = node->stopping,
        .caught_up = node->caught_up || hf_node_leads(node),
        .copying = hf_node_copying(node),
        .damaged = node->damaged || node->standing == HF_RUINED,
        .disk_short = node->store != NULL && hf_store_own_disk_short(node->store),
        .applied_index = applied.index,
        .applied_address = applied.address,
    };
}

enum {
    FLAG_COUNT = 9
};

static void list_flags(hf_node_status *status, bool *flags[FLAG_COUNT]) {
    bool *listed[FLAG_COUNT] = {&status->leads,    &status->serves,     &status->knows_you,
                                &status->stopping, &status->caught_up,  &status->copying,
                                &status->damaged,  &status->disk_short, &status->has_served};
    memcpy(flags, listed, sizeof listed);
}

static uint16_t flags_of(hf_node_status status) {
    bool *flags[FLAG_COUNT];
    list_flags(&status, flags);
    unsigned bits = 0;
    for (unsigned i = 0; i < FLAG_COUNT; i++) bits |= (unsigned)*flags[i] << i;
    return (uint16_t)bits;
}

void hf_status_tell(hf_peer *peer) {
    const hf_node *node = peer->node;
    hf_node_status status = own_status(node, peer->id);
    const hf_node_status *told = &peer->told;
    if (node->now_ms < peer->tell_at_ms && status.standing == told->standing &&
        status.cluster_id == told->cluster_id && status.raft_id == told->raft_id &&
        status.folder_id == told->folder_id && flags_of(status) == flags_of(*told)) {
        return;
    }
    peer->told = status;
    peer->tell_at_ms = node->now_ms + HF_TICK_MS;
    size_t start = 0;
    hf_buf *out = hf_wire_start(peer->wire, &start);
    hf_buf_add_u8(out, (uint8_t)status.standing);
    hf_buf_add_u16(out, flags_of(status));
    hf_buf_add_u64(out, status.cluster_id);
    hf_buf_add_u64(out, status.raft_id);
    hf_buf_add_u64(out, status.folder_id);
    hf_buf_add_u64(out, status.founders);
    hf_buf_add_u64(out, status.applied_index);
    hf_buf_add_u64(out, status.applied_address);
    hf_wire_send(peer->wire, HF_FRAME_STATUS, start);
}

hf_node_status hf_status_read(hf_reader *fields) {
    hf_node_status status = {.standing = hf_read_u8(fields)};
    bool *flags[FLAG_COUNT];
    list_flags(&status, flags);
    unsigned bits = hf_read_u16(fields);
    for (unsigned i = 0; i < FLAG_COUNT; i++) *flags[i] = bits >> i & 1;
    status.cluster_id = hf_read_u64(fields);
    status.raft_id = hf_read_u64(fields);
    status.folder_id = hf_read_u64(fields);
    status.founders = hf_read_u64(fields);
    status.applied_index = hf_read_u64(fields);
    status.applied_address = hf_read_u64(fields);
    return status;
}

/* ---- For people ---- */

static const char *why_unready(const hf_node *node) {
    if (node->stopping) return "The node is stopping";
    if (node->phase != HF_OPEN) return "The node is recovering";
    if (hf_node_alone(node)) return hf_node_serves(node) ? NULL : "The node is recovering";
    if (hf_node_serves(node) && !hf_broker_has_lease(node->broker))
        return "The node cannot reach a majority of the cluster";
    if (hf_node_serves(node)) {
        return hf_membership_can_commit(node, &node->members)
                   ? NULL
                   : "The node has no majority until a peer has finished copying";
    }
    if (hf_node_copying(node)) return "The node is copying a peer's data";
    if (hf_membership_obstacle(node) != NULL)
        return "The node is not part of a cluster yet; its log says why";
    if (node->standing != HF_MEMBER || node->members.forming) return "The cluster is forming";
    if (hf_node_leads(node)) return "The node is taking or handing over the lead";
    if (hf_leadership_server(node) == NULL ||
        node->now_ms - node->consensus.heard_ms > HF_ELECTION_MS)
        return "The node knows no leader: it cannot reach a majority, or an election is under way";
    if (!node->caught_up || !hf_members_has_voter(&node->members, node->identity.raft_id))
        return "The node is catching up with the cluster";
    return NULL;
}

bool hf_node_ready(const hf_node *node, const char **why) {
    *why = why_unready(node);
    return *why == NULL;
}

static void describe_member(const hf_node *node, uint16_t id, const hf_member *member,
                            hf_cluster_status *status) {
    const hf_peer *peer = hf_peer_find(node, id);
    hf_node_status heard = id == node->options.id ? own_status(node, id)
                           : peer != NULL         ? peer->status
                                                  : (hf_node_status){0};
    bool connected = id == node->options.id || (peer != NULL && peer->wire != NULL);
    hf_member_role role = member == NULL ? HF_MEMBER_AWAITED : member->role;
    /* The vote is its last incarnation's. */
    if (role == HF_MEMBER_VOTER && heard.raft_id != 0 && heard.raft_id != member->raft_id)
        role = HF_MEMBER_JOINING;
    hf_member_status *described = &status->members[status->member_count++];
    *described = (hf_member_status){{.id = id},         role,          connected,
                                    heard.copying,      heard.damaged, heard.disk_short,
                                    heard.applied_index};
    snprintf(described->at.address, sizeof described->at.address, "%s", hf_address_of(node, id));
}

static int compare_ids(const void *a, const void *b) {
    return ((const hf_member_status *)a)->at.id - ((const hf_member_status *)b)->at.id;
}

void hf_node_describe(const hf_node *node, hf_cluster_status *status) {
    const hf_peer *leader = hf_leadership_leader(node);
    *status = (hf_cluster_status){
        .id = node->options.id,
        .leader_id = hf_node_leads(node) ? node->options.id
                     : leader != NULL    ? leader->id
                                         : 0,
        .cluster_id = node->identity.cluster_id,
        .term = node->identity.term,
        .applied_index = own_status(node, 0).applied_index,
        .leader_change_count = node->leader_change_count,
        .copied_bytes = node->copy.copied_bytes,
    };
    HF_MEMBERS_EACH (member, &node->members) {
        uint16_t id = hf_node_id_of(member->raft_id);
        if (hf_members_find(&node->members, id) == member)
            describe_member(node, id, member, status);
    }
    for (size_t i = 0; node->members.count == 0 && i < node->options.peer_count; i++) {
        describe_member(node, node->options.peers[i].id, NULL, status);
    }
    qsort(status->members, status->member_count, sizeof *status->members, compare_ids);
}
