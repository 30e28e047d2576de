/* status.h: what a node says of itself: to its peers, and to people. */
#pragma once

#include "cluster/state.h"

/* Tells the peer of a change at once, and otherwise often enough to keep the wire alive. */
void hf_status_tell(hf_peer *peer);
hf_node_status hf_status_read(hf_reader *fields);
