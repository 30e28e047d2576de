#include "store/checkpoint.h"

#include "base/log.h"
#include "store/snapshot.h"

enum {
    /* However much topology there is, checkpoints stay a small part of what is written. */
    JOURNAL_BYTES_PER_CHECKPOINT_BYTE = 8,
    AGE_TICKS_MAX = 10,
};

typedef struct {
    hf_job job;
    hf_store *store;
    hf_disk *disk;
    uint64_t address, version;
    hf_buf offsets;               /* Encoded rows. */
    hf_keys keys[HF_TABLE_COUNT]; /* The other tables' rows, unsorted. */
    hf_index indexes[HF_TABLE_COUNT];
    hf_buf image;
    bool ok;
    hf_error error;
} checkpoint_job;

static uint64_t unindexed_row_count(const hf_store *store) {
    uint64_t count = store->logs.recent_count;
    for (const hf_table_state *table = store->tables; table < store->tables + HF_TABLE_COUNT;
         table++) {
        count += table->newest.rows.count + table->frozen.rows.count;
    }
    return count;
}

uint64_t hf_checkpoint_row_lag(const hf_store *store) {
    return unindexed_row_count(store) /
           hf_max(store->sizes.checkpoint_rows, store->checkpoint.size / HF_ROW_SIZE);
}

uint64_t hf_checkpoint_room_needed(const hf_store *store) {
    return 2 * store->checkpoint.size + unindexed_row_count(store) * sizeof(hf_row);
}

static uint64_t lag(const hf_store *store) {
    const hf_checkpoint_state *last = &store->checkpoint;
    uint64_t bytes =
        hf_max(store->sizes.checkpoint_bytes, JOURNAL_BYTES_PER_CHECKPOINT_BYTE * last->size);
    return hf_max((store->applied.address - last->address) / bytes, hf_checkpoint_row_lag(store));
}

bool hf_checkpoint_far_behind(const hf_store *store) {
    return store->checkpoint.running && lag(store) >= HF_CHECKPOINT_LAG_MAX;
}

static bool is_retained(const hf_store *store, const hf_data_file *file) {
    return store->replicated && !file->damaged && file->end > store->retained_address &&
           store->applied.address - file->end < store->sizes.tail_size &&
           !hf_store_disk_short(store);
}

bool hf_checkpoint_settled(const hf_store *store, const hf_data_file *file) {
    return file->end <= store->checkpoint.noted_address && !file->compacting &&
           !is_retained(store, file);
}

static const hf_ranges *live_of(const void *logs, uint64_t id) {
    const hf_entry *entry = hf_map_find(&((const hf_logs *)logs)->by_id, hf_key_of(&id));
    return entry == NULL ? NULL : &HF_CONTAINER(entry, hf_message_log, entry)->live;
}

uint64_t hf_checkpoint_live_bytes(const hf_store *store, const hf_data_file *file) {
    return hf_usage_live_bytes(&file->usage, live_of, &store->logs);
}

static void retire_dead_files(hf_store *store) {
    hf_catalog *catalog = &store->catalog;
    size_t kept = 0;
    for (size_t i = 0; i < catalog->files.count; i++) {
        hf_data_file *file = &catalog->files.items[i];
        if (hf_checkpoint_settled(store, file) && hf_checkpoint_live_bytes(store, file) == 0) {
            hf_usage_free(&file->usage);
            hf_store_retire(store, file->id, file->size);
        } else {
            catalog->files.items[kept++] = *file;
        }
    }
    catalog->files.count = kept;
}

/* A log's live messages in one file. */
typedef struct {
    hf_data_file *file;
    hf_extent extent;
} share;

static void end_share(share *open) {
    if (open->file != NULL) hf_usage_add(&open->file->usage, open->extent, open->file->id.number);
    open->file = NULL;
}

/* Tells the file that the log needs it. A checkpoint that failed has noted its rows already. */
static void note_usage(const hf_store *store, share *open, const hf_row *row) {
    if (row->at.handle < store->checkpoint.noted_address) return;
    if (open->file == NULL || row->at.handle >= open->file->end) {
        end_share(open);
        *open = (share){hf_catalog_find(&store->catalog, row->at.handle),
                        {.log = row->key.log, .offsets.first = row->key.offset}};
        HF_ASSERT(open->file != NULL);
    }
    open->extent.offsets.end = row->key.offset + 1;
    open->extent.count++;
    open->extent.bytes +=
        row->at.size + HF_RECORD_HEAD_SIZE + HF_APPEND_HEAD_SIZE + HF_PLACEMENT_SIZE;
}

