#include "cluster/consensus.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "cluster/ballot.h"
#include "cluster/guards.h"
#include "cluster/messages.h"
#include "cluster/sender.h"

enum {
    HURRIED_ELECTION_MS = 50,
    HURRY_MS = 1000,
    SLOW_ELECTION_MS_MAX = 3000,
    INSTALL_TIMEOUT_MS = 250, /* After which it looks again at a follower that needed a copy. */
    ENTRIES_IN_FLIGHT_MAX = 4096,
    /* Beyond this many uncommitted ones, the open entry goes on filling unless it is large. */
    SMALL_ENTRIES_IN_FLIGHT_MAX = 2,
    /* libraft takes memory for each entry of its trail as it starts, and later only counts them. */
    STARTING_TRAIL_MAX = 256 * 1024,
    TRAIL_MAX = 1 << 30,
    TRIM_EVERY_MS = 1000,
    SET_BACK_EVERY_MS = 1000,
    /* A damaged node stands for election only when nobody else has won one for this long. */
    LAST_RESORT_MS = 10000,
};

#define LARGE_ENTRY_SIZE (256 * HF_KIB)

/* ---- Members, as libraft has them ---- */

static struct raft_configuration configuration_of(const hf_members *members) {
    static const int roles[] = {[HF_MEMBER_AWAITED] = RAFT_SPARE,
                                [HF_MEMBER_JOINING] = RAFT_STANDBY,
                                [HF_MEMBER_VOTER] = RAFT_VOTER};
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    HF_MEMBERS_EACH (member, members) {
        /* Addresses must differ there, and two incarnations share one. */
        char name[24];
        snprintf(name, sizeof name, "%" PRIu64, member->raft_id);
        int result =
            raft_configuration_add(&configuration, member->raft_id, name, roles[member->role]);
        HF_ASSERT(result == 0);
    }
    return configuration;
}

/* The records stay ours. For a change of members, the caller frees `buf` with raft_free. */
static struct raft_entry entry_of(uint64_t term, hf_span records) {
    struct raft_entry entry = {.term = term, .type = RAFT_COMMAND};
    hf_span encoded = hf_entry_members(records);
    if (encoded.size == 0) return entry;
    hf_members members;
    hf_members_decode(encoded, &members);
    struct raft_configuration configuration = configuration_of(&members);
    entry.type = RAFT_CHANGE;
    int result = raft_configuration_encode(&configuration, &entry.buf);
    HF_ASSERT(result == 0);
    raft_configuration_close(&configuration);
    return entry;
}

static void free_entry(const struct raft_entry *entry) {
    if (entry->buf.base != NULL) raft_free(entry->buf.base);
}

void hf_consensus_reread_members(hf_node *node) {
    hf_journal_ends ends = hf_store_ends(node->store);
    hf_span encoded = {0};
    hf_entry_view entry;
    for (uint64_t index = ends.accepted_index; encoded.size == 0 && index > ends.applied.index;
         index--) {
        if (hf_store_recent_entry(node->store, index, &entry))
            encoded = hf_entry_members(entry.records);
    }
    hf_members_decode(encoded.size > 0 ? encoded : hf_broker_members(node->broker), &node->members);
    node->change_index = 0;
}

/* ---- One step ---- */

static void send_held(hf_node *node) {
    hf_consensus *self = &node->consensus;
    if (!hf_ballot_durable(node)) return;
    for (size_t i = 0; i < self->held.count; i++) {
        const hf_peer *peer = hf_peer_find(node, hf_node_id_of(self->held.items[i].to));
        if (peer != NULL && peer->wire != NULL)
            hf_packet_send(peer->wire, &self->held.items[i], (hf_span){0});
    }
    self->held.count = 0;
}

static void hold(hf_node *node, const struct raft_message *message) {
    hf_consensus *self = &node->consensus;
    hf_packet packet = hf_packet_of(message, node->identity.raft_id);
    if (message->type == RAFT_APPEND_ENTRIES_RESULT) {
        packet.window_end = hf_node_copying(node) ? 0 : hf_store_window_end(node->store);
        packet.needed_address = hf_store_ends(node->store).applied.address;
        packet.stamp_ms = self->heard_term == packet.term ? self->heard_stamp_ms : 0;
    }
    /* On a disk that hangs they would pile up, and Raft does without any of them. */
    if (self->held.count < ENTRIES_IN_FLIGHT_MAX) HF_VEC_PUSH(self->held, packet);
}

