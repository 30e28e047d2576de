#include "cluster/copy.h"

#include <inttypes.h>

#include "base/log.h"
#include "cluster/leadership.h"
#include "cluster/source.h"

enum {
    RETRY_MS = 200,
    RETRY_AFTER_FAILURE_MS = 2000,
    ANSWER_MS_MAX = 60000,
};

/* ---- Jobs ---- */

static hf_node *node_of(hf_job *job) {
    return HF_CONTAINER(job, hf_node, copy.job);
}

static void plan(hf_job *job) {
    hf_copy *self = &node_of(job)->copy;
    if (hf_import_plan(&self->import, self->folder_id, hf_buf_span(&self->data), &self->error))
        self->error.code = HF_OK;
}

static void write_piece(hf_job *job) {
    hf_copy *self = &node_of(job)->copy;
    if (hf_import_write(&self->import, self->position, hf_buf_span(&self->data), &self->error))
        self->error.code = HF_OK;
}

static void discard(hf_job *job) {
    hf_copy *self = &node_of(job)->copy;
    hf_import_free(&self->import);
    if (hf_import_discard(self->import.disk, &self->error)) self->error.code = HF_OK;
}

static void end_with_source(hf_node *node, bool found_damage) {
    hf_copy *self = &node->copy;
    if (self->source != NULL && self->source->wire != NULL) {
        size_t start = 0;
        hf_buf_add_u8(hf_wire_start(self->source->wire, &start), found_damage);
        hf_wire_send(self->source->wire, HF_FRAME_COPY_END, start);
    }
    self->source = NULL;
    self->awaited = self->has_arrived = false;
    hf_buf_free(&self->arrived);
}

void hf_copy_abandon(hf_node *node) {
    end_with_source(node, false);
    node->copy.step = HF_COPY_IDLE;
    node->copy.start_at_ms = hf_max(node->copy.start_at_ms, node->now_ms + RETRY_MS);
}

static void give_up_on_source(hf_node *node, bool found_damage) {
    hf_copy *self = &node->copy;
    /* Another source means starting over, so one mishap is forgiven. */
    uint16_t id = self->source != NULL ? self->source->id : 0;
    if (found_damage || id == self->last_failed) self->avoided = id;
    self->last_failed = id;
    self->start_at_ms = node->now_ms + RETRY_AFTER_FAILURE_MS;
    end_with_source(node, found_damage);
    hf_copy_abandon(node);
}

static void job_done(hf_job *job) {
    hf_node *node = node_of(job);
    hf_copy *self = &node->copy;
    self->running = false;
    hf_err code = self->error.code;
    if (code == HF_OK) return;
    if (code != HF_ERR_FULL && code != HF_ERR_DAMAGED) {
        hf_node_fail(node, &self->error);
        return;
    }
    hf_log(HF_LOG_ERROR, "cluster: the copy has failed, and will be tried again: %s%s",
           self->error.text,
           code == HF_ERR_FULL ? "; without room for both the old files and the new, start this "
                                 "node with an empty folder"
                               : "");
    give_up_on_source(node, code == HF_ERR_DAMAGED);
}

static void start_job(hf_node *node, void (*run)(hf_job *)) {
    hf_copy *self = &node->copy;
    self->import.disk = node->options.store.disk;
    self->job = (hf_job){.run = run, .done = job_done};
    self->running = true;
    hf_node_submit(node, HF_LANE_COPY, &self->job);
}

/* ---- Asking ---- */

static void ask_from(hf_node *node, uint64_t position) {
    hf_copy *self = &node->copy;
    self->ask.request++;
    self->ask.position = position;
    self->ask.size = hf_min(node->options.store.sizes.window_size, self->file_size - position);
    self->awaited = true;
    self->asked_ms = node->now_ms;
    hf_copy_ask_send(self->source->wire, &self->ask);
}

static void start_round(hf_node *node) {
    hf_copy *self = &node->copy;
    self->step = HF_COPY_CHECKPOINT;
    self->ask.of_checkpoint = true;
    self->file_size = UINT64_MAX;
    self->data.size = 0;
    ask_from(node, 0);
}

void hf_copy_receive(hf_peer *from, hf_reader *fields) {
    hf_copy *self = &from->node->copy;
    if (from != self->source || !self->awaited || hf_read_u64(fields) != self->ask.request) return;
    uint64_t checkpoint_size = hf_read_u64(fields);
    if (self->ask.of_checkpoint) self->file_size = checkpoint_size;
    if (fields->left == 0 ||
        fields->left != hf_min(self->ask.size, self->file_size - self->ask.position)) {
        give_up_on_source(from->node, false);
        return;
    }
    self->awaited = false;
    self->has_arrived = true;
    self->arrived.size = 0;
    self->copied_bytes += fields->left;
    hf_buf_add(&self->arrived, hf_read_rest(fields));
}

/* The next piece is asked for first, so that it travels while this one is written. */
static void take_arrived(hf_node *node) {
    hf_copy *self = &node->copy;
    self->has_arrived = false;
    self->position = self->ask.position;
    uint64_t end = self->position + self->arrived.size;
    if (end < self->file_size) ask_from(node, end);
    if (self->step == HF_COPY_FILES) {
        hf_buf spare = self->data;
        self->data = self->arrived;
        self->arrived = spare;
        start_job(node, write_piece);
        return;
    }
    hf_buf_add(&self->data, hf_buf_span(&self->arrived));
    if (end < self->file_size) return;
    self->step = HF_COPY_FILES;
    self->staged_source = self->folder_id = self->source->status.folder_id;
    start_job(node, plan);
}

