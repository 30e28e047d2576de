#include "store/log.h"

/* Beyond this, an emptied log gives its array back. */
enum {
    RECENT_KEPT_MAX = 4096
};

hf_message_log *hf_logs_find(hf_logs *logs, uint64_t id) {
    if (logs->last_found != NULL && logs->last_found->id == id) return logs->last_found;
    hf_entry *entry = hf_map_find(&logs->by_id, hf_key_of(&id));
    logs->last_found = entry == NULL ? NULL : HF_CONTAINER(entry, hf_message_log, entry);
    return logs->last_found;
}

hf_message_log *hf_logs_open(hf_logs *logs, uint64_t id) {
    hf_message_log *log = hf_logs_find(logs, id);
    if (log != NULL) return log;
    log = hf_alloc(sizeof *log);
    log->id = id;
    hf_map_add(&logs->by_id, &log->entry, hf_key_of(&log->id));
    return log;
}

static void forget_recent(hf_logs *logs, hf_message_log *log, uint64_t below, size_t capacity_max) {
    uint64_t first = hf_log_first_recent(log);
    if (below > first) {
        logs->recent_count -= below - first;
        log->recent_skipped += below - first;
    }
    size_t kept = log->recent.count - log->recent_skipped;
    if (log->recent.items == NULL || log->recent_skipped < kept) return;
    memmove(log->recent.items, log->recent.items + log->recent_skipped, kept * sizeof(hf_location));
    log->recent.count = kept;
    log->recent_skipped = 0;
    if (kept == 0 && log->recent.capacity > capacity_max) {
        free(log->recent.items);
        log->recent.items = NULL;
        log->recent.capacity = 0;
    }
}

void hf_logs_remove(hf_logs *logs, hf_message_log *log) {
    HF_ASSERT(log->cache == NULL);
    forget_recent(logs, log, log->end, 0);
    logs->live_count -= log->live.size;
    logs->last_found = NULL;
    hf_ranges_clear(&log->live);
    hf_map_remove(&logs->by_id, &log->entry);
    free(log);
}

const hf_location *hf_logs_append(hf_logs *logs, hf_message_log *log, const hf_stored *stored,
                                  uint64_t label) {
    log->bytes_end += stored->message.body.size;
    HF_VEC_PUSH(log->recent, hf_location_of(stored, label, log->bytes_end));
    hf_ranges_add(&log->live, (hf_range){log->end, log->end + 1});
    log->end++;
    log->next = hf_max(log->next, log->end);
    log->bytes_next = hf_max(log->bytes_next, log->bytes_end);
    logs->live_count++;
    logs->recent_count++;
    return &log->recent.items[log->recent.count - 1];
}

void hf_logs_release(hf_logs *logs, hf_message_log *log, hf_range offsets) {
    logs->live_count -= log->live.size;
    hf_ranges_remove(&log->live, offsets);
    logs->live_count += log->live.size;
    hf_range needed = hf_ranges_next(&log->live, hf_log_first_recent(log));
    forget_recent(logs, log, needed.first < needed.end ? needed.first : log->end, RECENT_KEPT_MAX);
}

void hf_logs_indexed(hf_logs *logs, uint64_t address) {
    HF_MAP_EACH (entry, &logs->by_id) {
        hf_message_log *log = HF_CONTAINER(entry, hf_message_log, entry);
        uint64_t below = log->end;
        while (below > hf_log_first_recent(log) &&
               hf_log_recent(log, below - 1)->handle >= address) {
            below--;
        }
        forget_recent(logs, log, below, 0);
    }
}

static int compare_ids(const void *a, const void *b) {
    uint64_t left = (*(hf_message_log *const *)a)->id;
    uint64_t right = (*(hf_message_log *const *)b)->id;
    return (left > right) - (left < right);
}

hf_log_list hf_logs_in_use(const hf_logs *logs) {
    hf_log_list list = {0};
    HF_MAP_EACH (entry, &logs->by_id) {
        hf_message_log *log = HF_CONTAINER(entry, hf_message_log, entry);
        if (log->live.size > 0) HF_VEC_PUSH(list, log);
    }
    if (list.count > 0) qsort(list.items, list.count, sizeof(hf_message_log *), compare_ids);
    return list;
}

hf_liveness hf_logs_liveness(const hf_logs *logs) {
    hf_liveness liveness = {0};
    hf_log_list list = hf_logs_in_use(logs);
    for (size_t i = 0; i < list.count; i++) {
        hf_live_log copy = {.log = list.items[i]->id};
        hf_ranges_add_all(&copy.offsets, &list.items[i]->live);
        HF_VEC_PUSH(liveness.logs, copy);
    }
    free(list.items);
    return liveness;
}

static int compare_to_log(const void *key, const void *item) {
    uint64_t id = *(const uint64_t *)key;
    uint64_t other = ((const hf_live_log *)item)->log;
    return (id > other) - (id < other);
}

bool hf_liveness_has(hf_liveness *liveness, hf_position position) {
    hf_range *run = &liveness->last_run;
    if (position.log != liveness->last_log || position.offset < run->first ||
        position.offset >= run->end) {
        const hf_live_log *log = liveness->logs.count == 0
                                     ? NULL
                                     : bsearch(&position.log, liveness->logs.items,
                                               liveness->logs.count, sizeof *log, compare_to_log);
        liveness->last_log = position.log;
        *run = log == NULL ? (hf_range){0, 0} : hf_ranges_next(&log->offsets, position.offset);
    }
    return position.offset >= run->first && position.offset < run->end;
}

void hf_liveness_free(hf_liveness *liveness) {
    for (size_t i = 0; i < liveness->logs.count; i++)
        hf_ranges_clear(&liveness->logs.items[i].offsets);
    free(liveness->logs.items);
}
