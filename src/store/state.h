/* state.h: what the store's own files share. Loop thread only, unless a field says otherwise. */
#pragma once

#include <stdatomic.h>

#include "store/catalog.h"
#include "store/journal.h"
#include "store/memtable.h"
#include "store/replica.h"

/* A file that left the catalog at `version`. It goes once no checkpoint or read can name it. */
typedef struct {
    hf_file_id id;
    uint64_t size, version;
} hf_retired_file;

typedef struct {
    hf_job job;
    bool running;
    bool starved; /* The last try met a full disk. */
    bool tried_while_stopping;
    uint64_t retry_at_ms;
    /* They join the catalog with their first applied entry, since until then they can be cut. */
    HF_VEC(hf_new_segment) segments;
    hf_sealed_entries entries; /* These three are the worker's while it runs. */
    hf_appender appender;
    hf_error error;
} hf_commit_state;

typedef struct {
    hf_memtable newest;
    hf_memtable frozen; /* What the running checkpoint is writing. */
} hf_table_state;

typedef struct {
    hf_list pins; /* Oldest first. */
    size_t fetch_count;
    hf_list waiting; /* Caches that want to start one. */
    hf_list windows; /* Least recently used first. */
    size_t windows_size, cache_count;
} hf_read_state;

typedef struct {
    bool running;
    bool wanted;
    bool starved;           /* The last try met a full disk. */
    uint64_t address;       /* Of the durable one, */
    uint64_t version;       /* and the catalog it names. */
    uint64_t noted_address; /* The files' usage covers the messages below. */
    size_t size;
    uint64_t age_ticks;
    hf_list exports, exporting; /* Waiting for the next one, and for the running one. */
} hf_checkpoint_state;

typedef struct {
    bool running;
    bool wanted;
    HF_VEC(hf_retired_file) retired;
    HF_VEC(hf_spare) spares;
    bool spare_lent;
    uint64_t hint_synced_at; /* The address that the hint had. */
} hf_sweep_state;

typedef struct {
    bool running;
    bool wanted;
    /* Once a tick: under steady traffic there always are some. */
    bool look_for_dead_rows[HF_TABLE_COUNT];
    uint64_t rest_ticks; /* After a failure. */
} hf_compaction_state;

struct hf_store {
    hf_disk *disk;
    hf_workers *workers;
    hf_machine *machine;
    hf_store_sizes sizes;

    hf_journal journal;
    hf_journal_mark applied, synced;
    uint64_t accepted_index;  /* Entries up to this one may be written, */
    uint64_t committed_index; /* and up to this one applied. */
    bool replicated, peer_disk_short;
    hf_replication *replication;
    uint64_t retained_address;
    hf_logs logs;
    hf_table_state tables[HF_TABLE_COUNT]; /* The logs keep the rows of HF_TABLE_OFFSETS. */
    uint64_t time_ms;                      /* The state machine's, by which ids expire. */
    hf_catalog catalog;
    uint64_t catalog_version;
    hf_catalog_view *view;     /* Of this version, when one was needed. */
    uint64_t next_file_number; /* For all but segments, which count on their own. */

    hf_commit_state commit;
    hf_read_state reads;
    hf_checkpoint_state checkpoint;
    hf_sweep_state sweep;
    hf_compaction_state compaction;

    uint64_t next_tick_ms, address_at_tick;
    bool idle;            /* Nothing was committed between the last two ticks. */
    atomic_bool stopping; /* Workers read it, to give up long jobs. */
    hf_error failure;
    hf_store_stats stats;
};

static inline bool hf_store_failed(const hf_store *store) {
    return store->failure.code != HF_OK;
}
static inline void hf_store_fail(hf_store *store, const hf_error *error) {
    if (!hf_store_failed(store)) store->failure = *error;
}
static inline bool hf_store_disk_short(const hf_store *store) {
    return store->stats.disk_available < store->sizes.disk_reserve || store->commit.starved ||
           store->checkpoint.starved;
}

static inline void hf_store_catalog_changed(hf_store *store) {
    store->catalog_version++;
    hf_catalog_view_release(store->view);
    store->view = NULL;
}
static inline void hf_store_pin(hf_store *store, hf_read_pin *pin) {
    pin->version = store->catalog_version;
    pin->segment_end = pin->file_end = UINT64_MAX;
    hf_list_push(&store->reads.pins, &pin->link);
}
/* For a file that the caller takes out of the catalog. */
static inline void hf_store_retire(hf_store *store, hf_file_id id, uint64_t size) {
    hf_store_catalog_changed(store);
    HF_VEC_PUSH(store->sweep.retired, (hf_retired_file){id, size, store->catalog_version});
}
