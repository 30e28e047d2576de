#include "cluster/leadership.h"

#include "base/log.h"
#include "cluster/consensus.h"

enum {
    /* A follower refuses to vote for this long after it has heard from us, less what clocks drift.
     */
    LEASE_MS = HF_ELECTION_MS * 9 / 10,
    STALL_MS = 2000,
    YIELD_MS = 1000,
    HAND_OVER_MS = 3 * HF_ELECTION_MS,
    REST_MS = 5000, /* After handing over has failed. */
};

hf_peer *hf_leadership_leader(const hf_node *node) {
    if (node->consensus.running) {
        uint64_t leader = hf_consensus_leader(node);
        return leader == 0 ? NULL : hf_peer_of(node, leader);
    }
    hf_peer *found = NULL;
    HF_PEERS_EACH (peer, node) {
        if (peer->status.leads && (found == NULL || peer->status.serves)) found = peer;
    }
    return found;
}

hf_peer *hf_leadership_server(const hf_node *node) {
    hf_peer *leader = hf_leadership_leader(node);
    bool usable = leader != NULL && leader->status.serves && leader->status.knows_you;
    return usable && node->standing != HF_OWN_DATA && !node->stopping ? leader : NULL;
}

hf_peer *hf_leadership_successor(const hf_node *node, uint16_t id) {
    hf_peer *best = NULL;
    uint64_t best_index = 0;
    HF_MEMBERS_EACH (member, &node->members) {
        hf_peer *peer = hf_peer_of(node, member->raft_id);
        if (peer == NULL || member->role != HF_MEMBER_VOTER || (id != 0 && peer->id != id) ||
            peer->status.damaged || peer->status.copying || peer->status.stopping) {
            continue;
        }
        uint64_t index = hf_consensus_match_index(node, member->raft_id);
        if (best != NULL && index <= best_index) continue;
        best = peer;
        best_index = index;
    }
    return best;
}

static void enter(hf_node *node, hf_role role, uint64_t duration_ms) {
    hf_host *host = node->options.host;
    bool served = hf_node_serves(node);
    node->leadership.role = role;
    node->leadership.deadline_ms = node->now_ms + duration_ms;
    if (served == hf_node_serves(node)) return;
    node->leadership.has_served = true;
    host->serving(host, !served);
    for (size_t i = 0; served && i < HF_SERVICE_COUNT; i++) {
        hf_protocol *protocol = node->gateways[i].served;
        if (protocol != NULL) protocol->shut_down(protocol);
    }
}

static void stop_deciding(hf_node *node, hf_role role, uint64_t duration_ms) {
    enter(node, role, duration_ms);
    if (hf_node_alone(node)) return;
    hf_broker_follow(node->broker);
    hf_consensus_reread_members(node);
}

void hf_leadership_give_up(hf_node *node) {
    hf_leadership *self = &node->leadership;
    if (self->role == HF_FOLLOWING) return;
    if (self->role <= HF_SERVING && !node->stopping)
        hf_log(HF_LOG_WARNING, "cluster: this node no longer leads");
    self->hand_over = false;
    stop_deciding(node, HF_FOLLOWING, 0);
}

/* ---- While it leads ---- */

static int compare_descending(const void *a, const void *b) {
    return (*(const uint64_t *)a < *(const uint64_t *)b) -
           (*(const uint64_t *)a > *(const uint64_t *)b);
}

static void renew_lease(hf_node *node) {
    uint64_t ends_ms[HF_COUNT(node->members.items)];
    size_t count = 0;
    bool any_short = false;
    HF_MEMBERS_EACH (member, &node->members) {
        if (member->role != HF_MEMBER_VOTER) continue;
        const hf_peer *peer = hf_peer_of(node, member->raft_id);
        bool answered =
            peer != NULL && peer->sender.term == node->identity.term && peer->sender.stamp_ms != 0;
        ends_ms[count++] = member->raft_id == node->identity.raft_id ? HF_NEVER
                           : answered ? peer->sender.stamp_ms + LEASE_MS
                                      : 0;
        /* One that copies takes no entries, and no consumer can make room on its disk. */
        any_short |= peer != NULL && peer->status.disk_short && !peer->status.copying;
    }
    qsort(ends_ms, count, sizeof *ends_ms, compare_descending);
    uint64_t end_ms = ends_ms[count / 2];
    hf_broker_set_lease(node->broker,
                        end_ms == HF_NEVER ? HF_NEVER : end_ms - hf_min(end_ms, node->now_ms));
    hf_store_set_peer_disk_short(node->store, any_short);
}

