#include "store/cache.h"
#include "store/checkpoint.h"
#include "store/commit.h"
#include "store/compaction.h"
#include "store/sweep.h"

enum {
    TICK_MS = 1000,
};

hf_store *hf_store_create(const hf_store_options *options, hf_machine *machine) {
    hf_store *store = hf_alloc(sizeof *store);
    store->disk = options->disk;
    store->workers = options->workers;
    store->machine = machine;
    store->sizes = options->sizes;
    store->next_file_number = 1;
    store->commit.appender = (hf_appender){
        .disk = options->disk,
        .segment_size = options->sizes.segment_size,
        .seed = hf_mix(options->seed),
    };
    return store;
}

void hf_store_destroy(hf_store *store) {
    if (store == NULL) return;
    HF_MAP_EACH (entry, &store->logs.by_id) {
        hf_store_remove_log(store, HF_CONTAINER(entry, hf_message_log, entry));
    }
    for (hf_table table = 0; table < HF_TABLE_COUNT; table++) {
        hf_memtable_clear(&store->tables[table].newest);
        hf_memtable_clear(&store->tables[table].frozen);
    }
    hf_journal_free(&store->journal);
    hf_appender_close(&store->commit.appender);
    hf_catalog_view_release(store->view);
    hf_catalog_free(&store->catalog);
    free(store->commit.entries.items);
    free(store->commit.segments.items);
    free(store->sweep.retired.items);
    free(store->sweep.spares.items);
    free(store);
}

static void tick(hf_store *store) {
    bool was_idle = store->idle;
    store->idle = store->address_at_tick == store->applied.address;
    store->address_at_tick = store->applied.address;
    if (store->idle && was_idle) {
        hf_journal_trim(&store->journal, store->applied.address, 0);
        hf_cache_trim(store, 0);
    }
    hf_checkpoint_tick(store);
    hf_compaction_tick(store);
    store->sweep.wanted = true;
}

static bool wants_last_checkpoint(const hf_store *store) {
    return !store->checkpoint.starved && !store->checkpoint.running &&
           !hf_commit_has_unwritten(store) && store->checkpoint.address != store->applied.address;
}

static bool hint_lags(const hf_store *store) {
    return store->sweep.hint_synced_at != store->synced.address;
}

uint64_t hf_store_turn(hf_store *store, uint64_t now_ms) {
    if (hf_store_failed(store)) return UINT64_MAX;
    uint64_t due_ms = hf_commit_turn(store, now_ms);
    hf_journal_trim(&store->journal, store->applied.address, store->sizes.recent_size);
    hf_cache_trim(store, store->sizes.windows_size);
    if (store->stopping) {
        store->checkpoint.wanted = wants_last_checkpoint(store);
        if (store->checkpoint.wanted) hf_checkpoint_turn(store);
        store->sweep.wanted |= hint_lags(store);
        hf_sweep_turn(store);
        return due_ms;
    }
    if (now_ms >= store->next_tick_ms) {
        store->next_tick_ms = now_ms + TICK_MS;
        tick(store);
    }
    hf_checkpoint_turn(store);
    hf_sweep_turn(store);
    hf_compaction_turn(store);
    return hf_cache_offer_fetches(store) ? now_ms : hf_min(due_ms, store->next_tick_ms);
}

void hf_store_start_write(hf_store *store, uint64_t now_ms) {
    if (!hf_store_failed(store)) hf_commit_turn(store, now_ms);
}

const hf_error *hf_store_failure(const hf_store *store) {
    return hf_store_failed(store) ? &store->failure : NULL;
}

void hf_store_stop(hf_store *store) {
    store->stopping = true;
}

bool hf_store_stopped(const hf_store *store) {
    bool busy = store->commit.running || store->checkpoint.running || store->sweep.running ||
                store->compaction.running || store->reads.pins.first != NULL;
    bool finished =
        !hf_commit_has_unwritten(store) && !wants_last_checkpoint(store) && !hint_lags(store);
    /* After an earlier try, the disk may have got room again. */
    bool hopeless = store->commit.starved && store->commit.tried_while_stopping;
    return store->stopping && !busy && (finished || hopeless || hf_store_failed(store));
}

hf_message_log *hf_store_find_log(hf_store *store, uint64_t id) {
    return hf_logs_find(&store->logs, id);
}

hf_message_log *hf_store_open_log(hf_store *store, uint64_t id) {
    return hf_logs_open(&store->logs, id);
}

void hf_store_release(hf_store *store, hf_message_log *log, hf_range offsets) {
    hf_logs_release(&store->logs, log, offsets);
    hf_cache_released(store, log);
}

