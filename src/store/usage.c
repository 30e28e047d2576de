#include "store/usage.h"

/* Keeping the highest of these is priority sampling: the chance to stay grows with the bytes. */
static double priority(const hf_extent *extent, uint64_t salt) {
    return (double)extent->bytes / ((double)hf_mix(extent->log ^ hf_mix(salt)) + 1);
}

void hf_usage_add(hf_usage *usage, hf_extent extent, uint64_t salt) {
    for (size_t i = 0; i < usage->extents.count; i++) {
        hf_extent *known = &usage->extents.items[i];
        if (known->log != extent.log) continue;
        known->offsets.end = extent.offsets.end;
        known->count += extent.count;
        known->bytes += extent.bytes;
        return;
    }
    if (usage->extents.count < HF_USAGE_EXTENTS_MAX) {
        HF_VEC_PUSH(usage->extents, extent);
        return;
    }
    hf_extent *lowest = &extent;
    double lowest_priority = priority(lowest, salt);
    for (size_t i = 0; i < usage->extents.count; i++) {
        double other = priority(&usage->extents.items[i], salt);
        if (other >= lowest_priority) continue;
        lowest = &usage->extents.items[i];
        lowest_priority = other;
    }
    usage->unlisted_bytes += lowest->bytes;
    *lowest = extent;
}

void hf_usage_free(hf_usage *usage) {
    free(usage->extents.items);
    *usage = (hf_usage){0};
}

uint64_t hf_usage_live_bytes(const hf_usage *usage,
                             const hf_ranges *(*live_of)(const void *context, uint64_t log),
                             const void *context) {
    bool may_be_needed = usage->unlisted_bytes > 0;
    double bytes = 0;
    for (size_t i = 0; i < usage->extents.count; i++) {
        const hf_extent *extent = &usage->extents.items[i];
        const hf_ranges *live = live_of(context, extent->log);
        uint64_t count = live == NULL ? 0 : hf_ranges_count_within(live, extent->offsets);
        if (count == 0) continue;
        may_be_needed = true;
        double share = (double)count / (double)hf_max(extent->count, count);
        double unlisted = (double)usage->unlisted_bytes / (double)usage->extents.count;
        bytes += share * ((double)extent->bytes + unlisted);
    }
    return may_be_needed ? 1 + (uint64_t)(bytes < 1e18 ? bytes : 1e18) : 0;
}
