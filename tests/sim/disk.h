/* disk.h: an hf_disk in memory that gives what io/disk.h promises and no more. It aborts on misuse,
 * such as a misaligned direct transfer. Without `meddle`, it fails only when it is full. */
#pragma once

#include "sim/folder.h"

typedef enum {
    SIM_CALL_OPEN,
    SIM_CALL_CREATE,
    SIM_CALL_READ,
    SIM_CALL_WRITE,
    SIM_CALL_SYNC,
    SIM_CALL_ALLOCATE,
    SIM_CALL_SIZE,
    SIM_CALL_RENAME,
    SIM_CALL_REMOVE,
    SIM_CALL_SYNC_FOLDER,
    SIM_CALL_LIST,
    SIM_CALL_SPACE,
    SIM_CALL_COUNT,
} sim_call_kind;

typedef struct {
    sim_call_kind kind;
    const char *name;       /* "." for the folder. */
    const sim_inode *inode; /* For a call on an open file. */
    uint64_t position, size;
} sim_call;

typedef enum {
    SIM_PROCEED,
    SIM_FAIL, /* HF_ERR_IO. A write leaves any part, and a sync may lose what it should keep. */
    SIM_HALT, /* The process ends in this call: it fails, and so does each later one. */
    SIM_SKIP, /* A sync succeeds and does nothing. */
} sim_verdict;

typedef struct sim_disk sim_disk;
struct sim_disk {
    hf_disk disk;
    sim_folder folder;
    sim_random random;
    uint64_t capacity;
    uint64_t taken; /* By others who share the disk. */
    size_t open_count;
    uint64_t full_count; /* Calls refused for want of room. */
    bool halted;         /* Clear it to start the next process, with the cache as it was. */
    /* Asked before each call. It may use the disk itself, as another thread would. */
    sim_verdict (*meddle)(void *context, const sim_call *call);
    void *context;
};

void sim_disk_init(sim_disk *disk, uint64_t seed, uint64_t capacity);
void sim_disk_free(sim_disk *disk);
uint64_t sim_disk_available(const sim_disk *disk);
/* Keeps what was synced and any part of the rest. Every file must be closed. */
void sim_disk_cut_power(sim_disk *disk);
/* Makes a synced file with this content, in place of any other of that name. */
void sim_disk_put(sim_disk *disk, const char *name, hf_span content);
