/* admin.h: the HTTP port. It has no thread of its own: call from the loop thread only. */
#pragma once

#include "broker/broker.h"
#include "io/listener.h"

typedef struct hf_admin hf_admin;

/* Starts answering, at first with 503. Takes `listener`. */
hf_admin *hf_admin_start(uv_loop_t *loop, hf_listener *listener);
/* Borrows `broker` while it serves clients; NULL says that it no longer does, and closes the
 * sessions of the requests that wait. */
void hf_admin_set_broker(hf_admin *admin, hf_broker *broker);
/* The memory goes as the loop winds down. Accepts NULL. */
void hf_admin_close(hf_admin *admin);
