/* admin.h: the HTTP port. It has no thread of its own: call from the loop thread only. */
#pragma once

#include "cluster/node.h"
#include "io/listener.h"

typedef struct hf_admin hf_admin;

/* Takes `listener`, and borrows `node`. With no listener it answers only the other nodes. */
hf_admin *hf_admin_start(uv_loop_t *loop, hf_listener *listener, hf_node *node);
/* Borrows `broker` while it serves clients; NULL says that it no longer does, and closes the
 * sessions of the requests that wait. */
void hf_admin_set_broker(hf_admin *admin, hf_broker *broker);
/* Answers a request that a follower has passed on; see hf_host. */
void hf_admin_called(hf_admin *admin, uint64_t call_id, hf_span request);
/* The memory goes as the loop winds down. Accepts NULL. */
void hf_admin_close(hf_admin *admin);
