/* threads.h: hf_workers on real threads. Call from the loop thread only. */
#pragma once

#include "io/loop.h"
#include "io/workers.h"

/* Finished jobs wake `loop`, which runs their `done`. */
hf_workers *hf_threads_start(uv_loop_t *loop);
/* No job may be unfinished. The memory goes with the loop's next turn. */
void hf_threads_stop(hf_workers *workers);
