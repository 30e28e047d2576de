#include "cluster/members.h"

#include <stdio.h>

void hf_members_encode(const hf_members *members, hf_buf *out) {
    hf_buf_add_u64(out, members->cluster_id);
    hf_buf_add_u8(out, members->forming);
    HF_MEMBERS_EACH (member, members) {
        hf_buf_add_u64(out, member->raft_id);
        hf_buf_add_u8(out, (uint8_t)member->role);
        hf_buf_add_str8(out, hf_span_of(member->address));
    }
}

void hf_members_decode(hf_span bytes, hf_members *members) {
    hf_reader reader = hf_reader_of(bytes);
    *members = (hf_members){.cluster_id = hf_read_u64(&reader)};
    members->forming = hf_read_u8(&reader);
    while (reader.left > 0 && members->count < HF_COUNT(members->items)) {
        hf_member *member = &members->items[members->count++];
        member->raft_id = hf_read_u64(&reader);
        member->role = hf_read_u8(&reader);
        hf_put_span((uint8_t *)member->address, hf_read_str8(&reader));
        reader.failed |= hf_node_id_of(member->raft_id) == 0 || member->role > HF_MEMBER_VOTER;
    }
    if (!hf_reader_finished(&reader)) *members = (hf_members){0};
}

const hf_member *hf_members_find(const hf_members *members, uint16_t id) {
    const hf_member *found = NULL;
    HF_MEMBERS_EACH (member, members) {
        if (hf_node_id_of(member->raft_id) == id) found = member;
    }
    return found;
}

bool hf_members_has_voter(const hf_members *members, uint64_t raft_id) {
    HF_MEMBERS_EACH (member, members) {
        if (member->raft_id == raft_id) return member->role == HF_MEMBER_VOTER;
    }
    return false;
}

size_t hf_members_voter_count(const hf_members *members) {
    size_t count = 0;
    HF_MEMBERS_EACH (member, members) count += member->role == HF_MEMBER_VOTER;
    return count;
}

void hf_members_add(hf_members *members, uint64_t raft_id, hf_member_role role,
                    const char *address) {
    HF_ASSERT(members->count < HF_COUNT(members->items));
    hf_member *member = &members->items[members->count++];
    *member = (hf_member){.raft_id = raft_id, .role = role};
    snprintf(member->address, sizeof member->address, "%s", address);
}

void hf_members_remove(hf_members *members, size_t at) {
    members->count--;
    memmove(&members->items[at], &members->items[at + 1],
            (members->count - at) * sizeof(hf_member));
}
