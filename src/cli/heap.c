#include "cli/heap.h"

#include <malloc.h>
#include <time.h>

#define CHECK_INTERVAL_MS 1000
#define QUIET_CPU_US 100000    /* Less than this in one interval is quiet. */
#define WORTH_TRIM_CPU_US 5000 /* Less than this since the last trim cannot have freed much. */

static uint64_t cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

static void trim_if_quiet(uv_timer_t *timer) {
    cli_heap *heap = HF_CONTAINER(timer, cli_heap, timer);
    uint64_t used_us = cpu_us();
    bool quiet = used_us - heap->checked_cpu_us < QUIET_CPU_US;
    heap->checked_cpu_us = used_us;
    if (!quiet || used_us - heap->trimmed_cpu_us < WORTH_TRIM_CPU_US) return;
    malloc_trim(0);
    heap->trimmed_cpu_us = cpu_us();
}

void cli_heap_start(cli_heap *heap, uv_loop_t *loop) {
    /* Workers seldom allocate, and an arena for each would keep what they once needed. */
    mallopt(M_ARENA_MAX, 1);
    /* Buffers of a few MiB come and go under load; mapping each anew costs a fault per page. */
    mallopt(M_MMAP_THRESHOLD, 4 * HF_MIB);
    mallopt(M_TRIM_THRESHOLD, 16 * HF_MIB);
    HF_UV(uv_timer_init(loop, &heap->timer));
    HF_UV(uv_timer_start(&heap->timer, trim_if_quiet, CHECK_INTERVAL_MS, CHECK_INTERVAL_MS));
}
