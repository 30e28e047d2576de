/* membership.h: founding a cluster, and the leader's changes to who is in it, one at a time. */
#pragma once

#include "cluster/state.h"

/* A hash of the ids in the node's settings. */
uint64_t hf_membership_founders(const hf_node *node);
/* For a node that is no member. True once it has founded a cluster, and so is one. */
bool hf_membership_found(hf_node *node);
/* On the leader: takes in new incarnations, and gives a vote to those that have caught up. */
void hf_membership_turn(hf_node *node);
/* True when a majority of these voters is connected and takes entries. */
bool hf_membership_can_commit(const hf_node *node, const hf_members *members);
/* Why a node that is open takes no part in a cluster, or NULL. */
const char *hf_membership_obstacle(const hf_node *node);
