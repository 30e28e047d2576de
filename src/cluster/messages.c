#include "cluster/messages.h"

/* From this version of an answer on, libraft tells pre-votes from votes. */
enum {
    VERSION = 2
};

hf_packet hf_packet_of(const struct raft_message *message, uint64_t from) {
    hf_packet packet = {.kind = message->type, .from = from, .to = message->server_id};
    if (message->type == RAFT_APPEND_ENTRIES_RESULT) {
        packet.term = message->append_entries_result.term;
        packet.index = message->append_entries_result.last_log_index;
        packet.rejected_index = message->append_entries_result.rejected;
    } else if (message->type == RAFT_REQUEST_VOTE) {
        const struct raft_request_vote *request = &message->request_vote;
        packet.term = request->term;
        packet.index = request->last_log_index;
        packet.index_term = request->last_log_term;
        packet.flags = (request->pre_vote ? HF_PACKET_PRE_VOTE : 0U) |
                       (request->disrupt_leader ? HF_PACKET_DISRUPT : 0U);
    } else if (message->type == RAFT_REQUEST_VOTE_RESULT) {
        const struct raft_request_vote_result *result = &message->request_vote_result;
        packet.term = result->term;
        packet.flags = (result->pre_vote ? HF_PACKET_PRE_VOTE : 0U) |
                       (result->vote_granted ? HF_PACKET_GRANTED : 0U);
    } else {
        packet.term = message->timeout_now.term;
        packet.index = message->timeout_now.last_log_index;
        packet.index_term = message->timeout_now.last_log_term;
    }
    return packet;
}

struct raft_message hf_message_of(const hf_packet *packet) {
    struct raft_message message = {.type = (enum raft_message_type)packet->kind,
                                   .server_id = packet->from,
                                   .server_address = "peer"};
    bool pre_vote = packet->flags & HF_PACKET_PRE_VOTE;
    switch (packet->kind) {
    case RAFT_APPEND_ENTRIES:
        message.append_entries =
            (struct raft_append_entries){.term = packet->term,
                                         .prev_log_index = packet->index,
                                         .prev_log_term = packet->index_term,
                                         .leader_commit = packet->commit_index};
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        message.append_entries_result =
            (struct raft_append_entries_result){.term = packet->term,
                                                .rejected = packet->rejected_index,
                                                .last_log_index = packet->index};
        break;
    case RAFT_REQUEST_VOTE:
        message.request_vote =
            (struct raft_request_vote){.version = VERSION,
                                       .term = packet->term,
                                       .candidate_id = packet->from,
                                       .last_log_index = packet->index,
                                       .last_log_term = packet->index_term,
                                       .disrupt_leader = packet->flags & HF_PACKET_DISRUPT,
                                       .pre_vote = pre_vote};
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        message.request_vote_result =
            (struct raft_request_vote_result){.version = VERSION,
                                              .term = packet->term,
                                              .vote_granted = packet->flags & HF_PACKET_GRANTED,
                                              .pre_vote = pre_vote};
        break;
    case RAFT_TIMEOUT_NOW:
        message.timeout_now = (struct raft_timeout_now){.term = packet->term,
                                                        .last_log_index = packet->index,
                                                        .last_log_term = packet->index_term};
        break;
    default:
        break;
    }
    return message;
}
