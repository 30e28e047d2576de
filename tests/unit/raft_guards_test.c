/* Each guard of cluster/guards.h: libraft shows its fault without it, and does not with it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cluster/guards.h"

enum {
    ELECTION_MS = 500,
    VERSION = 2,
};

/* Server 1 is libraft. The test plays the others. */
typedef struct {
    struct raft raft;
    struct raft_update update;
    raft_time now_ms;
} server;

static struct raft_configuration voters(raft_id count) {
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (raft_id id = 1; id <= count; id++) {
        char name[] = {(char)('0' + id), '\0'};
        assert_int_equal(raft_configuration_add(&configuration, id, name, RAFT_VOTER), 0);
    }
    return configuration;
}

static void step(server *self, struct raft_event event) {
    event.time = self->now_ms;
    assert_int_equal(raft_step(&self->raft, &event, &self->update), 0);
}

/* Its log has one entry, of term 1. */
static void start_with(server *self, raft_id count, raft_term term, int own_role) {
    *self = (server){.now_ms = 1};
    assert_int_equal(raft_init(&self->raft, NULL, NULL, 1, "1"), 0);
    raft_seed(&self->raft, 1);
    raft_set_pre_vote(&self->raft, true);
    raft_set_election_timeout(&self->raft, ELECTION_MS);
    struct raft_snapshot_metadata snapshot = {1, 1, voters(count), 1};
    snapshot.configuration.servers[0].role = own_role;
    struct raft_entry entry = {.term = 1, .type = RAFT_COMMAND};
    step(self,
         (struct raft_event){.type = RAFT_START, .start = {term, 0, &snapshot, 1, &entry, 1}});
}

static void start(server *self, raft_id voter_count, raft_term term) {
    start_with(self, voter_count, term, RAFT_VOTER);
}

static void receive(server *self, raft_id from, struct raft_message message) {
    message.server_id = from;
    message.server_address = "peer";
    step(self, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&message}});
}

/* From the last step, or NULL. */
static const struct raft_message *sent(const server *self, enum raft_message_type type,
                                       raft_id to) {
    for (unsigned i = 0; i < self->update.messages.n; i++) {
        const struct raft_message *message = &self->update.messages.batch[i];
        if (message->type == type && message->server_id == to) return message;
    }
    return NULL;
}

static void time_out(server *self) {
    self->now_ms = raft_timeout(&self->raft);
    step(self, (struct raft_event){.type = RAFT_TIMEOUT});
}

static void win_election(server *self) {
    time_out(self);
    raft_term term = raft_current_term(&self->raft) + 1;
    for (int round = 0; round < 2; round++) {
        receive(self, 3,
                (struct raft_message){.type = RAFT_REQUEST_VOTE_RESULT,
                                      .request_vote_result = {.version = VERSION,
                                                              .term = term,
                                                              .vote_granted = true,
                                                              .pre_vote = round == 0}});
    }
    assert_int_equal(raft_state(&self->raft), RAFT_LEADER);
}

static void submit(server *self, struct raft_entry entry) {
    entry.term = raft_current_term(&self->raft);
    entry.batch = self;
    step(self, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}});
}

static void append(server *self) {
    submit(self, (struct raft_entry){.type = RAFT_COMMAND});
    step(self, (struct raft_event){.type = RAFT_PERSISTED_ENTRIES,
                                   .persisted_entries = {raft_last_index(&self->raft)}});
}

static struct raft_message answer(const server *self, raft_index last, raft_index rejected) {
    return (struct raft_message){.type = RAFT_APPEND_ENTRIES_RESULT,
                                 .server_id = 2,
                                 .append_entries_result = {.term = raft_current_term(&self->raft),
                                                           .rejected = rejected,
                                                           .last_log_index = last}};
}

static raft_index match_of(const server *self, raft_id id) {
    raft_index match = 0;
    assert_int_equal(raft_match_index(&self->raft, id, &match), 0);
    return match;
}

/* ---- The faults. Each returns whether it showed. ---- */

/* The answer comes back when its receiver leads again, in the very term that it names. */
static bool commits_with_no_majority(bool guarded) {
    server follower;
    start(&follower, 3, 3);
    receive(&follower, 2,
            (struct raft_message){.type = RAFT_APPEND_ENTRIES, .append_entries = {.term = 2}});
    struct raft_message stale = *sent(&follower, RAFT_APPEND_ENTRIES_RESULT, 2);
    raft_close(&follower.raft, NULL);
    assert_int_equal(stale.append_entries_result.rejected, 0);
    /* libraft leaves here what was on its stack, which a test cannot choose. */
    stale.append_entries_result.last_log_index = UINT32_MAX;
    if (guarded) hf_guard_stale_answer(&stale);

    server leader;
    start(&leader, 3, 2);
    win_election(&leader);
    append(&leader);
    receive(&leader, 2, stale);
    bool committed = raft_commit_index(&leader.raft) == 2;
    raft_close(&leader.raft, NULL);
    return committed;
}

