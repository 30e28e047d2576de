/* tunnels.h: takes each client to the node that serves. On any other, its bytes pass unread through
 * a connection of their own to the leader, and it is closed when that leader goes. */
#pragma once

#include "cluster/state.h"

/* The wire that a tunnel from here has dialed. */
void hf_tunnel_established(hf_wire *wire);
void hf_tunnel_lost(hf_wire *wire);
/* A wire that another node has dialed for a client of its own. */
void hf_tunnel_welcome(hf_node *node, hf_wire *wire);

/* Finds a way for the clients that wait. */
void hf_tunnels_turn(hf_node *node);
/* Closes the tunnels whose other node is gone, and ticks the protocols. */
void hf_tunnels_tick(hf_node *node);
void hf_tunnels_close(hf_node *node);
