/* consensus.h: the one adapter to libraft. It feeds it events, and carries out what comes back on
 * the journal, the ballot and the wires. */
#pragma once

#include "cluster/state.h"

/* For a member whose folder is open. */
void hf_consensus_start(hf_node *node);
/* The broker must not lead. Harmless when it is not running. */
void hf_consensus_stop(hf_node *node);
/* Tells libraft what has been synced and committed, and the time. Returns when to call again. */
uint64_t hf_consensus_turn(hf_node *node);
void hf_consensus_receive(hf_peer *from, const hf_packet *packet, hf_span records);

/* The Raft id of the leader, or 0. */
uint64_t hf_consensus_leader(const hf_node *node);
/* The leader is known to be gone, so there is no need to wait for the timeout. */
void hf_consensus_hurry(hf_node *node);
/* Sets `node->members` from the journal, after entries were dropped. */
void hf_consensus_reread_members(hf_node *node);

/* ---- On the leader ---- */

uint64_t hf_consensus_match_index(const hf_node *node, uint64_t raft_id);
/* Whether it has the last committed change. One that is not among its own members cannot vote. */
bool hf_consensus_knows_members(const hf_node *node, uint64_t raft_id);
bool hf_consensus_may_change(const hf_node *node);
/* Does nothing until the successor has every entry. */
void hf_consensus_transfer(hf_node *node, uint64_t raft_id);
