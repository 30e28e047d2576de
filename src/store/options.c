#include "store/options.h"

static size_t clamp(uint64_t value, size_t low, size_t high) {
    return hf_min(hf_max(value, low), high);
}

hf_store_sizes hf_store_default_sizes(uint64_t disk_total) {
    /* On a small disk everything shrinks, so that the reserve still holds a few segments. */
    size_t segment_size = clamp(disk_total / 64 / HF_MIB, 1, 32) * HF_MIB;
    return (hf_store_sizes){
        .segment_size = segment_size,
        .block_size = hf_min(HF_MIB, segment_size / 4),
        .unsynced_max = hf_min(8 * HF_MIB, segment_size),
        .recent_size = 16 * HF_MIB,
        .checkpoint_bytes = 2 * segment_size,
        .checkpoint_rows = 131072,
        .window_size = HF_MIB,
        .windows_size = 12 * HF_MIB,
        .tail_size = clamp(disk_total / 16, 2 * segment_size, 4096 * HF_MIB),
        .disk_reserve = clamp(disk_total / 8, 4 * segment_size, 512 * HF_MIB),
    };
}
