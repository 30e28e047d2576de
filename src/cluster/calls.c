#include "cluster/calls.h"

#include "cluster/leadership.h"

/* The host knows a call by its number followed by the caller's id. */
#define NUMBER_MASK (UINT64_MAX >> HF_NODE_ID_BITS)
/* In an answer: the node does not serve. */
#define UNSERVED ((uint64_t)1 << 63)

static void send(hf_peer *peer, hf_frame_type type, uint64_t number, hf_span bytes) {
    HF_ASSERT(bytes.size <= HF_CALL_SIZE_MAX);
    size_t start = 0;
    hf_buf *out = hf_wire_start(peer->wire, &start);
    hf_buf_add_u64(out, number);
    hf_buf_add(out, bytes);
    hf_wire_send(peer->wire, type, start);
}

bool hf_node_call(hf_node *node, hf_call *call, hf_span request) {
    hf_peer *leader = hf_leadership_server(node);
    if (leader == NULL || (node->calls.first != NULL && leader != node->called)) return false;
    node->called = leader;
    call->id = ++node->last_call_id & NUMBER_MASK;
    hf_list_push(&node->calls, &call->link);
    send(leader, HF_FRAME_CALL, call->id, request);
    return true;
}

void hf_calls_receive_call(hf_peer *from, hf_reader *fields) {
    hf_host *host = from->node->options.host;
    uint64_t number = hf_read_u64(fields);
    if (hf_node_serves(from->node) && hf_members_find(&from->node->members, from->id) != NULL) {
        hf_broker_read_clock(from->node->broker);
        host->called(host, number << HF_NODE_ID_BITS | from->id, hf_read_rest(fields));
    } else {
        send(from, HF_FRAME_ANSWER, number | UNSERVED, (hf_span){0});
    }
}

void hf_node_answer(hf_node *node, uint64_t call_id, hf_span answer) {
    hf_peer *caller = hf_peer_find(node, hf_node_id_of(call_id));
    if (caller != NULL && caller->wire != NULL)
        send(caller, HF_FRAME_ANSWER, call_id >> HF_NODE_ID_BITS, answer);
}

void hf_calls_receive_answer(hf_peer *from, hf_reader *fields) {
    uint64_t number = hf_read_u64(fields);
    hf_span answer = hf_read_rest(fields);
    HF_LIST_EACH (link, &from->node->calls) {
        hf_call *call = HF_CONTAINER(link, hf_call, link);
        if (call->id != (number & NUMBER_MASK)) continue;
        hf_list_remove(link);
        call->done(call, number & UNSERVED ? NULL : &answer);
        return;
    }
}

void hf_calls_turn(hf_node *node) {
    if (node->called != NULL && node->called == hf_leadership_leader(node) && !node->stopping)
        return;
    hf_list ended = {0};
    hf_list_move(&node->calls, &ended);
    for (hf_link *link; (link = hf_list_pop(&ended)) != NULL;) {
        hf_call *call = HF_CONTAINER(link, hf_call, link);
        call->done(call, NULL);
    }
}
