#include "cluster/membership.h"

#include "base/log.h"
#include "cluster/ballot.h"
#include "cluster/consensus.h"
#include "cluster/leadership.h"

static uint64_t propose(hf_node *node, const hf_members *members) {
    hf_buf encoded = {0};
    hf_members_encode(members, &encoded);
    node->change_index = hf_broker_add_members(node->broker, members->count, hf_buf_span(&encoded));
    node->members = *members;
    hf_buf_free(&encoded);
    return node->change_index;
}

/* ---- Founding ---- */

uint64_t hf_membership_founders(const hf_node *node) {
    uint64_t hash = 0;
    for (size_t i = 0; i < node->options.peer_count; i++) hash += hf_mix(node->options.peers[i].id);
    return hash;
}

/* An empty folder may be a wiped one, so only all the nodes together can tell that there is no
 * cluster yet. `*founder` is the one with data, or else the first. */
static const char *obstacle_to_founding(const hf_node *node, uint16_t *founder) {
    size_t owner_count = node->standing == HF_OWN_DATA;
    const char *obstacle = NULL;
    *founder = node->options.id;
    for (size_t i = 0; i < node->options.peer_count; i++) {
        const hf_peer *peer = hf_peer_find(node, node->options.peers[i].id);
        if (peer == NULL) continue;
        hf_standing standing = peer->status.standing;
        if (standing >= HF_RUINED && node->standing == HF_OWN_DATA) {
            return "its folder has data of its own, and the others are a cluster already; to join "
                   "them, start it with an empty folder";
        }
        if (standing >= HF_RUINED) return "it waits for the cluster's leader";
        if (standing == HF_OPENING) {
            obstacle = "it waits for all the nodes of --peers, to form a cluster";
        } else if (peer->status.founders != hf_membership_founders(node)) {
            return "another node has other ids in its --peers, so no cluster can form";
        }
        if (standing == HF_OWN_DATA || (owner_count == 0 && peer->id < *founder))
            *founder = peer->id;
        owner_count += standing == HF_OWN_DATA;
    }
    return owner_count > 1 ? "more than one node has data of its own, so no cluster can form; all "
                             "but one must start with an empty folder"
                           : obstacle;
}

static void start_founding(hf_node *node) {
    hf_members members = {.cluster_id = hf_node_random(node),
                          .forming = node->options.peer_count > 1};
    for (size_t i = 0; i < node->options.peer_count; i++) {
        const hf_node_address *listed = &node->options.peers[i];
        const hf_peer *peer = hf_peer_find(node, listed->id);
        hf_members_add(&members, peer != NULL ? peer->status.raft_id : node->identity.raft_id,
                       peer != NULL ? HF_MEMBER_JOINING : HF_MEMBER_VOTER, listed->address);
    }
    propose(node, &members);
    node->is_founding = true;
    hf_log(HF_LOG_INFO, "cluster: founding cluster %016llx, of %zu nodes",
           (unsigned long long)members.cluster_id, members.count);
}

/* The members go into a checkpoint before the identity is written, so that a member always has
 * some. */
bool hf_membership_found(hf_node *node) {
    uint16_t founder = 0;
    if (node->standing == HF_RUINED || (hf_node_copying(node) && !node->is_founding)) return false;
    if (!node->is_founding) {
        if (obstacle_to_founding(node, &founder) == NULL && founder == node->options.id)
            start_founding(node);
    } else if (node->identity.cluster_id != 0) {
        return hf_ballot_durable(node);
    } else if (node->founding.image.size > 0) {
        hf_export_free(&node->founding);
        node->identity.cluster_id = node->members.cluster_id;
        node->identity.folder_id = hf_node_random(node);
        node->ballot.changed = true;
    } else if (node->founding.link.list == NULL &&
               hf_broker_committed(node->broker, node->change_index)) {
        hf_store_export(node->store, &node->founding);
    }
    return false;
}

const char *hf_membership_obstacle(const hf_node *node) {
    const hf_peer *leader = hf_leadership_leader(node);
    uint16_t founder = 0;
    if (node->standing != HF_OWN_DATA && leader != NULL && !leader->status.knows_you)
        return "it is not a member of the cluster; `holdfast cluster add` makes it one";
    if (node->standing == HF_MEMBER || node->is_founding || hf_node_copying(node)) return NULL;
    return node->standing == HF_RUINED ? "it waits for the cluster's leader, to copy sound data"
                                       : obstacle_to_founding(node, &founder);
}

/* ---- The leader's own changes ---- */

static bool drop_old_incarnation(hf_members *members) {
    HF_MEMBERS_EACH (member, members) {
        if (hf_members_find(members, hf_node_id_of(member->raft_id)) == member) continue;
        hf_members_remove(members, (size_t)(member - members->items));
        return true;
    }
    return false;
}

static bool take_new_incarnation(const hf_node *node, hf_members *members) {
    HF_MEMBERS_EACH (member, members) {
        const hf_peer *peer = hf_peer_find(node, hf_node_id_of(member->raft_id));
        if (peer == NULL || peer->status.standing == HF_OPENING ||
            peer->status.standing == HF_OWN_DATA || peer->status.raft_id == member->raft_id) {
            continue;
        }
        hf_log(HF_LOG_INFO, "cluster: node %u joins, and has no vote until it has caught up",
               peer->id);
        hf_members_add(members, peer->status.raft_id, HF_MEMBER_JOINING, member->address);
        return true;
    }
    return false;
}

