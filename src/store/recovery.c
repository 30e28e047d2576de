/* recovery.c: from a folder to a store that can serve. Blocks. */
#include <inttypes.h>

#include "base/log.h"
#include "store/checkpoint.h"
#include "store/commit.h"
#include "store/snapshot.h"

static bool start_empty(hf_store *store, const hf_file_ids *present, hf_error *error) {
    /* The first checkpoint is durable before any other file is made. */
    if (present->count > 0)
        return hf_fail(error, HF_ERR_DAMAGED, "%s is missing", HF_CHECKPOINT_NAME);
    store->applied = (hf_journal_mark){.term = 1};
    hf_buf image = {0};
    hf_checkpoint_encode(store, &image);
    bool ok = hf_snapshot_write(store->disk, &image, error);
    hf_buf_free(&image);
    return ok;
}

bool hf_store_restore_machine(hf_store *store, hf_span records, hf_error *error) {
    hf_reader reader = hf_reader_of(records);
    bool ok = true;
    for (hf_record record; ok && hf_record_next(&reader, &record);) {
        ok = store->machine->apply(store->machine, record.type, record.payload);
    }
    HF_MAP_EACH (entry, &store->logs.by_id) {
        ok = ok && store->machine->adopt(store->machine,
                                         HF_CONTAINER(entry, hf_message_log, entry)->id) != NULL;
    }
    return (ok && reader.left == 0) ||
           hf_damaged(error, HF_CHECKPOINT_NAME, 0, "its records make no sense");
}

static bool load_checkpoint(hf_store *store, const hf_file_ids *present, hf_error *error) {
    hf_buf image = {0};
    hf_snapshot snapshot = {0};
    bool ok =
        hf_snapshot_read(store->disk, &image, &snapshot, &store->catalog, &store->logs, error);
    if (ok) {
        if (error->code != HF_OK) {
            hf_log(HF_LOG_WARNING, "%s; it will be written anew from the other", error->text);
            store->stats.damage_count++;
            store->checkpoint.wanted = true;
        }
        store->applied = snapshot.mark;
        store->next_file_number = hf_max(snapshot.next_file_number, 1);
        store->checkpoint.address = store->checkpoint.noted_address = snapshot.mark.address;
        store->checkpoint.size = image.size / 2;
        ok = hf_store_restore_machine(store, snapshot.machine_records, error);
    } else if (error->code == HF_ERR_MISSING) {
        ok = start_empty(store, present, error);
    }
    hf_buf_free(&image);
    return ok;
}

/* The files that the checkpoint and the journal after it need, sorted. */
static hf_file_ids named_files(const hf_store *store) {
    const hf_catalog *catalog = &store->catalog;
    hf_file_ids named = {0};
    for (size_t i = 0; i < store->commit.segments.count; i++)
        HF_VEC_PUSH(named, (hf_file_id){HF_FILE_SEGMENT, store->commit.segments.items[i].number});
    for (size_t i = 0; i < catalog->files.count; i++)
        HF_VEC_PUSH(named, catalog->files.items[i].id);
    for (size_t i = 0; i < catalog->indexes.count; i++) {
        HF_VEC_PUSH(named, (hf_file_id){HF_FILE_INDEX, catalog->indexes.items[i].number});
    }
    if (named.count > 0) qsort(named.items, named.count, sizeof(hf_file_id), hf_file_id_compare);
    return named;
}

static bool has_file(const hf_file_ids *ids, hf_file_id id) {
    return ids->count > 0 &&
           bsearch(&id, ids->items, ids->count, sizeof id, hf_file_id_compare) != NULL;
}

static bool all_present(const hf_file_ids *named, const hf_file_ids *present, hf_error *error) {
    for (size_t i = 0; i < named->count; i++) {
        if (has_file(present, named->items[i])) continue;
        hf_file_name name = hf_file_name_of(named->items[i]);
        return hf_fail(error, HF_ERR_DAMAGED, "%s is missing", name.text);
    }
    return true;
}

