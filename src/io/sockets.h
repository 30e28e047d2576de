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

#define HF_NO_DESCRIPTORS "too many connections for the limit on open files (ulimit -Hn)"

/* Logs that clients are turned away, at most every few seconds. `*quiet_until_ms` starts at 0. */
void hf_warn_of_refusal(uint64_t *quiet_until_ms, uint64_t now_ms, const char *kind,
                        const char *cause);

/* Non-blocking, with no delay and with keep-alive, which accepted sockets inherit. -1 and errno on
 * failure. */
int hf_socket_open(int family);
