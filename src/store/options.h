/* options.h: what a store runs on, and the sizes that bound its memory, restart time and disk. */
#pragma once

#include "io/disk.h"
#include "io/workers.h"

typedef struct {
    size_t segment_size;     /* A journal file, unless one entry is larger. */
    size_t block_size;       /* A piece of the journal in memory, unless one entry is larger. */
    size_t unsynced_max;     /* Publishers wait while this much waits for the disk. */
    size_t recent_size;      /* Newest journal bytes kept in memory for readers that keep up. */
    size_t checkpoint_bytes; /* Journal growth that starts a checkpoint. */
    size_t checkpoint_rows;  /* Index rows in memory that start a checkpoint. */
    size_t window_size;      /* The most that one cold read fetches, unless one message is more. */
    size_t windows_size;     /* Memory for all cold reads together. */
    uint64_t tail_size;      /* The most journal that is kept for replicas that are behind. */
    uint64_t disk_reserve;   /* Publishers wait while the disk has less than this free. */
} hf_store_sizes;

/* The sizes to serve with, on a disk of `disk_total` bytes. Tests use far smaller ones, down to
 * 16 KiB segments and HF_DISK_BLOCK for the other byte sizes. */
hf_store_sizes hf_store_default_sizes(uint64_t disk_total);

typedef struct {
    hf_disk *disk;       /* Borrowed. */
    hf_workers *workers; /* Borrowed. */
    hf_store_sizes sizes;
    uint64_t seed; /* The only source of chance. Must differ on each start. */
} hf_store_options;
