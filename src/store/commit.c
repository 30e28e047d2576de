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

static void list_segments_up_to(hf_store *store, const hf_entry_header *entry) {
    hf_commit_state *commit = &store->commit;
    while (commit->segments.count > 0 && commit->segments.items[0].base <= entry->address) {
        hf_new_segment *next = commit->segments.items;
        hf_catalog_add_segment(&store->catalog, next->number, next->base, next->size);
        store->catalog.files.items[store->catalog.files.count - 1].first_index = entry->index;
        hf_store_catalog_changed(store);
        memmove(next, next + 1, --commit->segments.count * sizeof *next);
        /* Only a checkpoint frees segments, and acks must not take the room that it needs. */
        store->checkpoint.wanted |= hf_store_disk_short(store);
    }
}

static hf_journal_mark mark_after(const hf_entry_header *entry) {
    return (hf_journal_mark){entry->address + hf_entry_size(entry), entry->term, entry->index};
}

static bool apply_entry(hf_store *store, const hf_entry_header *entry, hf_span records) {
    list_segments_up_to(store, entry);
    hf_catalog_note_term(&store->catalog, entry->index, entry->term);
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
    store->applied = mark_after(entry);
    return true;
}

bool hf_commit_apply(hf_store *store) {
    if (!store->replicated) store->committed_index = store->synced.index;
    while (store->applied.index < hf_min(store->synced.index, store->committed_index)) {
        const hf_sealed_entry *next = hf_journal_entry(&store->journal, store->applied.index + 1);
        if (!apply_entry(store, &next->header, hf_entry_records(next))) return false;
    }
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
        HF_VEC_PUSH(store->commit.segments, appender->created.items[i]);
    }
    if (appender->space.total != 0) store->stats.disk_available = appender->space.available;
    appender->created.count = 0;
    appender->space.total = 0;
    if (appender->spare.number != 0) HF_VEC_PUSH(store->sweep.spares, appender->spare);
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

    for (size_t i = 0; store->synced.address < commit->appender.synced; i++) {
        store->synced = mark_after(&commit->entries.items[i].header);
    }
    hf_store_commit(store, 0);
}

bool hf_commit_has_unwritten(const hf_store *store) {
    uint64_t last =
        store->replicated ? store->accepted_index : hf_journal_last_index(&store->journal);
    return last > store->synced.index;
}

uint64_t hf_commit_turn(hf_store *store, uint64_t now_ms) {
    hf_commit_state *commit = &store->commit;
    if (commit->running) return UINT64_MAX;
    if (commit->starved && now_ms < commit->retry_at_ms) return commit->retry_at_ms;
    if (!store->replicated) {
        for (hf_entry_view entry; hf_store_accept(store, &entry);) continue;
    } else if (store->replication != NULL) {
        store->replication->offer(store->replication);
    }
    if (!hf_commit_has_unwritten(store)) return UINT64_MAX;
    commit->retry_at_ms = now_ms + FULL_DISK_RETRY_MS;
    commit->tried_while_stopping = store->stopping;

    commit->entries.count = 0;
    for (uint64_t index = store->synced.index + 1; index <= store->accepted_index; index++) {
        hf_sealed_entry entry = *hf_journal_entry(&store->journal, index);
        entry.header.committed = store->applied.address;
        HF_VEC_PUSH(commit->entries, entry);
    }
    hf_sweep_state *sweep = &store->sweep;
    sweep->spare_lent = sweep->spares.count > 0;
    commit->appender.spare =
        sweep->spare_lent ? sweep->spares.items[--sweep->spares.count] : (hf_spare){0};
    commit->job = (hf_job){.run = write_entries, .done = entries_written};
    commit->running = true;
    store->workers->submit(store->workers, HF_LANE_JOURNAL, &commit->job);
    return UINT64_MAX;
}
