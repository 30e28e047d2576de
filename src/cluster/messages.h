/* messages.h: libraft's messages as packets, and back. Entries are left to the caller. */
#pragma once

#include <raft.h>

#include "cluster/packet.h"

/* Not for an append, which the sender makes. */
hf_packet hf_packet_of(const struct raft_message *message, uint64_t from);
/* Of no type, which libraft ignores, for a kind that nodes do not send. */
struct raft_message hf_message_of(const hf_packet *packet);
