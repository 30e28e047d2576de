#include "store/commit.h"

#include "base/log.h"

enum {
    FULL_DISK_RETRY_MS = 100
};

static bool apply_message(hf_store *store, const hf_stored *stored) {
    hf_machine *machine = store->machine;
    for (hf_reader placements = hf_reader_of(stored->placements); placements.left > 0;) {
        hf_placement next = hf_read_placement(&placements);
        hf_message_log *log = hf_logs_find(&store->logs, next.position.log);
        if (log == NULL) log = machine->adopt(machine, next.position.log);
        if (log == NULL || next.position.offset != log->end) return false;
        machine->appended(machine, log, hf_logs_append(&store->logs, log, stored, next.label),
                          stored->message.notes);
    }
    return true;
}

bool hf_commit_apply(hf_store *store, const hf_entry_header *entry, hf_span records) {
    if (entry->index != store->applied.index + 1) return false;
    hf_reader reader = hf_reader_of(records);
    for (hf_record record; hf_record_next(&reader, &record);) {
        uint64_t address =
            entry->address + HF_ENTRY_HEAD_SIZE + (uint64_t)(record.whole.data - records.data);
        hf_stored stored;
        bool applied = record.type >= HF_RECORD_FIRST_FOREIGN
                           ? store->machine->apply(store->machine, record.type, record.payload)
                           : hf_stored_read(&record, &reader, &stored) &&
                                 stored.handle == address && apply_message(store, &stored);
        if (!applied) return false;
    }
    store->applied =
        (hf_journal_mark){entry->address + hf_entry_size(entry), entry->term, entry->index};
    return true;
}

static void write_entries(hf_job *job) {
    hf_commit_state *commit = HF_CONTAINER(job, hf_commit_state, job);
    if (hf_appender_write(&commit->appender, commit->entries.items, commit->entries.count,
                          &commit->error)) {
        commit->error.code = HF_OK;
    }
}

static void take_appender_news(hf_store *store, hf_appender *appender) {
    for (size_t i = 0; i < appender->created.count; i++) {
        hf_new_segment segment = appender->created.items[i];
        hf_catalog_add_segment(&store->catalog, segment.number, segment.base, segment.size);
        hf_store_catalog_changed(store);
    }
    if (appender->space.total != 0) store->stats.disk_available = appender->space.available;
    /* Only a checkpoint frees segments, and acks must not take the room that it needs. */
    if (appender->created.count > 0 && hf_store_disk_short(store)) store->checkpoint.wanted = true;
    appender->created.count = 0;
    appender->space.total = 0;
    if (appender->spare != 0) HF_VEC_PUSH(store->sweep.spares, appender->spare);
    store->sweep.spare_lent = false;
    store->stats.sync_count = appender->sync_count;
}

static void entries_written(hf_job *job) {
    hf_store *store = HF_CONTAINER(job, hf_store, commit.job);
    hf_commit_state *commit = &store->commit;
    commit->running = false;
    bool starved = commit->error.code == HF_ERR_FULL;
    if (commit->error.code != HF_OK && !starved) hf_store_fail(store, &commit->error);
    if (hf_store_failed(store)) return;
    if (starved && !commit->starved) {
        hf_log(HF_LOG_ERROR, "the journal waits for room on the disk: %s", commit->error.text);
    }
    commit->starved = starved;
    take_appender_news(store, &commit->appender);

    hf_sealed_entry *entries = commit->entries.items;
    size_t done = 0;
    for (; store->applied.address < commit->appender.synced; done++) {
        hf_span records = {entries[done].data + HF_ENTRY_HEAD_SIZE,
                           entries[done].header.payload_size};
        bool applied = hf_commit_apply(store, &entries[done].header, records);
        HF_ASSERT(applied);
    }
    commit->entries.count -= done;
    memmove(entries, entries + done, commit->entries.count * sizeof *entries);
}

bool hf_commit_has_unwritten(const hf_store *store) {
    return hf_journal_last_index(&store->journal) > store->applied.index;
}

uint64_t hf_commit_turn(hf_store *store, uint64_t now_ms) {
    hf_commit_state *commit = &store->commit;
    if (commit->running || !hf_commit_has_unwritten(store)) return UINT64_MAX;
    if (commit->starved && now_ms < commit->retry_at_ms) return commit->retry_at_ms;
    commit->retry_at_ms = now_ms + FULL_DISK_RETRY_MS;
    commit->tried_while_stopping = store->stopping;

    hf_journal *journal = &store->journal;
    hf_journal_seal(journal);
    for (size_t i = 0; i < journal->sealed.count; i++) {
        HF_VEC_PUSH(commit->entries, journal->sealed.items[i]);
    }
    journal->sealed.count = 0;
    hf_sweep_state *sweep = &store->sweep;
    sweep->spare_lent = sweep->spares.count > 0;
    commit->appender.spare = sweep->spare_lent ? sweep->spares.items[--sweep->spares.count] : 0;
    commit->job = (hf_job){.run = write_entries, .done = entries_written};
    commit->running = true;
    store->workers->submit(store->workers, HF_LANE_JOURNAL, &commit->job);
    return UINT64_MAX;
}
