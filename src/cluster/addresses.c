#include "cluster/addresses.h"

const char *hf_address_of(const hf_node *node, uint16_t id) {
    for (size_t i = 0; i < node->options.peer_count; i++) {
        if (node->options.peers[i].id == id) return node->options.peers[i].address;
    }
    const hf_member *member = hf_members_find(&node->members, id);
    return member != NULL ? member->address : NULL;
}

hf_introduction hf_introduction_to(const hf_node *node, uint16_t id) {
    return (hf_introduction){.from = node->options.id,
                             .to = id,
                             .cluster_id = node->identity.cluster_id,
                             .boot_id = node->boot_id};
}