static void collect_offsets(hf_store *store, hf_buf *rows) {
    hf_log_list logs = hf_logs_in_use(&store->logs);
    hf_buf_reserve(rows, hf_min(store->logs.recent_count, store->logs.live_count) * HF_ROW_SIZE);
    for (size_t i = 0; i < logs.count; i++) {
        const hf_message_log *log = logs.items[i];
        share open = {0};
        for (hf_range run = hf_ranges_next(&log->live, hf_log_first_recent(log));
             run.first < run.end; run = hf_ranges_next(&log->live, run.end)) {
            for (uint64_t offset = run.first; offset < run.end; offset++) {
                hf_row row = {{log->id, offset}, *hf_log_recent(log, offset)};
                hf_row_encode(hf_buf_extend(rows, HF_ROW_SIZE), &row);
                note_usage(store, &open, &row);
            }
        }
        end_share(&open);
    }
    free(logs.items);
    store->checkpoint.noted_address = store->applied.address;
}

static bool row_is_live(hf_store *store, hf_table table, hf_key key) {
    if (table == HF_TABLE_IDS) return key.third > store->time_ms;
    hf_position position = hf_key_position(table, key);
    const hf_message_log *log = hf_logs_find(&store->logs, position.log);
    return log != NULL && hf_ranges_has(&log->live, position.offset);
}

static void collect_keys(hf_store *store, hf_table table, hf_keys *keys) {
    hf_table_state *state = &store->tables[table];
    state->frozen = state->newest;
    state->newest = (hf_memtable){0};
    for (size_t i = 0; i < state->frozen.rows.count; i++) {
        hf_key key = state->frozen.rows.items[i];
        if (row_is_live(store, table, key)) HF_VEC_PUSH(*keys, key);
    }
}

void hf_checkpoint_encode(hf_store *store, hf_buf *image) {
    hf_buf records = {0};
    store->machine->save(store->machine, &records);
    hf_snapshot snapshot = {store->applied, store->next_file_number, hf_buf_span(&records)};
    hf_snapshot_encode(image, &snapshot, &store->catalog, &store->logs);
    hf_buf_free(&records);
}

/* Sorts them, and encodes each in its own place. */
static hf_span encode_keys(hf_keys *keys) {
    hf_keys_sort(keys->items, keys->count);
    for (size_t i = 0; i < keys->count; i++) hf_put_key((uint8_t *)&keys->items[i], keys->items[i]);
    return (hf_span){(const uint8_t *)keys->items, keys->count * HF_KEY_SIZE};
}

static bool write_indexes(checkpoint_job *self) {
    for (hf_table table = 0; table < HF_TABLE_COUNT; table++) {
        hf_index *index = &self->indexes[table];
        hf_span rows = table == HF_TABLE_OFFSETS ? hf_buf_span(&self->offsets)
                                                 : encode_keys(&self->keys[table]);
        if (!hf_index_write(self->disk, rows, index, &self->error)) return false;
        if (index->row_count > 0) hf_snapshot_add_index(&self->image, index);
    }
    return true;
}

static void write_checkpoint(hf_job *job) {
    checkpoint_job *self = HF_CONTAINER(job, checkpoint_job, job);
    self->ok = write_indexes(self) && hf_snapshot_write(self->disk, &self->image, &self->error);
    if (self->ok || self->error.code != HF_ERR_FULL) return;
    /* Recovery removes whatever stays. */
    hf_error ignored;
    self->disk->remove(self->disk, HF_CHECKPOINT_DRAFT_NAME, &ignored);
    for (hf_table table = 0; table < HF_TABLE_COUNT; table++) {
        hf_file_remove(self->disk, (hf_file_id){HF_FILE_INDEX, self->indexes[table].number},
                       &ignored);
    }
}

