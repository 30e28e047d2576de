/* properties.h: the properties of a run's messages: built once, and of a fixed size, so that a
 * publisher only fills in what differs. */
#pragma once

#include "bench/traits.h"

/* Where each value starts in `bytes`; 0 for one that is not there. Starts zeroed. */
typedef struct {
    hf_buf bytes;
    size_t key_at, delay_at, priority_at, id_at;
} bench_properties;

void bench_properties_build(bench_properties *properties, const bench_options *options);
/* `copy` is a copy of the bytes. */
void bench_properties_fill(const bench_properties *properties, const bench_options *options,
                           const bench_stamp *stamp, uint8_t *copy);
