/* node.c: opening, turning and stopping. */
#include "base/log.h"
#include "cluster/ballot.h"
#include "cluster/calls.h"
#include "cluster/consensus.h"
#include "cluster/copy.h"
#include "cluster/leadership.h"
#include "cluster/membership.h"
#include "cluster/opening.h"
#include "cluster/peers.h"
#include "cluster/sender.h"
#include "cluster/source.h"
#include "cluster/tunnels.h"

enum {
    COMPLAIN_AFTER_MS = 1000
};

hf_node *hf_node_create(const hf_node_options *options) {
    hf_node *node = hf_alloc(sizeof *node);
    node->options = *options;
    node->boot_id = hf_node_random(node);
    node->last_call_id = node->boot_id;
    node->founders = hf_membership_founders(node);
    node->consensus.deposed = hf_leadership_give_up;
    hf_peers_init(node);
    return node;
}

void hf_node_destroy(hf_node *node) {
    if (node == NULL) return;
    hf_consensus_stop(node);
    hf_peers_free(node);
    hf_export_free(&node->founding);
    hf_copy_free(&node->copy);
    if (node->broker != NULL) node->options.host->opened(node->options.host, NULL);
    hf_broker_close(node->broker);
    hf_broker_close(node->opened.broker);
    free(node);
}

hf_protocol *hf_node_protocol(hf_node *node) {
    return &node->wires.protocol;
}

hf_broker *hf_node_broker(const hf_node *node) {
    return node->broker;
}

const hf_error *hf_node_failure(const hf_node *node) {
    if (node->failure.code != HF_OK) return &node->failure;
    return node->broker != NULL ? hf_broker_failure(node->broker) : NULL;
}

/* ---- Opening ---- */

static void folder_opened(hf_job *job) {
    HF_CONTAINER(job, hf_node, opening)->phase = HF_RECOVERED;
}

static void start_opening(hf_node *node, bool installs) {
    if (node->broker != NULL) node->options.host->opened(node->options.host, NULL);
    node->opened.broker = node->broker;
    node->opened.installs = installs;
    node->opened.identity = node->identity;
    node->opened.identity.folder_id = hf_node_random(node);
    node->broker = NULL;
    node->store = NULL;
    node->standing = HF_OPENING;
    node->phase = HF_RECOVERING;
    node->opening = (hf_job){.run = hf_opening_run, .done = folder_opened};
    hf_node_submit(node, HF_LANE_JOURNAL, &node->opening);
}

static void take_opened(hf_node *node) {
    node->standing = node->opened.standing;
    if (node->standing == HF_OPENING) {
        hf_node_fail(node, &node->opened.error);
        return;
    }
    node->phase = HF_OPEN;
    node->opened_ms = node->now_ms;
    node->identity = node->opened.identity;
    node->copy.staged_source = node->opened.staged_source;
    node->copy.step = HF_COPY_IDLE;
    node->copy.behind = node->damaged = node->caught_up = node->ballot.changed = false;
    if (node->standing != HF_MEMBER) {
        node->identity = (hf_identity){
            .cluster_id = node->identity.cluster_id,
            .raft_id = (hf_node_random(node) | 1) << HF_NODE_ID_BITS | node->options.id,
        };
    }
    if (node->standing == HF_RUINED) {
        hf_log(HF_LOG_ERROR, "%s; this node has no vote until it has copied a peer's data",
               node->opened.error.text);
        return;
    }
    node->broker = node->opened.broker;
    node->opened.broker = NULL;
    node->store = hf_broker_store(node->broker);
    node->damage_count = hf_store_damage_count(node->store);
    node->options.host->opened(node->options.host, node->broker);
    if (node->standing == HF_MEMBER) hf_consensus_start(node);
    if (hf_node_alone(node) && hf_broker_member_count(node->broker) > 1)
        hf_broker_add_members(node->broker, 1, (hf_span){0});
}

/* ---- Closing ---- */

void hf_node_stop(hf_node *node) {
    node->stopping = true;
}