/* The voter has the higher term. If it also has the shorter log, neither can ever win. */
static bool never_learns_the_term(bool guarded) {
    server candidate;
    server voter;
    start(&candidate, 3, 2);
    start(&voter, 3, 9);
    time_out(&candidate);
    receive(&voter, 2, *sent(&candidate, RAFT_REQUEST_VOTE, 2));
    struct raft_message refusal = *sent(&voter, RAFT_REQUEST_VOTE_RESULT, 2);
    assert_false(refusal.request_vote_result.vote_granted);
    if (guarded) hf_guard_vote_refusal(&voter.raft, &refusal);
    receive(&candidate, 2, refusal);
    bool behind = raft_current_term(&candidate.raft) < raft_current_term(&voter.raft);
    raft_close(&candidate.raft, NULL);
    raft_close(&voter.raft, NULL);
    return behind;
}

static void receive_rejection(server *self, struct raft_message rejection, bool guarded) {
    if (!guarded || !hf_guard_is_late_rejection(&self->raft, &rejection))
        receive(self, 2, rejection);
}

/* The leader goes back behind what the follower is known to have. */
static bool goes_back_too_far(bool guarded) {
    server leader;
    start(&leader, 3, 1);
    win_election(&leader);
    for (int i = 0; i < 4; i++) append(&leader);
    receive(&leader, 2, answer(&leader, 3, 0));
    /* The first makes it probe, and the second is from before the follower took entries 2 and 3. */
    receive_rejection(&leader, answer(&leader, 3, 5), guarded);
    receive_rejection(&leader, answer(&leader, 1, 3), guarded);
    const struct raft_message *next = NULL;
    while ((next = sent(&leader, RAFT_APPEND_ENTRIES, 2)) == NULL) time_out(&leader);
    bool too_far = next->append_entries.prev_log_index < match_of(&leader, 2);
    raft_close(&leader.raft, NULL);
    return too_far;
}

/* A successor that has yet to sync its last entry ignores the word to stand. */
static bool wastes_the_transfer(bool guarded) {
    server leader;
    start(&leader, 3, 1);
    win_election(&leader);
    for (int i = 0; i < 2; i++) append(&leader);
    bool told_in_time = false;
    for (raft_index synced = 1; synced <= raft_last_index(&leader.raft); synced++) {
        receive(&leader, 2, answer(&leader, synced, 0));
        if (raft_transferee(&leader.raft) == 0 &&
            (!guarded || hf_guard_may_transfer(&leader.raft, 2)))
            step(&leader, (struct raft_event){.type = RAFT_TRANSFER, .transfer = {2}});
        told_in_time = sent(&leader, RAFT_TIMEOUT_NOW, 2) != NULL;
    }
    raft_close(&leader.raft, NULL);
    return !told_in_time;
}

/* An earlier leader's change may still win elsewhere, with a majority apart from this one's. */
static bool changes_members_too_early(bool guarded) {
    server leader;
    start(&leader, 3, 1);
    win_election(&leader);
    assert_int_equal(raft_commit_index(&leader.raft), 1);
    if (!guarded || hf_guard_may_change(&leader.raft, 1)) {
        struct raft_configuration fewer = voters(2);
        struct raft_entry change = {.type = RAFT_CHANGE};
        assert_int_equal(raft_configuration_encode(&fewer, &change.buf), 0);
        submit(&leader, change);
        raft_free(change.buf.base);
        raft_configuration_close(&fewer);
    }
    bool changed = leader.raft.configuration.n == 2;
    assert_true(hf_guard_may_change(&leader.raft, raft_current_term(&leader.raft)));
    raft_close(&leader.raft, NULL);
    return changed;
}

/* The candidate has the entry that promotes it, and so may need its vote. */
static bool withholds_a_needed_vote(bool guarded) {
    server joining;
    start_with(&joining, 3, 1, RAFT_STANDBY);
    if (guarded) assert_int_equal(hf_guard_swap_role(&joining.raft, RAFT_VOTER), RAFT_STANDBY);
    receive(&joining, 2,
            (struct raft_message){.type = RAFT_REQUEST_VOTE,
                                  .request_vote = {.version = VERSION,
                                                   .term = 2,
                                                   .candidate_id = 2,
                                                   .last_log_index = 2,
                                                   .last_log_term = 1}});
    bool granted = sent(&joining, RAFT_REQUEST_VOTE_RESULT, 2)->request_vote_result.vote_granted;
    raft_close(&joining.raft, NULL);
    return !granted;
}

/* It may have led in term 5 before, and sent entries that its own disk then lost. */
static bool leads_twice_in_a_term(bool guarded) {
    server sole;
    start(&sole, 1, guarded ? hf_guard_starting_term(5, true) : 5);
    assert_int_equal(raft_state(&sole.raft), RAFT_LEADER);
    bool same_term = raft_current_term(&sole.raft) == 5;
    raft_close(&sole.raft, NULL);
    return same_term;
}

typedef struct {
    bool (*shows)(bool guarded);
} fault;

static void shows_only_unguarded(void **state) {
    const fault *tried = *state;
    assert_true(tried->shows(false));
    assert_false(tried->shows(true));
}

#define GUARDED(shows)                                                                             \
    {                                                                                              \
#shows, shows_only_unguarded, .initial_state = &(fault) {                                  \
            shows                                                                                  \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        GUARDED(commits_with_no_majority),  GUARDED(never_learns_the_term),
        GUARDED(goes_back_too_far),         GUARDED(wastes_the_transfer),
        GUARDED(changes_members_too_early), GUARDED(withholds_a_needed_vote),
        GUARDED(leads_twice_in_a_term),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
