/* disk.h: one data folder. Every call blocks, and may come from any thread but the loop's once
 * the broker serves. A failed call fills `error` with a text that names the file.
 *
 * What survives a power cut: a file's bytes and size once `sync` returned, and its name (after
 * create, rename or remove) once `sync_folder` returned. Of anything else, any part may. */
#pragma once

#include "base/error.h"

/* Memory, position and size of direct transfers are multiples of this. */
#define HF_DISK_BLOCK ((size_t)4096)
#define HF_FILE_NAME_SIZE 32

static inline uint64_t hf_block_floor(uint64_t size) {
    return size / HF_DISK_BLOCK * HF_DISK_BLOCK;
}
static inline uint64_t hf_block_ceil(uint64_t size) {
    return hf_block_floor(size + HF_DISK_BLOCK - 1);
}

/* The first address in `memory` that suits a direct transfer. glibc cannot reuse a freed aligned
 * block for another of the same size, so buffers that come and go are aligned with this. */
static inline uint8_t *hf_block_align(uint8_t *memory) {
    return memory + -(uintptr_t)memory % HF_DISK_BLOCK;
}

enum {
    HF_OPEN_WRITE = 1,  /* Without it, the file is only read. */
    HF_OPEN_CREATE = 2, /* Makes the file, private to its owner, or empties it. Implies WRITE. */
    HF_OPEN_DIRECT = 4, /* Bypasses the page cache where the file system can. */
    HF_OPEN_GROWING = 8 /* Another thread is writing further on: do not read ahead. */
};

typedef struct hf_disk hf_disk;

/* A zeroed hf_file is closed. */
typedef struct {
    hf_disk *disk;
    intptr_t descriptor;
    char name[HF_FILE_NAME_SIZE];
} hf_file;

typedef struct {
    uint64_t total, available;
} hf_disk_space;

struct hf_disk {
    /* HF_ERR_MISSING when there is no such file. */
    bool (*open)(hf_disk *disk, const char *name, unsigned flags, hf_file *file, hf_error *error);
    void (*close)(hf_file *file);
    /* Reads all of `size`; HF_ERR_DAMAGED when the file ends first. */
    bool (*read)(hf_file *file, uint64_t position, void *data, size_t size, hf_error *error);
    /* Writes all of `size`; after HF_ERR_FULL, any part of it. */
    bool (*write)(hf_file *file, uint64_t position, const void *data, size_t size, hf_error *error);
    /* Any failure is HF_ERR_IO, and what was written since the last sync may be gone. */
    bool (*sync)(hf_file *file, hf_error *error);
    /* Grows the file to at least `size` with its room set aside; new bytes read as zero. */
    bool (*allocate)(hf_file *file, uint64_t size, hf_error *error);
    bool (*size)(hf_file *file, uint64_t *size, hf_error *error);

    /* Replaces `to` in one step. */
    bool (*rename)(hf_disk *disk, const char *from, const char *to, hf_error *error);
    /* A missing file is no failure. */
    bool (*remove)(hf_disk *disk, const char *name, hf_error *error);
    bool (*sync_folder)(hf_disk *disk, hf_error *error);
    /* Calls `visit` with each name, in any order. `visit` must not change the folder. */
    bool (*list)(hf_disk *disk, void (*visit)(void *context, const char *name), void *context,
                 hf_error *error);
    bool (*space)(hf_disk *disk, hf_disk_space *space, hf_error *error);
};

static inline void hf_file_close(hf_file *file) {
    if (file->disk != NULL) file->disk->close(file);
    file->disk = NULL;
}
