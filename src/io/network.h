/* network.h: a node's TCP connections, as io/stream.h describes them. The streams of all its ports
 * are served together, so one's callbacks may write, pause and close any other. Call from the loop
 * thread only. Each turn of the loop: hf_network_resume, the node's turn, hf_network_flush. */
#pragma once

#include "io/listener.h"
#include "io/stream.h"

typedef struct hf_network hf_network;

hf_network *hf_network_create(uv_loop_t *loop);

/* Starts accepting, and ticking `protocol`, which it borrows. Takes `listener`. Dialled streams
 * belong to the protocol that is HF_FOR_PEERS. */
void hf_network_listen(hf_network *network, hf_listener *listener, hf_socket_use use,
                       hf_protocol *protocol);
/* It can dial once a port is open to peers. */
hf_dialer *hf_network_dialer(hf_network *network);

/* Offers streams that were paused, and no longer are, the bytes they had left. */
void hf_network_resume(hf_network *network);
/* Writes what the protocols asked for. True when that may have made more work, for the node or
 * the network, so that the loop must turn again before it sleeps. */
bool hf_network_flush(hf_network *network);

/* Closes those ports. Their streams stay, until they or their protocols end them. */
void hf_network_stop_listening(hf_network *network, hf_socket_use use);
bool hf_network_empty(const hf_network *network);
/* It must be empty. The memory goes with the loop's next turn. */
void hf_network_close(hf_network *network);