static bool take_entry(hf_store *store, const hf_entry_header *entry, hf_span records) {
    hf_journal *journal = &store->journal;
    if (entry->index != journal->open.index || records.size == 0) return false;
    hf_journal_add_entry(journal, entry->term, records);
    store->accepted_index = entry->index;
    store->synced = (hf_journal_mark){journal->open.address, entry->term, entry->index};
    while (store->committed_index < entry->index &&
           hf_journal_entry(journal, store->committed_index + 1)->header.address <
               entry->committed) {
        store->committed_index++;
    }
    if (!hf_commit_apply(store)) return false;
    hf_journal_trim(journal, store->applied.address, 1);
    return true;
}

/* Takes entries up to `end`, or else leaves in `error` why there is none at `store->synced`. */
static bool replay(hf_store *store, hf_segment *segment, uint64_t end, bool *senseless,
                   hf_error *error) {
    while (store->synced.address < end) {
        hf_entry_header entry;
        hf_span records;
        if (!hf_segment_read_entry(segment, store->synced.address, &entry, &records, error)) {
            return false;
        }
        *senseless =
            hf_entry_size(&entry) > end - entry.address || !take_entry(store, &entry, records);
        if (*senseless) {
            return hf_damaged(error, segment->scanner.file.name,
                              hf_segment_position(segment->header.base, entry.address),
                              "the entry does not follow from those before it");
        }
    }
    return true;
}

/* The last segment ends where no entry validates. That is a torn write, unless the hint or a later
 * entry shows that those bytes had been synced; then `error`, which says what is wrong, stands. */
static bool accept_end(hf_store *store, hf_segment *segment, hf_error *error) {
    uint64_t end = store->synced.address;
    bool torn = false;
    uint64_t synced = 0;
    if (!hf_synced_read(store->disk, &synced, error) ||
        !hf_segment_look_ahead(segment, end, &torn, &synced, error) || synced > end) {
        return false;
    }
    if (torn) {
        hf_log(HF_LOG_WARNING, "cutting an unfinished write from %s at byte %" PRIu64,
               segment->scanner.file.name, hf_segment_position(segment->header.base, end));
    }
    /* After a mere process crash, what was replayed may still be in a cache only. */
    return store->disk->sync(&segment->scanner.file, error);
}

static bool starts_wrongly(uint64_t number, hf_error *error) {
    hf_file_name name = hf_file_name_of((hf_file_id){HF_FILE_SEGMENT, number});
    return hf_damaged(error, name.text, 0, "it starts at the wrong address");
}

static bool replay_segment(hf_store *store, hf_new_segment listed, uint64_t end, hf_error *error) {
    if (listed.base == end) return true;
    hf_segment segment;
    bool senseless = false;
    bool ok = hf_segment_open(&segment, store->disk, listed.number, error) &&
              (segment.header.base == listed.base || starts_wrongly(listed.number, error));
    if (ok && !replay(store, &segment, end, &senseless, error)) {
        ok = end == HF_OPEN_END && !senseless && error->code == HF_ERR_DAMAGED &&
             accept_end(store, &segment, error);
    }
    hf_scanner_close(&segment.scanner);
    return ok;
}

/* A segment ends where any later one starts. Where that is before its own start, all of it was cut,
 * and it counts as empty. */
static bool find_segments(hf_store *store, uint64_t after, uint64_t last, hf_error *error) {
    hf_commit_state *commit = &store->commit;
    for (uint64_t number = after + 1; number <= last; number++) {
        hf_segment segment;
        bool opened = hf_segment_open(&segment, store->disk, number, error);
        hf_new_segment found = {number, segment.header.base, segment.scanner.size};
        hf_scanner_close(&segment.scanner);
        if (!opened) return false;
        if (found.base < store->applied.address) return starts_wrongly(number, error);
        HF_VEC_PUSH(commit->segments, found);
    }
    for (size_t i = commit->segments.count; i-- > 1;) {
        hf_new_segment *later = &commit->segments.items[i];
        later[-1].base = hf_min(later[-1].base, later->base);
    }
    return true;
}

