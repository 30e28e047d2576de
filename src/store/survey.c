#include "store/survey.h"

#include "store/discover.h"
#include "store/snapshot.h"
#include "store/state.h"

/* In checkpoints' worth of rows. */
enum {
    IDS_KEPT_MAX = 8
};

typedef struct {
    hf_survey *survey;
    uint64_t next_handle;
} replay;

/* Once records are known to be lost, later ones are bound to make no sense. */
static void senseless(hf_survey *survey, const char *name, uint64_t position) {
    if (survey->records_lost) return;
    survey->records_lost = true;
    hf_error damage;
    (void)hf_damaged(&damage, name, position, "it does not follow from what came before");
    survey->fault(survey, &damage);
}

/* False when something must have been lost before it. */
static bool place(hf_survey *survey, const hf_stored *stored, hf_placement placement) {
    hf_store *store = survey->store;
    hf_position at = placement.position;
    if (at.offset >= INT64_MAX) return false;
    bool known = hf_logs_find(&store->logs, at.log) != NULL ||
                 store->machine->adopt(store->machine, at.log) != NULL;
    if (!known && !survey->adopt(survey, at.log)) return false;
    hf_message_log *log = hf_logs_find(&store->logs, at.log);
    if (at.offset < log->end) return false;
    bool follows = known && at.offset == log->end;
    /* Without a checkpoint, a gap is most likely what was settled and compacted away. */
    hf_range added = {survey->checkpoint_lost ? at.offset : log->end, at.offset + 1};
    hf_ranges_add(&log->live, added);
    store->logs.live_count += added.end - added.first;
    log->next = log->end = added.end;
    log->bytes_next = log->bytes_end += stored->message.body.size;
    hf_location location = hf_location_of(stored, placement.label, log->bytes_end);
    store->machine->appended(store->machine, log, &location, stored->message.notes);
    return follows;
}

static bool place_all(hf_survey *survey, const hf_stored *stored) {
    bool follows = true;
    for (hf_reader reader = hf_reader_of(stored->placements); reader.left > 0;) {
        follows &= place(survey, stored, hf_read_placement(&reader));
    }
    return follows;
}

static bool pass_entry(hf_journal_mark *mark, const hf_entry_header *entry) {
    bool follows = entry->address != mark->address || entry->index == mark->index + 1;
    *mark = (hf_journal_mark){entry->address + hf_entry_size(entry), entry->term, entry->index};
    return follows;
}

/* Timers and labels follow from the messages. Ids do not, and with no checkpoint to bound their
 * number the older ones give way. */
static void shed_rows(hf_survey *survey) {
    hf_store *store = survey->store;
    hf_memtable_clear(&store->tables[HF_TABLE_TIMERS].newest);
    hf_memtable_clear(&store->tables[HF_TABLE_LABELS].newest);
    hf_keys *ids = &store->tables[HF_TABLE_IDS].newest.rows;
    size_t kept = IDS_KEPT_MAX / 2 * store->sizes.checkpoint_rows;
    if (!survey->checkpoint_lost || ids->count <= 2 * kept) return;
    memmove(ids->items, ids->items + ids->count - kept, kept * sizeof *ids->items);
    ids->count = kept;
}

static bool apply(void *context, const hf_finding *found, hf_error *error) {
    (void)error;
    replay *self = context;
    hf_survey *survey = self->survey;
    hf_machine *machine = survey->store->machine;
    bool follows = true;
    if (found->kind == HF_FOUND_ENTRY) {
        follows = pass_entry(&survey->store->applied, found->entry);
    } else if (found->kind == HF_FOUND_RECORD) {
        follows = machine->apply(machine, found->record->type, found->record->payload);
    } else if (found->kind == HF_FOUND_MESSAGE && found->stored->handle >= self->next_handle) {
        self->next_handle = found->stored->handle + 1;
        follows = place_all(survey, found->stored);
    } else if (found->kind == HF_FOUND_HOLE) {
        survey->records_lost |= found->placements.size == 0;
        follows = place_all(survey, &(hf_stored){.placements = found->placements});
    }
    if (!follows) {
        hf_file_name name = hf_file_name_of(found->file);
        senseless(survey, name.text, found->position);
    }
    shed_rows(survey);
    return true;
}