void hf_store_remove_log(hf_store *store, hf_message_log *log) {
    hf_cache_forget(store, log);
    hf_logs_remove(&store->logs, log);
}

void hf_store_reserve(hf_store *store, size_t size) {
    hf_journal_reserve(&store->journal, size);
}

uint64_t hf_store_add_record(hf_store *store, uint8_t type, hf_span payload) {
    hf_journal *journal = &store->journal;
    hf_journal_reserve(journal, HF_RECORD_HEAD_SIZE + payload.size);
    hf_put_span(hf_journal_payload(journal), payload);
    hf_journal_add(journal, type, payload.size);
    return journal->open.index;
}

uint64_t hf_store_add_message(hf_store *store, const hf_message *message, uint64_t time_ms,
                              const hf_destination *destinations, size_t count) {
    hf_journal *journal = &store->journal;
    hf_journal_reserve(journal, hf_store_message_size(message, count));
    hf_message_encode(hf_journal_payload(journal), hf_journal_address(journal), message);
    hf_journal_add(journal, HF_RECORD_MESSAGE, hf_message_payload_size(message));
    uint8_t *at = hf_put_u64(hf_journal_payload(journal), time_ms);
    for (size_t i = 0; i < count; i++) {
        hf_message_log *log = destinations[i].log;
        at = hf_put_u64(hf_put_position(at, (hf_position){log->id, log->next++}),
                        destinations[i].label);
        log->bytes_next += message->body.size;
    }
    hf_journal_add(journal, HF_RECORD_APPEND, HF_APPEND_HEAD_SIZE + count * HF_PLACEMENT_SIZE);
    return journal->open.index;
}

uint64_t hf_store_last_index(const hf_store *store) {
    return hf_journal_last_index(&store->journal);
}

uint64_t hf_store_applied_index(const hf_store *store) {
    return store->applied.index;
}

bool hf_store_about_to_write(const hf_store *store) {
    return !store->commit.running && hf_journal_last_index(&store->journal) > store->synced.index;
}

hf_room hf_store_room_to_move(const hf_store *store, size_t size) {
    /* What is under way may use up half of the reserve; a larger message needs room beyond it. */
    if (store->commit.starved || store->checkpoint.starved ||
        size + store->sizes.disk_reserve / 2 > store->stats.disk_available) {
        return HF_NO_ROOM;
    }
    uint64_t unsynced = hf_journal_address(&store->journal) - store->applied.address;
    bool behind = unsynced >= store->sizes.unsynced_max || hf_checkpoint_far_behind(store);
    return behind ? HF_ROOM_SOON : HF_ROOM;
}

hf_room hf_store_room(const hf_store *store, size_t size) {
    bool is_short = hf_store_disk_short(store) || store->peer_disk_short;
    return is_short ? HF_NO_ROOM : hf_store_room_to_move(store, size);
}

bool hf_store_takes_rows(const hf_store *store) {
    return hf_checkpoint_row_lag(store) < HF_CHECKPOINT_LAG_MAX;
}

void hf_store_set_time(hf_store *store, uint64_t time_ms) {
    store->time_ms = time_ms;
}

hf_read_result hf_store_read(hf_store *store, hf_message_log *log, uint64_t offset,
                             const hf_ranges *upcoming, const hf_location **location,
                             hf_message *message) {
    *location = hf_log_recent(log, offset);
    if (*location != NULL && message == NULL) return HF_READ_DONE;
    const uint8_t *record =
        *location == NULL ? NULL : hf_journal_find(&store->journal, (*location)->handle);
    if (record == NULL) {
        const hf_fetched *fetched = NULL;
        hf_read_result result =
            hf_cache_read(store, log, offset, upcoming, message == NULL, &fetched);
        if (result != HF_READ_DONE) return result;
        *location = &fetched->at;
        if (message == NULL) return HF_READ_DONE;
        record = fetched->record;
    }
    uint64_t handle = 0;
    hf_span payload = {record + HF_RECORD_HEAD_SIZE, hf_record_size(record) - HF_RECORD_HEAD_SIZE};
    hf_message_decode(payload, &handle, message);
    return HF_READ_DONE;
}

hf_store_stats hf_store_describe(const hf_store *store) {
    hf_store_stats stats = store->stats;
    stats.message_count = store->logs.live_count;
    stats.file_bytes = hf_catalog_size(&store->catalog);
    return stats;
}

uint64_t hf_store_damage_count(const hf_store *store) {
    return store->stats.damage_count;
}