static void start_closing(hf_node *node) {
    node->phase = HF_CLOSING;
    /* First, so that the sessions' end deletes nothing. */
    if (node->broker != NULL) hf_broker_stop(node->broker);
    hf_leadership_give_up(node);
    hf_consensus_stop(node);
    hf_export_free(&node->founding);
    HF_PEERS_EACH (peer, node) hf_source_end(peer);
}

static bool is_closed(const hf_node *node) {
    bool busy = node->ballot.running || node->copy.running;
    HF_PEERS_EACH (peer, node) busy |= peer->source.reading;
    return node->phase == HF_CLOSING && !busy &&
           (node->broker == NULL || hf_broker_stopped(node->broker));
}

bool hf_node_stopped(const hf_node *node) {
    return node->stopping && node->wires.all.first == NULL && is_closed(node);
}

/* After handing over it stays for the election, which may need its vote. */
static bool may_stop(hf_node *node) {
    if (hf_node_leads(node)) node->stay_until_ms = node->now_ms + HF_ELECTION_MS;
    if (hf_node_leads(node)) return node->may_close;
    return node->now_ms >= node->stay_until_ms || hf_consensus_leader(node) != 0;
}

static void follow_phase(hf_node *node) {
    if (node->phase == HF_UNOPENED) start_opening(node, false);
    if (node->phase == HF_RECOVERED) take_opened(node);
    if (node->phase == HF_OPEN &&
        (node->stopping ? may_stop(node) : node->copy.step == HF_COPY_WHOLE))
        start_closing(node);
    if (node->phase == HF_CLOSING && node->stopping) {
        hf_tunnels_close(node);
        node->wires.protocol.shut_down(&node->wires.protocol);
    } else if (is_closed(node)) {
        start_opening(node, true);
    }
}

/* ---- Turning ---- */

static void complain(hf_node *node) {
    const char *obstacle = hf_membership_obstacle(node);
    if (obstacle == node->complaint || node->now_ms - node->opened_ms < COMPLAIN_AFTER_MS) return;
    node->complaint = obstacle;
    if (obstacle != NULL) hf_log(HF_LOG_WARNING, "cluster: this node does not serve: %s", obstacle);
}

static void tick(hf_node *node) {
    node->tick_at_ms = node->now_ms + HF_TICK_MS;
    hf_tunnels_tick(node);
    if (hf_node_alone(node)) return;
    hf_wires_tick(&node->wires);
    if (node->phase == HF_OPEN) complain(node);
}

static void take_part_in_cluster(hf_node *node) {
    if (node->standing != HF_MEMBER && hf_membership_found(node)) {
        node->standing = HF_MEMBER;
        node->is_founding = false;
        hf_consensus_start(node);
    }
    if (node->standing == HF_MEMBER && hf_store_damage_count(node->store) > node->damage_count)
        node->damaged = true;
    hf_copy_turn(node);
}

uint64_t hf_node_turn(hf_node *node) {
    hf_node_read_clock(node);
    if (hf_node_failure(node) != NULL) return HF_NEVER;
    hf_phase phase = node->phase;
    follow_phase(node);
    if (node->now_ms >= node->tick_at_ms) tick(node);
    bool in_cluster = !hf_node_alone(node);
    bool again = false;
    if (node->phase == HF_OPEN && in_cluster) take_part_in_cluster(node);
    uint64_t due_ms = hf_min(hf_consensus_turn(node), node->tick_at_ms);
    if (node->phase == HF_OPEN && node->broker != NULL) {
        again = hf_leadership_turn(node);
        hf_membership_turn(node);
    }
    if (in_cluster) {
        /* Before the broker's turn, which starts the checkpoint that a source may ask for. */
        hf_peers_turn(node);
        if (node->phase == HF_OPEN) hf_ballot_turn(node);
        due_ms = hf_min(due_ms, node->now_ms + HF_HEARTBEAT_MS);
    }
    if (node->broker != NULL) due_ms = hf_min(due_ms, hf_broker_turn(node->broker, node->now_ms));
    due_ms = hf_min(due_ms, hf_senders_turn(node));
    hf_tunnels_turn(node);
    hf_calls_turn(node);
    again |= node->phase != phase || (node->phase == HF_OPEN && node->copy.step == HF_COPY_WHOLE);
    return again ? 0 : due_ms - hf_min(due_ms, node->now_ms);
}
