/* network.h: the TCP connections of one protocol, as io/stream.h describes them. Call from the
 * loop thread only. Each turn of the loop: hf_network_resume, the broker's turn, hf_network_flush.
 */
#pragma once

#include "io/listener.h"
#include "io/stream.h"

typedef struct hf_network hf_network;

/* Starts accepting. Takes `listener` and borrows `protocol`. */
hf_network *hf_network_start(uv_loop_t *loop, hf_listener *listener, hf_protocol *protocol);

/* Offers streams that were paused, and no longer are, the bytes they had left. */
void hf_network_resume(hf_network *network);
/* Writes what the protocol asked for. True when that may have made more work, for the broker or
 * the network, so that the loop must turn again before it sleeps. */
bool hf_network_flush(hf_network *network);

/* Stops accepting and has the protocol close its streams. Go on turning until it is empty. */
void hf_network_stop(hf_network *network);
bool hf_network_empty(const hf_network *network);
/* It must be stopped and empty. The memory goes with the loop's next turn. Accepts NULL. */
void hf_network_close(hf_network *network);
