#include "io/clock.h"

#include <time.h>

static uint64_t read_us(clockid_t id) {
    struct timespec now;
    clock_gettime(id, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* This one goes on while the machine is suspended, as delays must. */
static uint64_t monotonic_us(hf_clock *clock) {
    (void)clock;
    return read_us(CLOCK_BOOTTIME);
}

static uint64_t wall_us(hf_clock *clock) {
    (void)clock;
    return read_us(CLOCK_REALTIME);
}

hf_clock hf_system_clock(void) {
    return (hf_clock){monotonic_us, wall_us};
}