/* The frozen rows are in the new index, or else wait for the next try. */
static void finish_table(hf_store *store, checkpoint_job *self, hf_table table) {
    hf_table_state *state = &store->tables[table];
    for (size_t i = 0; !self->ok && i < state->frozen.rows.count; i++) {
        hf_memtable_add(&state->newest, state->frozen.rows.items[i]);
    }
    hf_memtable_clear(&state->frozen);
    free(self->keys[table].items);
    if (!self->ok || self->indexes[table].row_count == 0) return;
    HF_VEC_PUSH(store->catalog.indexes, self->indexes[table]);
    hf_store_catalog_changed(store);
    store->compaction.wanted = true;
}

static void finish_exports(hf_checkpoint_state *state, const checkpoint_job *self) {
    for (hf_link *link; (link = hf_list_pop(&state->exporting)) != NULL;) {
        hf_export *export = HF_CONTAINER(link, hf_export, link);
        if (self->ok) {
            hf_buf_add(&export->image, hf_buf_span(&self->image));
        } else {
            hf_list_remove(&export->pin.link);
            hf_list_push(&state->exports, link);
        }
    }
}

static void checkpoint_written(hf_job *job) {
    checkpoint_job *self = HF_CONTAINER(job, checkpoint_job, job);
    hf_store *store = self->store;
    hf_checkpoint_state *state = &store->checkpoint;
    bool starved = !self->ok && self->error.code == HF_ERR_FULL;
    if (starved && !state->starved) {
        hf_log(HF_LOG_WARNING, "the checkpoint waits for room on the disk: %s", self->error.text);
    }
    if (!self->ok && !starved) hf_store_fail(store, &self->error);
    state->running = false;
    state->starved = starved;
    store->sweep.wanted = true;
    for (hf_table table = 0; table < HF_TABLE_COUNT; table++) finish_table(store, self, table);
    if (self->ok) {
        hf_logs_indexed(&store->logs, self->address);
        state->address = self->address;
        state->version = self->version;
        state->size = self->image.size / 2;
        store->stats.checkpoint_count++;
    }
    finish_exports(state, self);
    hf_buf_free(&self->offsets);
    hf_buf_free(&self->image);
    free(self);
}

/* A copy may take hours, and must not keep all that is written meanwhile. */
static void pin_export(hf_store *store, hf_export *export) {
    const hf_catalog *catalog = &store->catalog;
    hf_store_pin(store, &export->pin);
    export->pin.file_end = store->next_file_number;
    export->pin.segment_end = catalog->files.count == 0
                                  ? 0
                                  : catalog->files.items[catalog->files.count - 1].id.number + 1;
}

void hf_checkpoint_turn(hf_store *store) {
    hf_checkpoint_state *state = &store->checkpoint;
    bool due = !state->starved && (lag(store) > 0 || state->exports.first != NULL);
    if (state->running || !(state->wanted || due)) return;
    checkpoint_job *self = hf_alloc(sizeof *self);
    self->job = (hf_job){.run = write_checkpoint, .done = checkpoint_written};
    self->store = store;
    self->disk = store->disk;
    collect_offsets(store, &self->offsets);
    for (hf_table table = 0; table < HF_TABLE_COUNT; table++) {
        self->indexes[table] = (hf_index){.number = store->next_file_number++, .table = table};
        collect_keys(store, table, &self->keys[table]);
    }
    retire_dead_files(store);
    hf_checkpoint_encode(store, &self->image);
    self->address = store->applied.address;
    self->version = store->catalog_version;
    hf_list_move(&state->exports, &state->exporting);
    HF_LIST_EACH (link, &state->exporting) pin_export(store, HF_CONTAINER(link, hf_export, link));
    state->running = true;
    state->wanted = false;
    state->age_ticks = 0;
    store->workers->submit(store->workers, HF_LANE_CHECKPOINT, &self->job);
}

void hf_checkpoint_tick(hf_store *store) {
    hf_checkpoint_state *state = &store->checkpoint;
    retire_dead_files(store);
    size_t file_count = store->catalog.files.count;
    size_t retired_count = store->sweep.retired.count;
    bool segment_ended =
        file_count > 1 && store->catalog.files.items[file_count - 2].end > state->noted_address;
    bool holds_retired =
        retired_count > 0 && store->sweep.retired.items[retired_count - 1].version > state->version;
    bool old_enough = ++state->age_ticks > hf_min(state->size / HF_MIB, AGE_TICKS_MAX);
    if (!state->running && (state->starved || (old_enough && (segment_ended || holds_retired)))) {
        state->wanted = true;
    }
}
