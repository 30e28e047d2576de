/* guards.h: what keeps libraft 0.22.1 from its known faults. Two more need no code: an append has
 * one entry at most, so a change of members is always first in it; and libraft is never given a
 * snapshot, since a node that has copied one starts it anew. */
#pragma once

#include <raft.h>

/* Its answer to an append of an earlier term has an index that it never set. */
void hf_guard_stale_answer(struct raft_message *answer);
/* It refuses a pre-vote with the candidate's own term, which so never learns that it is behind. */
void hf_guard_vote_refusal(const struct raft *raft, struct raft_message *answer);
/* True for a rejection that arrives after what it rejects has been taken, and would stall that
 * follower. */
bool hf_guard_is_late_rejection(const struct raft *raft, const struct raft_message *message);
/* It tells the successor to stand too early, and only once. Nothing may be submitted meanwhile. */
bool hf_guard_may_transfer(struct raft *raft, raft_id successor);
/* It lets a leader change the members before it has committed an entry of its own term. */
bool hf_guard_may_change(const struct raft *raft, raft_term commit_term);
/* It refuses its vote until the entry that promotes it has come, which may take a leader that needs
 * that vote. So it is a voter while it is asked. Returns the role that it had. */
int hf_guard_swap_role(struct raft *raft, int role);
/* A sole voter takes the lead without a new term, and could then give an index a second entry. */
raft_term hf_guard_starting_term(raft_term term, bool is_sole_voter);
