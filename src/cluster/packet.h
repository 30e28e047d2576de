/* packet.h: a Raft message between nodes, with what rides along. An append has one entry at most,
 * whose records follow the fields. */
#pragma once

#include "cluster/wire.h"

enum {
    HF_PACKET_PRE_VOTE = 1,
    HF_PACKET_DISRUPT = 2,
    HF_PACKET_GRANTED = 4,
    HF_PACKET_COPY_NEEDED = 8, /* The leader has no entry before the one that would follow. */
};

typedef struct {
    uint64_t kind; /* A raft_message_type. */
    uint64_t flags;
    uint64_t from, to; /* Raft ids. */
    uint64_t term;
    uint64_t index, index_term; /* The entry before an append's, or else the sender's last. */

    uint64_t commit_index, entry_term, time_ms; /* In an append. */
    uint64_t rejected_index, window_end;        /* In its answer. */
    uint64_t needed_address; /* From where the sender, or any of the leader's peers, may read. */
    uint64_t stamp_ms;       /* When the leader sent it; an answer repeats the latest. */
} hf_packet;

void hf_packet_send(hf_wire *wire, const hf_packet *packet, hf_span records);
hf_packet hf_packet_read(hf_reader *fields);
