/* usage.h: which logs had live messages in a file, in bounded memory. Held against the logs as they
 * are now, it tells how much of the file is still needed, with no counting on each ack. */
#pragma once

#include "base/ranges.h"

/* One log's share of a file, when it was noted. */
typedef struct {
    uint64_t log;
    hf_range offsets;
    uint64_t count, bytes;
} hf_extent;

#define HF_USAGE_EXTENTS_MAX 32

/* With too many logs it keeps a sample, weighted by bytes. Starts zeroed. */
typedef struct {
    HF_VEC(hf_extent) extents;
    uint64_t unlisted_bytes;
} hf_usage;

/* Each log's extents come in ascending order. `salt` varies the sample from file to file. */
void hf_usage_add(hf_usage *usage, hf_extent extent, uint64_t salt);
void hf_usage_free(hf_usage *usage);

/* An estimate of the live bytes, once for each log that needs them. It is 0 only when certain.
 * `live_of` gives NULL for a log that is gone. */
uint64_t hf_usage_live_bytes(const hf_usage *usage,
                             const hf_ranges *(*live_of)(const void *context, uint64_t log),
                             const void *context);