static void send_message(hf_node *node, struct raft_message message, bool answers_stale) {
    hf_consensus *self = &node->consensus;
    hf_peer *peer = hf_peer_of(node, message.server_id);
    const struct raft_append_entries *append = &message.append_entries;
    switch (message.type) {
    case RAFT_APPEND_ENTRIES:
        if (peer != NULL) hf_sender_want(peer, append->prev_log_index, append->n_entries);
        return;
    case RAFT_INSTALL_SNAPSHOT:
        if (peer != NULL) hf_sender_want_copy(peer);
        return;
    case RAFT_REQUEST_VOTE:
        if (node->damaged && node->now_ms - self->heard_ms < LAST_RESORT_MS) return;
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        hf_guard_vote_refusal(&self->raft, &message);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        if (answers_stale) hf_guard_stale_answer(&message);
        break;
    default:
        break;
    }
    hold(node, &message);
}

/* Only a sign of life ends it: libraft names a lost leader until the election starts. */
static void end_hurry(hf_consensus *self) {
    self->hurry_until_ms = 0;
}

static void note_term_and_leader(hf_node *node) {
    hf_consensus *self = &node->consensus;
    hf_identity *identity = &node->identity;
    if (identity->term != raft_current_term(&self->raft) ||
        identity->voted_for != raft_voted_for(&self->raft)) {
        identity->term = raft_current_term(&self->raft);
        identity->voted_for = raft_voted_for(&self->raft);
        node->ballot.changed = true;
    }
    uint64_t leader = hf_consensus_leader(node);
    if (leader == 0) return;
    if (hf_node_leads(node)) end_hurry(self);
    if (leader == self->leader_seen) return;
    node->leader_change_count += self->leader_seen != 0;
    self->leader_seen = leader;
    hf_log(HF_LOG_INFO, "cluster: node %u leads, in term %" PRIu64, hf_node_id_of(leader),
           identity->term);
}

/* A new leader with uncommitted entries appends one of its own. */
static void take_barrier(hf_node *node, const struct raft_update *update) {
    raft_free(update->entries.batch->batch);
    uint64_t index = hf_broker_add_nothing(node->broker);
    hf_entry_view entry;
    bool accepted = hf_store_accept(node->store, &entry);
    HF_ASSERT(accepted && index == update->entries.index);
}

static void take_received(hf_node *node, const struct raft_update *update, hf_span records) {
    const struct raft_entry *entry = update->entries.batch;
    bool cuts = update->entries.index <= hf_store_ends(node->store).accepted_index;
    raft_free(entry->batch);
    hf_store_receive(node->store, update->entries.index, entry->term, records);
    if (cuts || entry->type == RAFT_CHANGE) hf_consensus_reread_members(node);
}

/* `records` are those of an append that is being received. */
static void step(hf_node *node, struct raft_event event, hf_span records) {
    hf_consensus *self = &node->consensus;
    const struct raft_message *received = event.type == RAFT_RECEIVE ? event.receive.message : NULL;
    bool answers_stale = received != NULL && received->type == RAFT_APPEND_ENTRIES &&
                         received->append_entries.term < raft_current_term(&self->raft);
    bool led = hf_node_leads(node);
    struct raft_update update;
    event.time = node->now_ms;
    int result = raft_step(&self->raft, &event, &update);
    if (result != 0) {
        hf_error_set(&node->failure, HF_ERR_DAMAGED,
                     "consensus cannot go on, at an event of type %d: %s", (int)event.type,
                     raft_strerror(result));
        return;
    }
    note_term_and_leader(node);
    if (led && !hf_node_leads(node)) self->deposed(node);
    if (!led && hf_node_leads(node)) hf_store_set_term(node->store, node->identity.term);
    if ((update.flags & (RAFT_UPDATE_ENTRIES)) && event.type != RAFT_SUBMIT) {
        if (hf_node_leads(node)) {
            take_barrier(node, &update);
        } else {
            take_received(node, &update, records);
        }
    }
    self->commit_index = hf_max(self->commit_index, raft_commit_index(&self->raft));
    if (event.type != RAFT_SUBMIT) hf_store_commit(node->store, self->commit_index);
    for (unsigned i = 0; i < update.messages.n; i++)
        send_message(node, update.messages.batch[i], answers_stale);
    send_held(node);
}

/* ---- Events ---- */

