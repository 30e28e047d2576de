/* messages.h: libraft's messages as packets, and back. Entries are left to the caller. */
#pragma once

#include <raft.h>

#include "cluster/packet.h"

/* Not for an append, which the sender makes. */
hf_packet hf_packet_of(const struct raft_message *message, uint64_t from);
/* For a kind that nodes send: any but a snapshot. */
struct raft_message hf_message_of(const hf_packet *packet);
