/* addresses.h: where the other nodes are, and how this one names itself to them. */
#pragma once

#include "cluster/state.h"

/* The settings come before the journal, so that a node can be moved. NULL when neither has it. */
const char *hf_address_of(const hf_node *node, uint16_t id);
hf_introduction hf_introduction_to(const hf_node *node, uint16_t id);