static bool replay_files(hf_survey *survey, hf_error *error) {
    hf_store *store = survey->store;
    replay self = {survey, 0};
    uint64_t end = survey->indexed_end;
    for (size_t i = 0; i < store->catalog.files.count; i++) {
        const hf_data_file *file = &store->catalog.files.items[i];
        if (file->end != HF_OPEN_END) end = hf_max(end, file->end);
        if (file->end > survey->indexed_end &&
            !hf_walk(store->disk, file, survey->indexed_end, apply, &self, error)) {
            return false;
        }
    }
    store->applied.address = hf_max(end, hf_block_ceil(self.next_handle));
    return true;
}

static void restore_machine(hf_survey *survey, hf_span records) {
    hf_store *store = survey->store;
    hf_reader reader = hf_reader_of(records);
    bool sound = true;
    for (hf_record record; hf_record_next(&reader, &record);) {
        sound &= store->machine->apply(store->machine, record.type, record.payload);
    }
    HF_MAP_EACH (entry, &store->logs.by_id) {
        hf_message_log *log = HF_CONTAINER(entry, hf_message_log, entry);
        if (log->owner != NULL || store->machine->adopt(store->machine, log->id) != NULL) continue;
        sound = false;
        if (!survey->adopt(survey, log->id)) hf_store_remove_log(store, log);
    }
    if (!sound || reader.left > 0) senseless(survey, HF_CHECKPOINT_NAME, 0);
}

static void do_without_checkpoint(hf_survey *survey) {
    hf_store *store = survey->store;
    survey->checkpoint_lost = survey->records_lost = true;
    store->applied = (hf_journal_mark){.term = 1};
    hf_catalog_free(&store->catalog);
    HF_MAP_EACH (entry, &store->logs.by_id) {
        hf_store_remove_log(store, HF_CONTAINER(entry, hf_message_log, entry));
    }
}

/* Leaves what is wrong with it in `damage`. */
static bool load_checkpoint(hf_survey *survey, hf_error *damage) {
    hf_store *store = survey->store;
    hf_buf image = {0};
    hf_snapshot snapshot = {0};
    bool ok =
        hf_snapshot_read(store->disk, &image, &snapshot, &store->catalog, &store->logs, damage);
    if (ok) {
        store->applied = snapshot.mark;
        survey->indexed_end = snapshot.mark.address;
        restore_machine(survey, snapshot.machine_records);
    }
    hf_buf_free(&image);
    return ok;
}

static bool load(hf_survey *survey, const hf_file_ids *present, hf_error *error) {
    hf_error damage;
    if (!load_checkpoint(survey, &damage)) {
        if (damage.code == HF_ERR_MISSING) {
            hf_error_set(&damage, HF_ERR_DAMAGED, "%s is missing", HF_CHECKPOINT_NAME);
        }
        *error = damage;
        if (damage.code != HF_ERR_DAMAGED) return false;
        if (present->count == 0) {
            return hf_fail(error, HF_ERR_INVALID, "not a holdfast data folder");
        }
        if (!hf_discover_format(survey->store->disk, present, error)) return false;
        do_without_checkpoint(survey);
    }
    if (damage.code != HF_OK) survey->fault(survey, &damage);
    return true;
}

bool hf_survey_run(hf_survey *survey, hf_error *error) {
    survey->logs = &survey->store->logs;
    survey->catalog = &survey->store->catalog;
    hf_file_ids present = {0};
    bool ok = hf_files_list(survey->store->disk, &present, error) &&
              load(survey, &present, error) && hf_discover_files(survey, &present, error) &&
              replay_files(survey, error);
    free(present.items);
    return ok;
}
