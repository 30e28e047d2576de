/* leadership.h: from winning an election to serving, and from there to handing over. A node that is
 * alone takes the same steps, with no election. */
#pragma once

#include "cluster/state.h"

/* True when it has taken a step, and may take the next at once. */
bool hf_leadership_turn(hf_node *node);
/* Closes the sessions, and forgets the decisions that the log does not have. */
void hf_leadership_give_up(hf_node *node);
/* The best voter to lead next, or the one that has the id. NULL unless it is connected and sound.
 */
hf_peer *hf_leadership_successor(const hf_node *node, uint16_t id);
/* The other node that leads, or NULL. */
hf_peer *hf_leadership_leader(const hf_node *node);
/* The same, if it also serves and has this node as a member. */
hf_peer *hf_leadership_server(const hf_node *node);
