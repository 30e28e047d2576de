/* ballot.h: writes the node's identity, with its term and vote, whenever that changes. */
#pragma once

#include "cluster/state.h"

/* Nothing that rests on the term or the vote may be sent before. */
static inline bool hf_ballot_durable(const hf_node *node) {
    return !node->ballot.changed && !node->ballot.running;
}
/* Starts a write, if one is due. */
void hf_ballot_turn(hf_node *node);