static void offer(hf_replication *replication) {
    hf_node *node = HF_CONTAINER(replication, hf_node, consensus.replication);
    hf_consensus *self = &node->consensus;
    if (!hf_node_leads(node) || raft_transferee(&self->raft) != 0) return;
    hf_entry_view next;
    while ((raft_last_index(&self->raft) - self->commit_index < SMALL_ENTRIES_IN_FLIGHT_MAX ||
            hf_store_unaccepted_size(node->store) >= LARGE_ENTRY_SIZE) &&
           hf_store_accept(node->store, &next)) {
        struct raft_entry entry = entry_of(next.term, next.records);
        entry.batch = node;
        step(node, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}}, (hf_span){0});
        free_entry(&entry);
    }
}

static void settle_change(hf_node *node) {
    uint64_t index = node->consensus.raft.configuration_uncommitted_index;
    struct raft_event event = {.type = RAFT_CONFIGURATION,
                               .configuration = {index, configuration_of(&node->members)}};
    step(node, event, (hf_span){0});
}

static bool has_entry(const hf_node *node, uint64_t index, uint64_t term) {
    return index <= hf_store_ends(node->store).applied.index ||
           hf_store_term_of(node->store, index) == term;
}

/* Leaves only a heartbeat of an append whose entry we have applied, or cannot take just now. */
static void screen_append(const hf_node *node, hf_packet *append) {
    hf_journal_ends ends = hf_store_ends(node->store);
    bool would_cut = append->index < ends.accepted_index &&
                     !has_entry(node, append->index + 1, append->entry_term);
    if (hf_node_copying(node) || (would_cut && ends.writing)) append->entry_term = 0;
    if (append->index >= ends.applied.index) return;
    append->index = ends.applied.index;
    append->index_term = ends.applied.term;
    append->entry_term = 0;
}

/* An append may have been long on its way, so one leader sets our time back no faster than clocks
 * drift. */
static void follow_time(hf_node *node, const hf_packet *append) {
    hf_consensus *self = &node->consensus;
    uint64_t own_ms = hf_broker_time(node->broker);
    if (append->term != self->time_term || append->time_ms > own_ms) {
        self->time_term = append->term;
        hf_broker_follow_time(node->broker, append->time_ms);
    } else if (append->time_ms < own_ms && node->now_ms >= self->set_back_at_ms) {
        self->set_back_at_ms = node->now_ms + SET_BACK_EVERY_MS;
        hf_broker_follow_time(node->broker, own_ms - 1);
    }
}

static void receive_append(hf_node *node, hf_packet append, hf_span records) {
    hf_consensus *self = &node->consensus;
    bool is_current = append.term >= raft_current_term(&self->raft);
    bool follows = has_entry(node, append.index, append.index_term);
    if (is_current) {
        self->heard_term = append.term;
        self->heard_ms = node->now_ms;
        self->heard_stamp_ms = append.stamp_ms;
        end_hurry(self);
        if (follows || (append.flags & HF_PACKET_COPY_NEEDED)) node->copy.behind = !follows;
    }
    screen_append(node, &append);
    struct raft_entry entry =
        entry_of(append.entry_term, append.entry_term != 0 ? records : (hf_span){0});
    /* A leader proposes a change only once the one before it is committed. libraft must know that,
     * or it would go back too far if this one is dropped. */
    uint64_t change = self->raft.configuration_uncommitted_index;
    if (entry.type == RAFT_CHANGE && is_current && follows && change != 0 && change <= append.index)
        settle_change(node);

    struct raft_message message = hf_message_of(&append);
    if (append.entry_term != 0) {
        entry.batch = raft_malloc(1);
        message.append_entries.entries = &entry;
        message.append_entries.n_entries = 1;
    }
    step(node, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&message}}, records);
    free_entry(&entry);
    if (!is_current) return;
    hf_store_retain(node->store, append.needed_address);
    if (append.time_ms != 0) follow_time(node, &append);
    node->caught_up |= follows && !hf_node_copying(node) &&
                       hf_store_ends(node->store).accepted_index >= append.commit_index;
}

static void receive_vote_request(hf_node *node, struct raft_message *message) {
    hf_consensus *self = &node->consensus;
    bool *disrupts = &message->request_vote.disrupt_leader;
    /* It may have renewed a leader's lease just before it started anew. */
    if (!*disrupts && node->now_ms - node->opened_ms < HF_ELECTION_MS) return;
    /* libraft stands by a silent leader until its own timer ends, which may cost a second round. */
    *disrupts |= !hf_node_leads(node) && node->now_ms - self->heard_ms >= HF_ELECTION_MS;
    int role = hf_guard_swap_role(&self->raft, RAFT_VOTER);
    step(node, (struct raft_event){.type = RAFT_RECEIVE, .receive = {message}}, (hf_span){0});
    hf_guard_swap_role(&self->raft, role);
}