static bool promote(const hf_node *node, hf_members *members) {
    for (hf_member *member = members->items; member < members->items + members->count; member++) {
        const hf_peer *peer = hf_peer_of(node, member->raft_id);
        if (member->role != HF_MEMBER_JOINING || peer == NULL || !peer->status.caught_up ||
            !hf_consensus_knows_members(node, member->raft_id)) {
            continue;
        }
        hf_log(HF_LOG_INFO, "cluster: node %u has caught up, and gets a vote", peer->id);
        member->role = HF_MEMBER_VOTER;
        members->forming &= hf_members_voter_count(members) < members->count;
        return true;
    }
    return false;
}

static bool all_settled(const hf_node *node) {
    HF_MEMBERS_EACH (member, &node->members) {
        if (member->role != HF_MEMBER_VOTER) return false;
        const hf_peer *peer = hf_peer_find(node, hf_node_id_of(member->raft_id));
        if (peer != NULL && peer->wire != NULL && peer->status.raft_id != member->raft_id)
            return false;
    }
    return true;
}

void hf_membership_turn(hf_node *node) {
    if (!hf_node_leads(node) || node->leadership.role > HF_SERVING || all_settled(node) ||
        !hf_consensus_may_change(node)) {
        return;
    }
    hf_members members = node->members;
    if (drop_old_incarnation(&members) || take_new_incarnation(node, &members) ||
        promote(node, &members)) {
        propose(node, &members);
    }
}

/* ---- An operator's changes ---- */

static bool check_in_cluster(const hf_node *node, hf_error *error) {
    return !hf_node_alone(node) ||
           hf_fail(
               error, HF_ERR_INVALID,
               "this is a single node; start it with --node-id, --peers and --cluster-secret-file");
}

static bool check_may_change(const hf_node *node, hf_error *error) {
    hf_members members = node->members;
    return (hf_consensus_may_change(node) && !drop_old_incarnation(&members)) ||
           hf_fail(error, HF_ERR_LOCKED, "another change of members is under way");
}

bool hf_node_add_member(hf_node *node, const hf_node_address *member, hf_ticket *ticket,
                        hf_error *error) {
    if (!check_in_cluster(node, error) || !check_may_change(node, error)) return false;
    HF_MEMBERS_EACH (other, &node->members) {
        bool same_id = hf_node_id_of(other->raft_id) == member->id;
        bool same_address = strcmp(other->address, member->address) == 0;
        *ticket = node->change_index;
        if (same_id && same_address) return true;
        if (same_id || same_address) {
            return hf_fail(error, HF_ERR_INVALID, "node %u is a member already, at %s",
                           hf_node_id_of(other->raft_id), other->address);
        }
    }
    if (node->members.count == HF_MEMBERS_MAX)
        return hf_fail(error, HF_ERR_INVALID, "a cluster has at most %d nodes", HF_MEMBERS_MAX);
    hf_members members = node->members;
    hf_members_add(&members, member->id, HF_MEMBER_AWAITED, member->address);
    *ticket = propose(node, &members);
    return true;
}

bool hf_membership_can_commit(const hf_node *node, const hf_members *members) {
    size_t connected = 0;
    HF_MEMBERS_EACH (member, members) {
        const hf_peer *peer = hf_peer_of(node, member->raft_id);
        connected +=
            member->role == HF_MEMBER_VOTER &&
            (member->raft_id == node->identity.raft_id || (peer != NULL && !peer->status.copying));
    }
    return connected > hf_members_voter_count(members) / 2;
}

bool hf_node_remove_member(hf_node *node, uint16_t id, hf_ticket *ticket, hf_error *error) {
    if (!check_in_cluster(node, error) || !check_may_change(node, error)) return false;
    hf_members members = node->members;
    const hf_member *member = hf_members_find(&members, id);
    if (member == NULL) return hf_fail(error, HF_ERR_INVALID, "node %u is not a member", id);
    if (id == node->options.id)
        return hf_fail(error, HF_ERR_INVALID, "node %u leads; transfer the leadership first", id);
    hf_members_remove(&members, (size_t)(member - members.items));
    if (!hf_membership_can_commit(node, &members)) {
        return hf_fail(error, HF_ERR_INVALID,
                       "without node %u, the nodes that are up would be no majority", id);
    }
    *ticket = propose(node, &members);
    return true;
}

bool hf_node_transfer_leadership(hf_node *node, uint16_t id, hf_error *error) {
    if (!check_in_cluster(node, error)) return false;
    if (id == node->options.id) return true;
    if (hf_leadership_successor(node, id) == NULL) {
        return id == 0 ? hf_fail(error, HF_ERR_INVALID, "no other voter is connected and sound")
                       : hf_fail(error, HF_ERR_INVALID,
                                 "node %u is not a voter that is connected and sound", id);
    }
    node->leadership.hand_over = true;
    node->leadership.successor = id;
    return true;
}
