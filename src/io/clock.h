/* clock.h: the time, in microseconds. */
#pragma once

#include "base/base.h"

typedef struct hf_clock hf_clock;
struct hf_clock {
    uint64_t (*monotonic_us)(hf_clock *clock); /* From any start; never jumps. */
    uint64_t (*wall_us)(hf_clock *clock);      /* Since the epoch; may jump either way. */
};

hf_clock hf_system_clock(void);