void hf_consensus_receive(hf_peer *from, const hf_packet *packet, hf_span records) {
    hf_node *node = from->node;
    hf_consensus *self = &node->consensus;
    if (!self->running || packet->to != node->identity.raft_id || node->failure.code != HF_OK)
        return;
    if (packet->kind == RAFT_INSTALL_SNAPSHOT || packet->kind > RAFT_TIMEOUT_NOW) return;
    if (packet->kind == RAFT_APPEND_ENTRIES) {
        receive_append(node, *packet, records);
        return;
    }
    struct raft_message message = hf_message_of(packet);
    if (packet->kind == RAFT_REQUEST_VOTE) {
        receive_vote_request(node, &message);
        return;
    }
    if (packet->kind == RAFT_APPEND_ENTRIES_RESULT) {
        if (hf_guard_is_late_rejection(&self->raft, &message)) return;
        if (hf_node_leads(node) && packet->term == node->identity.term &&
            packet->from == from->status.raft_id) {
            hf_sender_note_answer(from, packet);
        }
    }
    step(node, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&message}}, (hf_span){0});
}

static uint64_t trail_start(const hf_node *node, uint64_t length_max) {
    uint64_t applied = hf_store_ends(node->store).applied.index;
    return hf_max(hf_max(hf_store_oldest_index(node->store) - 1, node->consensus.trail_start),
                  applied > length_max ? applied - length_max : 1);
}

static void trim_trail(hf_node *node) {
    hf_consensus *self = &node->consensus;
    hf_journal_mark applied = hf_store_ends(node->store).applied;
    self->trim_at_ms = node->now_ms + TRIM_EVERY_MS;
    self->trail_start = trail_start(node, TRAIL_MAX);
    struct raft_event event = {.type = RAFT_SNAPSHOT,
                               .snapshot = {{.index = applied.index, .term = applied.term},
                                            (unsigned)(applied.index - self->trail_start + 1)}};
    step(node, event, (hf_span){0});
}

/* A round of votes must outlast the candidate's write of its ballot, and then a voter's. */
static void set_election_timeout(hf_node *node) {
    hf_consensus *self = &node->consensus;
    uint64_t ms = node->now_ms < self->hurry_until_ms ? HURRIED_ELECTION_MS : HF_ELECTION_MS;
    if (hf_consensus_leader(node) == 0)
        ms = hf_max(ms, hf_min(3 * node->ballot.took_ms, SLOW_ELECTION_MS_MAX));
    if (ms != self->raft.election_timeout) raft_set_election_timeout(&self->raft, (unsigned)ms);
}

uint64_t hf_consensus_turn(hf_node *node) {
    hf_consensus *self = &node->consensus;
    if (!self->running) return HF_NEVER;
    uint64_t synced = hf_store_ends(node->store).synced.index;
    if (synced > self->raft.last_stored) {
        step(node,
             (struct raft_event){.type = RAFT_PERSISTED_ENTRIES, .persisted_entries = {synced}},
             (hf_span){0});
    }
    uint64_t change = self->raft.configuration_uncommitted_index;
    if (change != 0 && change <= self->commit_index) settle_change(node);
    set_election_timeout(node);
    if (node->now_ms >= raft_timeout(&self->raft))
        step(node, (struct raft_event){.type = RAFT_TIMEOUT}, (hf_span){0});
    if (node->now_ms >= self->trim_at_ms) trim_trail(node);
    send_held(node);
    return hf_max(raft_timeout(&self->raft), node->now_ms + 1);
}

void hf_consensus_hurry(hf_node *node) {
    node->consensus.hurry_until_ms = node->now_ms + HURRY_MS;
}

uint64_t hf_consensus_leader(const hf_node *node) {
    const struct raft *raft = &node->consensus.raft;
    if (!node->consensus.running || raft->state == RAFT_CANDIDATE) return 0;
    return raft->state == RAFT_LEADER ? raft->id : raft->follower_state.current_leader.id;
}

