/* heap.h: has malloc keep its memory while the node is busy, and give it back afterwards. */
#pragma once

#include "io/loop.h"

typedef struct {
    uv_timer_t timer;
    uint64_t checked_cpu_us, trimmed_cpu_us; /* The process's CPU time at those two moments. */
} cli_heap;

/* Call before starting threads. Close `timer` when done. */
void cli_heap_start(cli_heap *heap, uv_loop_t *loop);
