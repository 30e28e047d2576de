/* listener.h: one TCP port, on every address of a host name. Call from the loop thread only. */
#pragma once

#include "base/error.h"
#include "io/address.h"
#include "io/loop.h"
#include "io/sockets.h"

typedef struct hf_listener hf_listener;

/* Takes over `descriptor`, a non-blocking socket. */
typedef void hf_accept(void *context, int descriptor, const struct sockaddr *peer,
                       socklen_t peer_size);

/* Clients wait in the kernel's backlog until hf_listener_start. `host` is an address or a name;
 * "localhost" is both loopback addresses. Borrows `purpose`, for the log. NULL on failure. */
hf_listener *hf_listener_open(uv_loop_t *loop, const char *purpose, const char *host, uint16_t port,
                              hf_error *error);
/* Clients are turned away when they would take a descriptor that the store may need. */
void hf_listener_start(hf_listener *listener, hf_socket_use use, hf_accept *take, void *context);
/* The memory goes with the loop's next turn. Accepts NULL. */
void hf_listener_close(hf_listener *listener);