/* ---- Deciding ---- */

/* A member may have vouched for entries after the copy's last, and must not lose those. */
static bool would_lose_entries(const hf_node *node, hf_journal_mark copied) {
    if (node->standing != HF_MEMBER) return false;
    hf_journal_ends ends = hf_store_ends(node->store);
    return ends.applied.index > copied.index ||
           (ends.accepted_index > copied.index &&
            hf_store_term_of(node->store, copied.index) == copied.term);
}

static void finish_round(hf_node *node) {
    hf_copy *self = &node->copy;
    const hf_store_sizes *sizes = &node->options.store.sizes;
    uint64_t slack = hf_max(sizes->tail_size / 2, sizes->segment_size);
    bool too_old = would_lose_entries(node, self->import.mark);
    /* Another round takes only what is new, whereas another source starts from nothing. */
    if (self->source->status.applied_address > self->import.mark.address + (too_old ? 0 : slack)) {
        start_round(node);
    } else if (too_old) {
        give_up_on_source(node, false);
        self->start_at_ms = node->now_ms + RETRY_MS;
    } else {
        hf_log(HF_LOG_INFO, "cluster: copied from node %u up to entry %" PRIu64, self->source->id,
               self->import.mark.index);
        node->identity.cluster_id = self->source->status.cluster_id;
        end_with_source(node, false);
        /* This source may have been left behind itself, and then the next must be the leader. */
        self->avoided = 0;
        self->step = HF_COPY_WHOLE;
    }
}

/* Damage that spares the journal's end can wait, rather than cost the cluster its majority. */
static bool can_be_spared(const hf_node *node) {
    size_t others = 0;
    HF_MEMBERS_EACH (member, &node->members) {
        const hf_peer *peer = hf_peer_of(node, member->raft_id);
        others += member->role == HF_MEMBER_VOTER && peer != NULL && peer->status.caught_up &&
                  (!peer->status.copying || (peer->status.damaged && peer->id > node->options.id));
    }
    return others > hf_members_voter_count(&node->members) / 2;
}

static bool is_wanted(const hf_node *node) {
    if (node->standing == HF_MEMBER)
        return !hf_node_leads(node) &&
               (node->copy.behind || (node->damaged && can_be_spared(node)));
    if (node->standing == HF_OWN_DATA || node->is_founding) return false;
    const hf_peer *leader = hf_leadership_leader(node);
    return leader != NULL ? leader->status.knows_you : node->copy.step != HF_COPY_IDLE;
}

/* Each file is checked, so even a damaged peer is worth a try for a node that cannot go on without.
 * One that has been left behind itself is not. */
static bool can_serve(const hf_peer *peer) {
    const hf_node *node = peer->node;
    bool helps =
        node->standing != HF_MEMBER ||
        (node->copy.behind ? peer->status.applied_index > hf_store_applied_index(node->store)
                           : !peer->status.damaged);
    return helps && peer->status.standing == HF_MEMBER && !peer->status.copying &&
           (peer->status.leads || peer->status.caught_up) && !peer->status.stopping;
}

/* Of the sound ones, best is the one whose files are staged already, and then the leader. */
static hf_peer *choose_source(const hf_node *node) {
    const hf_copy *self = &node->copy;
    hf_peer *best = NULL;
    int best_rank = -1;
    HF_PEERS_EACH (peer, node) {
        int rank = 8 * !peer->status.damaged + 4 * (peer->id != self->avoided) +
                   2 * (peer->status.folder_id == self->staged_source) + peer->status.leads;
        if (!can_serve(peer) || rank <= best_rank) continue;
        best = peer;
        best_rank = rank;
    }
    return best;
}

static void start(hf_node *node) {
    hf_copy *self = &node->copy;
    self->source = choose_source(node);
    if (self->source == NULL) return;
    node->caught_up = false;
    hf_log(HF_LOG_INFO, "cluster: copying the data of node %u", self->source->id);
    start_round(node);
}

void hf_copy_turn(hf_node *node) {
    hf_copy *self = &node->copy;
    if (hf_node_leads(node)) self->behind = false;
    bool wanted = is_wanted(node);
    if (self->source != NULL &&
        (!wanted || (self->awaited && node->now_ms - self->asked_ms > ANSWER_MS_MAX))) {
        hf_copy_abandon(node);
    }
    if (self->running || self->step == HF_COPY_WHOLE) return;
    if (self->source == NULL) {
        if (wanted && node->now_ms >= self->start_at_ms) {
            start(node);
        } else if (self->staged_source != 0 && !node->damaged && !self->behind &&
                   (node->caught_up || hf_node_leads(node))) {
            self->staged_source = 0;
            start_job(node, discard);
        }
    } else if (self->has_arrived) {
        take_arrived(node);
    } else if (!self->awaited && self->import.missing.count == 0) {
        finish_round(node);
    } else if (!self->awaited) {
        hf_wanted_file next = self->import.missing.items[self->import.missing.count - 1];
        self->ask = (hf_copy_ask){self->ask.request, .file = next.id};
        self->file_size = next.size;
        ask_from(node, 0);
    }
}

void hf_copy_free(hf_copy *copy) {
    hf_import_free(&copy->import);
    hf_buf_free(&copy->arrived);
    hf_buf_free(&copy->data);
}
