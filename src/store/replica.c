#include "store/replica.h"

#include "store/checkpoint.h"
#include "store/commit.h"

void hf_store_replicate(hf_store *store, hf_replication *replication) {
    store->replicated = true;
    store->replication = replication;
}

hf_journal_ends hf_store_ends(const hf_store *store) {
    return (hf_journal_ends){store->applied, store->synced, store->accepted_index,
                             store->commit.running};
}

uint64_t hf_store_oldest_index(const hf_store *store) {
    return hf_catalog_oldest_index(&store->catalog, store->applied.index + 1);
}

uint64_t hf_store_term_of(const hf_store *store, uint64_t index) {
    if (index > store->accepted_index) return 0;
    if (index > store->applied.index) return hf_journal_entry(&store->journal, index)->header.term;
    for (size_t i = store->catalog.terms.count; i-- > 0;) {
        if (store->catalog.terms.items[i].first_index <= index)
            return store->catalog.terms.items[i].term;
    }
    return 0;
}

bool hf_store_recent_entry(const hf_store *store, uint64_t index, hf_entry_view *entry) {
    const hf_sealed_entry *sealed = hf_journal_entry(&store->journal, index);
    if (sealed == NULL) return false;
    *entry = (hf_entry_view){sealed->header.address, sealed->header.term, hf_entry_records(sealed)};
    return true;
}

void hf_store_set_term(hf_store *store, uint64_t term) {
    HF_ASSERT(hf_journal_last_index(&store->journal) == store->accepted_index);
    store->journal.open.term = term;
}

uint64_t hf_store_add_entry(hf_store *store, uint8_t type, hf_span payload) {
    hf_journal_seal(&store->journal);
    uint64_t index = hf_store_add_record(store, type, payload);
    hf_journal_seal(&store->journal);
    return index;
}

uint64_t hf_store_unaccepted_size(const hf_store *store) {
    const hf_journal *journal = &store->journal;
    const hf_sealed_entry *next = hf_journal_entry(journal, store->accepted_index + 1);
    return journal->open.payload_size +
           (next == NULL ? 0 : journal->open.address - next->header.address);
}

bool hf_store_accept(hf_store *store, hf_entry_view *entry) {
    if (store->journal.open.index == store->accepted_index + 1) hf_journal_seal(&store->journal);
    if (!hf_store_recent_entry(store, store->accepted_index + 1, entry)) return false;
    store->accepted_index++;
    return true;
}

void hf_store_forget_unaccepted(hf_store *store) {
    hf_journal_cut(&store->journal, store->accepted_index + 1);
    HF_MAP_EACH (entry, &store->logs.by_id) {
        hf_message_log *log = HF_CONTAINER(entry, hf_message_log, entry);
        log->next = log->end;
        log->bytes_next = log->bytes_end;
    }
}

/* On the disk it is the next segment, starting at the cut, that makes it count. */
static void cut(hf_store *store, uint64_t index) {
    hf_commit_state *commit = &store->commit;
    HF_ASSERT(!commit->running && index > hf_max(store->applied.index, store->committed_index));
    hf_journal_mark kept = {hf_journal_entry(&store->journal, index)->header.address,
                            hf_store_term_of(store, index - 1), index - 1};
    hf_journal_cut(&store->journal, index);
    store->accepted_index = kept.index;
    if (store->synced.index > kept.index) store->synced = kept;
    commit->appender.synced = store->synced.address;
    commit->appender.was_cut = true;
    for (size_t i = 0; i < commit->segments.count; i++) {
        commit->segments.items[i].base =
            hf_min(commit->segments.items[i].base, store->synced.address);
    }
}

void hf_store_receive(hf_store *store, uint64_t index, uint64_t term, hf_span records) {
    if (index <= store->accepted_index) cut(store, index);
    HF_ASSERT(index == store->journal.open.index);
    hf_journal_add_entry(&store->journal, term, records);
    store->accepted_index = index;
}

uint64_t hf_store_window_end(const hf_store *store) {
    return hf_checkpoint_far_behind(store) ? 0
                                           : store->synced.address + 2 * store->sizes.unsynced_max;
}

void hf_store_commit(hf_store *store, uint64_t index) {
    store->committed_index = hf_max(store->committed_index, index);
    if (hf_store_failed(store) || hf_commit_apply(store)) return;
    hf_error_set(&store->failure, HF_ERR_DAMAGED, "the committed entry %llu makes no sense here",
                 (unsigned long long)store->applied.index + 1);
}

void hf_store_retain(hf_store *store, uint64_t address) {
    store->retained_address = address;
}

bool hf_store_own_disk_short(const hf_store *store) {
    return hf_store_disk_short(store);
}

void hf_store_set_peer_disk_short(hf_store *store, bool is_short) {
    store->peer_disk_short = is_short;
}

void hf_store_export(hf_store *store, hf_export *export) {
    hf_list_push(&store->checkpoint.exports, &export->link);
}

void hf_export_free(hf_export *export) {
    hf_list_remove(&export->link);
    hf_list_remove(&export->pin.link);
    hf_buf_free(&export->image);
}
