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
    HF_VEC(hf_row) rows;
    hf_index index;
    hf_buf image;
    bool ok;
    hf_error error;
} checkpoint_job;

uint64_t hf_checkpoint_lag(const hf_store *store) {
    const hf_checkpoint_state *last = &store->checkpoint;
    uint64_t bytes =
        hf_max(store->sizes.checkpoint_bytes, JOURNAL_BYTES_PER_CHECKPOINT_BYTE * last->size);
    uint64_t rows = hf_max(store->sizes.checkpoint_rows, last->size / sizeof(hf_row));
    return hf_max((store->applied.address - last->address) / bytes,
                  store->logs.recent_count / rows);
}

bool hf_checkpoint_settled(const hf_store *store, const hf_data_file *file) {
    return file->end <= store->checkpoint.noted_address && !file->compacting;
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

static void collect_rows(const hf_store *store, checkpoint_job *self) {
    hf_log_list logs = hf_logs_in_use(&store->logs);
    for (size_t i = 0; i < logs.count; i++) {
        const hf_message_log *log = logs.items[i];
        for (hf_range run = hf_ranges_next(&log->live, hf_log_first_recent(log));
             run.first < run.end; run = hf_ranges_next(&log->live, run.end)) {
            for (uint64_t offset = run.first; offset < run.end; offset++) {
                const hf_location *at = hf_log_recent(log, offset);
                HF_VEC_PUSH(self->rows, (hf_row){{log->id, offset}, at->handle, at->size});
            }
        }
    }
    free(logs.items);
}

/* Tells each file which logs need it. A checkpoint that failed has noted its rows already. */
static void note_usage(hf_store *store, const hf_row *rows, size_t count) {
    for (size_t i = 0; i < count;) {
        const hf_row *first = &rows[i];
        if (first->handle < store->checkpoint.noted_address) {
            i++;
            continue;
        }
        hf_data_file *file = hf_catalog_find(&store->catalog, first->handle);
        HF_ASSERT(file != NULL);
        hf_extent extent = {.log = first->key.log, .offsets.first = first->key.offset};
        for (; i < count && rows[i].key.log == extent.log && rows[i].handle < file->end; i++) {
            extent.offsets.end = rows[i].key.offset + 1;
            extent.count++;
            extent.bytes += rows[i].size + HF_RECORD_HEAD_SIZE + HF_POSITION_SIZE;
        }
        hf_usage_add(&file->usage, extent, file->id.number);
    }
    store->checkpoint.noted_address = store->applied.address;
}

void hf_checkpoint_encode(hf_store *store, hf_buf *image) {
    hf_buf records = {0};
    store->machine->save(store->machine, &records);
    hf_snapshot snapshot = {store->applied, store->next_file_number, hf_buf_span(&records)};
    hf_snapshot_encode(image, &snapshot, &store->catalog, &store->logs);
    hf_buf_free(&records);
}

static bool write_index(checkpoint_job *self) {
    bool ok =
        hf_index_write(self->disk, self->rows.items, self->rows.count, &self->index, &self->error);
    if (ok && self->index.row_count > 0) hf_snapshot_add_index(&self->image, &self->index);
    return ok;
}

static void write_checkpoint(hf_job *job) {
    checkpoint_job *self = HF_CONTAINER(job, checkpoint_job, job);
    self->ok = write_index(self) && hf_snapshot_write(self->disk, &self->image, &self->error);
    if (self->ok || self->error.code != HF_ERR_FULL) return;
    /* Recovery removes whatever stays. */
    hf_error ignored;
    self->disk->remove(self->disk, HF_CHECKPOINT_DRAFT_NAME, &ignored);
    hf_file_remove(self->disk, (hf_file_id){HF_FILE_INDEX, self->index.number}, &ignored);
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
    if (self->ok) {
        if (self->index.row_count > 0) {
            HF_VEC_PUSH(store->catalog.indexes, self->index);
            hf_store_catalog_changed(store);
            store->compaction.wanted = true;
        }
        hf_logs_indexed(&store->logs, self->address);
        state->address = self->address;
        state->version = self->version;
        state->size = self->image.size;
        store->stats.checkpoint_count++;
    }
    free(self->rows.items);
    hf_buf_free(&self->image);
    free(self);
}

void hf_checkpoint_turn(hf_store *store) {
    hf_checkpoint_state *state = &store->checkpoint;
    if (state->running || !(state->wanted || (!state->starved && hf_checkpoint_lag(store) > 0)))
        return;
    checkpoint_job *self = hf_alloc(sizeof *self);
    self->job = (hf_job){.run = write_checkpoint, .done = checkpoint_written};
    self->store = store;
    self->disk = store->disk;
    self->index.number = store->next_file_number++;
    collect_rows(store, self);
    note_usage(store, self->rows.items, self->rows.count);
    retire_dead_files(store);
    hf_checkpoint_encode(store, &self->image);
    self->address = store->applied.address;
    self->version = store->catalog_version;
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
