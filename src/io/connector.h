/* connector.h: makes one outgoing TCP connection. Call from the loop thread only. */
#pragma once

#include "io/loop.h"

typedef struct hf_connector hf_connector;

/* Takes over `descriptor`, a non-blocking socket, or gets -1. The connector is gone by then. */
typedef void hf_connected(void *context, int descriptor);

/* Gives each address of HOST:PORT a second. Never calls `done` before it returns. */
hf_connector *hf_connect(uv_loop_t *loop, const char *address, hf_connected *done, void *context);
/* In place of `done`. The memory goes with the loop's next turn. */
void hf_connect_cancel(hf_connector *connector);
