/* peers.h: keeps one wire to each other node, and passes what arrives to the part that it is for.
 */
#pragma once

#include "cluster/state.h"

void hf_peers_init(hf_node *node);
/* Dials those that have no wire, and tells the rest how this node stands. */
void hf_peers_turn(hf_node *node);
void hf_peers_free(hf_node *node);
