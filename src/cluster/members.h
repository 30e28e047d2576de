/* members.h: who is in the cluster, as the journal has it.
 *
 *   members:  cluster id u64 | forming u8 | (raft id u64 | role u8 | address str8)*
 *
 * A Raft id is a random incarnation followed by the node's id. A node that has lost its data comes
 * back as another incarnation, so nothing that the old one promised is asked of it. */
#pragma once

#include "cluster/node.h"

#define HF_NODE_ID_BITS 16

typedef struct {
    uint64_t raft_id; /* Of one that is awaited, the node's id alone. */
    hf_member_role role;
    char address[HF_NODE_ADDRESS_SIZE];
} hf_member;

typedef struct {
    uint64_t cluster_id;
    bool forming; /* Some of the first members have no vote yet, so nobody serves. */
    size_t count;
    /* For a moment, one node may be there twice: the newer incarnation comes later. */
    hf_member items[HF_MEMBERS_MAX + 1];
} hf_members;

#define HF_MEMBERS_EACH(member, members)                                                           \
    for (const hf_member *member = (members)->items;                                               \
         (member) < (members)->items + (members)->count; (member)++)

static inline uint16_t hf_node_id_of(uint64_t raft_id) {
    return (uint16_t)raft_id;
}

void hf_members_encode(const hf_members *members, hf_buf *out);
/* Bad bytes give no members. */
void hf_members_decode(hf_span bytes, hf_members *members);

/* The node's newest incarnation, or NULL. */
const hf_member *hf_members_find(const hf_members *members, uint16_t id);
bool hf_members_has_voter(const hf_members *members, uint64_t raft_id);
size_t hf_members_voter_count(const hf_members *members);
void hf_members_add(hf_members *members, uint64_t raft_id, hf_member_role role,
                    const char *address);
void hf_members_remove(hf_members *members, size_t at);
