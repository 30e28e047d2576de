/* sockets.h: making TCP sockets, and sharing out the process's descriptors. */
#pragma once

#include "base/base.h"

typedef enum {
    HF_FOR_CLIENTS,
    HF_FOR_PEERS, /* The other nodes, which get some descriptors that clients do not. */
} hf_socket_use;

/* Lifts the process's limit on open files as far as it may. Call before opening listeners. */
void hf_raise_descriptor_limit(void);
/* The kernel hands out the lowest free number, so refusing those from here up keeps them for the
 * store. */
int hf_first_reserved_descriptor(hf_socket_use use);

/* Non-blocking, with no delay and with keep-alive, which accepted sockets inherit. -1 and errno on
 * failure. */
int hf_socket_open(int family);
