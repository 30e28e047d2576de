#include "cluster/guards.h"

void hf_guard_stale_answer(struct raft_message *answer) {
    answer->append_entries_result.last_log_index = 0;
}

void hf_guard_vote_refusal(const struct raft *raft, struct raft_message *answer) {
    struct raft_request_vote_result *result = &answer->request_vote_result;
    if (!result->vote_granted && result->term < raft_current_term(raft))
        result->term = raft_current_term(raft);
}

bool hf_guard_is_late_rejection(const struct raft *raft, const struct raft_message *message) {
    const struct raft_append_entries_result *result = &message->append_entries_result;
    raft_index match = 0;
    return result->rejected > 0 && result->term == raft_current_term(raft) &&
           raft_match_index(raft, message->server_id, &match) == 0 &&
           result->last_log_index < match;
}

bool hf_guard_may_transfer(struct raft *raft, raft_id successor) {
    raft_index match = 0;
    return raft_match_index(raft, successor, &match) == 0 && match == raft_last_index(raft);
}

bool hf_guard_may_change(const struct raft *raft, raft_term commit_term) {
    return commit_term == raft_current_term(raft);
}

int hf_guard_swap_role(struct raft *raft, int role) {
    for (unsigned i = 0; i < raft->configuration.n; i++) {
        struct raft_server *server = &raft->configuration.servers[i];
        if (server->id != raft->id) continue;
        int before = server->role;
        server->role = role;
        return before;
    }
    return role;
}

raft_term hf_guard_starting_term(raft_term term, bool is_sole_voter) {
    return term + is_sole_voter;
}