uint64_t hf_consensus_match_index(const hf_node *node, uint64_t raft_id) {
    raft_index match = 0;
    return raft_match_index(&node->consensus.raft, raft_id, &match) == 0 ? match : 0;
}

bool hf_consensus_knows_members(const hf_node *node, uint64_t raft_id) {
    return hf_consensus_match_index(node, raft_id) >=
           node->consensus.raft.configuration_committed_index;
}

bool hf_consensus_may_change(const hf_node *node) {
    const hf_consensus *self = &node->consensus;
    return node->change_index <= self->commit_index &&
           self->raft.configuration_uncommitted_index == 0 &&
           hf_guard_may_change(&self->raft, hf_store_term_of(node->store, self->commit_index));
}

void hf_consensus_transfer(hf_node *node, uint64_t raft_id) {
    struct raft *raft = &node->consensus.raft;
    if (raft_transferee(raft) != 0 || !hf_guard_may_transfer(raft, raft_id)) return;
    step(node, (struct raft_event){.type = RAFT_TRANSFER, .transfer = {raft_id}}, (hf_span){0});
}

/* ---- Starting and stopping ---- */

/* Of the applied entries, libraft needs only the terms. */
static struct raft_entry *read_trail(const hf_node *node, unsigned *count) {
    hf_journal_ends ends = hf_store_ends(node->store);
    uint64_t first = node->consensus.trail_start;
    *count = (unsigned)(ends.accepted_index - first + 1);
    struct raft_entry *entries = hf_alloc(*count * sizeof *entries);
    for (uint64_t index = first; index <= ends.accepted_index; index++) {
        hf_entry_view entry = {0};
        if (index > ends.applied.index) hf_store_recent_entry(node->store, index, &entry);
        entries[index - first] = entry_of(hf_store_term_of(node->store, index), entry.records);
    }
    return entries;
}

static void start_raft(hf_node *node) {
    hf_journal_ends ends = hf_store_ends(node->store);
    const hf_identity *identity = &node->identity;
    hf_members applied;
    hf_members_decode(hf_broker_members(node->broker), &applied);
    struct raft_snapshot_metadata snapshot = {ends.applied.index, ends.applied.term,
                                              configuration_of(&applied), ends.applied.index};
    bool is_sole_voter = hf_members_voter_count(&node->members) == 1 &&
                         hf_members_has_voter(&node->members, identity->raft_id);
    /* Entries of a term may have reached the disk before that term did; no vote in it has left. */
    uint64_t term = hf_guard_starting_term(hf_max(identity->term, ends.synced.term), is_sole_voter);
    struct raft_event event = {
        .type = RAFT_START,
        .start = {term, term == identity->term ? identity->voted_for : 0, &snapshot,
                  .start_index = node->consensus.trail_start},
    };
    event.start.entries = read_trail(node, &event.start.n_entries);
    step(node, event, (hf_span){0});
    for (unsigned i = 0; i < event.start.n_entries; i++) free_entry(&event.start.entries[i]);
    free(event.start.entries);
}

void hf_consensus_start(hf_node *node) {
    hf_consensus *self = &node->consensus;
    int result = raft_init(&self->raft, NULL, NULL, node->identity.raft_id, "self");
    HF_ASSERT(result == 0);
    raft_seed(&self->raft, (unsigned)hf_node_random(node));
    raft_set_pre_vote(&self->raft, true);
    raft_set_election_timeout(&self->raft, HF_ELECTION_MS);
    raft_set_heartbeat_timeout(&self->raft, HF_HEARTBEAT_MS);
    raft_set_install_snapshot_timeout(&self->raft, INSTALL_TIMEOUT_MS);
    raft_set_max_inflight_entries(&self->raft, ENTRIES_IN_FLIGHT_MAX);
    self->running = true;
    self->commit_index = self->trail_start = self->hurry_until_ms = 0;
    self->trail_start = trail_start(node, STARTING_TRAIL_MAX);
    self->heard_ms = node->now_ms;
    self->replication.offer = offer;
    hf_store_replicate(node->store, &self->replication);
    hf_consensus_reread_members(node);
    start_raft(node);
}

void hf_consensus_stop(hf_node *node) {
    hf_consensus *self = &node->consensus;
    if (!self->running) return;
    self->running = false;
    hf_store_replicate(node->store, NULL);
    raft_close(&self->raft, NULL);
    free(self->held.items);
    memset(&self->held, 0, sizeof self->held);
    HF_PEERS_EACH (peer, node) hf_sender_reset(&peer->sender);
}
