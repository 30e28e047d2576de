#include "cluster/ballot.h"

enum {
    FULL_DISK_RETRY_MS = 100
};

static void write_identity(hf_job *job) {
    hf_node *node = HF_CONTAINER(job, hf_node, ballot.job);
    hf_ballot *ballot = &node->ballot;
    if (hf_identity_write(node->options.store.disk, &ballot->writing, &ballot->error))
        ballot->error.code = HF_OK;
}

static void identity_written(hf_job *job) {
    hf_node *node = HF_CONTAINER(job, hf_node, ballot.job);
    hf_ballot *ballot = &node->ballot;
    ballot->running = false;
    ballot->took_ms = hf_node_read_clock(node) - ballot->started_ms;
    if (ballot->error.code == HF_OK) return;
    ballot->changed = true;
    ballot->retry_at_ms = node->now_ms + FULL_DISK_RETRY_MS;
    if (ballot->error.code != HF_ERR_FULL) hf_node_fail(node, &ballot->error);
}

void hf_ballot_turn(hf_node *node) {
    hf_ballot *ballot = &node->ballot;
    if (ballot->running || !ballot->changed || node->now_ms < ballot->retry_at_ms) return;
    *ballot = (hf_ballot){{.run = write_identity, .done = identity_written},
                          .running = true,
                          .started_ms = node->now_ms,
                          .took_ms = ballot->took_ms,
                          .writing = node->identity};
    hf_node_submit(node, HF_LANE_JOURNAL, &ballot->job);
}