/* When every disk is slow, nobody would do better. */
static bool disk_hangs(hf_node *node) {
    hf_leadership *self = &node->leadership;
    hf_journal_ends ends = hf_store_ends(node->store);
    if (ends.synced.index == ends.accepted_index || ends.synced.index != self->synced_index) {
        self->synced_index = ends.synced.index;
        self->synced_ms = node->now_ms;
    }
    const hf_peer *successor = hf_leadership_successor(node, 0);
    bool outdone = successor != NULL &&
                   hf_consensus_match_index(node, successor->status.raft_id) > ends.synced.index;
    if (!outdone) self->synced_ms = node->now_ms;
    return node->now_ms - self->synced_ms >= STALL_MS;
}

static bool should_hand_over(hf_node *node, bool *may_yield) {
    hf_leadership *self = &node->leadership;
    *may_yield = !disk_hangs(node);
    if (self->hand_over || node->stopping) return true;
    if (node->now_ms < self->rest_until_ms) return false;
    const char *why = !*may_yield ? "its disk does not answer"
                      : node->damaged && hf_leadership_successor(node, 0) != NULL
                          ? "its data is damaged"
                          : NULL;
    if (why != NULL) hf_log(HF_LOG_ERROR, "cluster: this node hands over the lead: %s", why);
    self->successor = 0;
    return why != NULL;
}

static void prepare(hf_node *node) {
    hf_journal_ends ends = hf_store_ends(node->store);
    if (hf_store_last_index(node->store) > ends.accepted_index) return;
    /* Only an entry of its own term shows the leader that all before it are committed. */
    if (!hf_node_alone(node) &&
        hf_store_term_of(node->store, ends.accepted_index) != node->identity.term) {
        hf_broker_add_nothing(node->broker);
    } else if (ends.applied.index == ends.accepted_index && !node->members.forming) {
        hf_broker_lead(node->broker, node->leadership.has_served);
        enter(node, HF_STARTING, 0);
    }
}

static void hand_over(hf_node *node) {
    hf_leadership *self = &node->leadership;
    const hf_peer *successor = hf_leadership_successor(node, self->successor);
    if (successor != NULL && node->now_ms < self->deadline_ms) {
        hf_consensus_transfer(node, successor->status.raft_id);
    } else if (node->stopping) {
        node->may_close = true;
    } else {
        hf_log(HF_LOG_WARNING,
               "cluster: no other node has taken over, so this one goes on leading");
        self->hand_over = false;
        self->rest_until_ms = node->now_ms + REST_MS;
        /* The successor may yet be told to stand, which no lease stops. Without this entry it
         * cannot win. */
        hf_broker_add_nothing(node->broker);
        enter(node, HF_PREPARING, 0);
    }
}

static void take_step(hf_node *node) {
    hf_leadership *self = &node->leadership;
    bool may_yield = true;
    if (self->role <= HF_SERVING && !hf_node_alone(node) && should_hand_over(node, &may_yield)) {
        if (self->role >= HF_STARTING) hf_broker_yield(node->broker);
        enter(node, HF_YIELDING, may_yield ? YIELD_MS : 0);
    } else if (self->role == HF_PREPARING) {
        prepare(node);
    } else if (self->role == HF_STARTING && hf_broker_ready(node->broker)) {
        enter(node, HF_SERVING, 0);
    } else if (self->role == HF_YIELDING &&
               (hf_broker_yielded(node->broker) || node->now_ms >= self->deadline_ms)) {
        stop_deciding(node, HF_HANDING_OVER, HAND_OVER_MS);
    } else if (self->role == HF_HANDING_OVER) {
        hand_over(node);
    }
}

bool hf_leadership_turn(hf_node *node) {
    hf_leadership *self = &node->leadership;
    if (!hf_node_alone(node) && !hf_node_leads(node)) return false;
    hf_role before = self->role;
    if (self->role == HF_FOLLOWING) {
        self->synced_ms = node->now_ms;
        enter(node, HF_PREPARING, 0);
    }
    take_step(node);
    if (!hf_node_alone(node)) renew_lease(node);
    return self->role != before;
}