static bool replay_segments(hf_store *store, hf_new_segment first, hf_error *error) {
    /* Applying takes them off the store's list. */
    size_t count = store->commit.segments.count;
    hf_new_segment *later = hf_alloc((count + 1) * sizeof *later);
    hf_put_bytes((uint8_t *)later, store->commit.segments.items, count * sizeof *later);
    later[count].base = HF_OPEN_END;
    bool ok = first.number == 0 || replay_segment(store, first, later[0].base, error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = (later[i].base == store->synced.address || starts_wrongly(later[i].number, error)) &&
             replay_segment(store, later[i], later[i + 1].base, error);
    }
    free(later);
    return ok;
}

static bool replay_journal(hf_store *store, const hf_file_ids *present, hf_error *error) {
    hf_new_segment first = {0};
    if (store->catalog.files.count > 0) {
        const hf_data_file *listed = &store->catalog.files.items[store->catalog.files.count - 1];
        first = (hf_new_segment){listed->id.number, listed->base, listed->size};
    }
    uint64_t last = first.number;
    for (size_t i = 0; i < present->count; i++) {
        if (present->items[i].kind == HF_FILE_SEGMENT)
            last = hf_max(last, present->items[i].number);
    }
    store->commit.appender.header.number = last;
    store->synced = store->applied;
    store->accepted_index = store->committed_index = store->applied.index;
    hf_journal_init(&store->journal, store->sizes.block_size, store->applied);
    hf_catalog_note_term(&store->catalog, store->applied.index, store->applied.term);
    if (!find_segments(store, first.number, last, error) || !replay_segments(store, first, error))
        return false;
    hf_journal_trim(&store->journal, store->applied.address, 0);
    uint64_t synced = 0;
    if (last == 0 && !hf_synced_read(store->disk, &synced, error)) return false;
    if (synced > 0) {
        hf_file_name name = hf_file_name_of((hf_file_id){HF_FILE_SEGMENT, 1});
        return hf_fail(error, HF_ERR_DAMAGED, "%s is missing", name.text);
    }
    return true;
}

/* What no checkpoint names was being made or being removed. */
static void retire_leftovers(hf_store *store, const hf_file_ids *present) {
    hf_file_ids named = named_files(store);
    for (size_t i = 0; i < present->count; i++) {
        hf_file_id id = present->items[i];
        if (id.kind != HF_FILE_SEGMENT) {
            store->next_file_number = hf_max(store->next_file_number, id.number + 1);
        }
        /* The appender makes spare 0 for itself whenever it has none. */
        if (id.kind == HF_FILE_SPARE && id.number != 0)
            HF_VEC_PUSH(store->sweep.spares, (hf_spare){id.number, false});
        if (id.kind != HF_FILE_SPARE && !has_file(&named, id)) {
            HF_VEC_PUSH(store->sweep.retired, (hf_retired_file){id, 0, 0});
        }
    }
    free(named.items);
}

static bool load(hf_store *store, const hf_file_ids *present, hf_error *error) {
    if (!load_checkpoint(store, present, error)) return false;
    hf_file_ids named = named_files(store);
    bool ok = all_present(&named, present, error) && replay_journal(store, present, error);
    free(named.items);
    return ok;
}

bool hf_store_recover(hf_store *store, bool replicated, hf_error *error) {
    store->replicated = replicated;
    store->stats.disk_available = UINT64_MAX; /* Until it is measured. */
    hf_disk *disk = store->disk;
    hf_file_ids present = {0};
    hf_disk_space space = {0};
    /* The names that a crashed process left may not be durable yet, and we are about to lean on
     * them. */
    bool ok = disk->sync_folder(disk, error) && hf_files_list(disk, &present, error) &&
              load(store, &present, error) &&
              hf_file_remove(disk, (hf_file_id){HF_FILE_SPARE, 0}, error) &&
              disk->space(disk, &space, error);
    if (ok) {
        retire_leftovers(store, &present);
        store->stats.disk_available = space.available;
        store->commit.appender.synced = store->synced.address;
        /* A power cut leaves the hint behind, and no write may come to move it on. */
        ok = hf_appender_write_hint(&store->commit.appender, error);
    }
    free(present.items);
    return ok;
}
