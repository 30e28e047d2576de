/* log.h: logs: numbered places that point at stored messages. Call from the loop thread only. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "base/ranges.h"
#include "store/index.h"

typedef struct hf_log_cache hf_log_cache;

typedef struct {
    uint64_t id;
    void *owner;
    uint64_t end;                   /* After the last committed offset. */
    uint64_t next;                  /* After the last offset given out. */
    hf_ranges live;                 /* The committed offsets that are kept. */
    uint64_t bytes_end, bytes_next; /* The sizes of all bodies before `end`, and before `next`. */

    /* The newest offsets, up to `end`. Older ones are in index files. */
    HF_VEC(hf_location) recent;
    size_t recent_skipped; /* Items at the front that no longer count. */

    hf_log_cache *cache; /* While it is being read from disk. */
    hf_entry entry;
} hf_message_log;

/* Starts zeroed. */
typedef struct {
    hf_map by_id;
    hf_message_log *last_found;
    uint64_t live_count, recent_count;
} hf_logs;

/* Finds it, or makes it empty. */
hf_message_log *hf_logs_open(hf_logs *logs, uint64_t id);
hf_message_log *hf_logs_find(hf_logs *logs, uint64_t id);
void hf_logs_remove(hf_logs *logs, hf_message_log *log);

/* Commits the offset `end`, and returns its location. */
const hf_location *hf_logs_append(hf_logs *logs, hf_message_log *log, const hf_stored *stored,
                                  uint64_t label);
void hf_logs_release(hf_logs *logs, hf_message_log *log, hf_range offsets);
/* Forgets the recent locations of messages below `address`, which an index file has now. */
void hf_logs_indexed(hf_logs *logs, uint64_t address);

static inline uint64_t hf_log_first_recent(const hf_message_log *log) {
    return log->end - (log->recent.count - log->recent_skipped);
}
/* NULL when the offset is in an index file. */
static inline const hf_location *hf_log_recent(const hf_message_log *log, uint64_t offset) {
    if (offset < hf_log_first_recent(log)) return NULL;
    return &log->recent.items[log->recent.count - (log->end - offset)];
}

typedef HF_VEC(hf_message_log *) hf_log_list;
/* The logs with live messages, by id. The caller frees the items. */
hf_log_list hf_logs_in_use(const hf_logs *logs);

typedef struct {
    uint64_t log;
    hf_ranges offsets;
} hf_live_log;

/* A copy of what is live, for one worker. */
typedef struct {
    HF_VEC(hf_live_log) logs;
    uint64_t last_log; /* What was found last: most searches end there again. */
    hf_range last_run;
} hf_liveness;

hf_liveness hf_logs_liveness(const hf_logs *logs);
bool hf_liveness_has(hf_liveness *liveness, hf_position position);
void hf_liveness_free(hf_liveness *liveness);
