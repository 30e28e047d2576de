#include "store/compaction.h"

#include "base/log.h"
#include "store/checkpoint.h"
#include "store/rewrite.h"

enum {
    /* A file that consumers are passing through is about to die by itself. */
    SPARSE_TICKS_MIN = 2,
    PACK_INPUTS_MAX = 16,
    SMALL_PACK_FRACTION = 8, /* Of a segment. */
    MERGE_WIDTH = 8,
    MERGE_INPUTS_MAX = 32,
    REST_TICKS = 5,
};

typedef struct {
    hf_job job;
    hf_store *store;
    hf_rewrite rewrite;

    bool ok;
    hf_error error;
} compaction_job;

void hf_compaction_tick(hf_store *store) {
    for (size_t i = 0; i < store->catalog.files.count; i++) {
        hf_data_file *file = &store->catalog.files.items[i];
        if (!hf_checkpoint_settled(store, file)) continue;
        uint64_t size = file->id.kind == HF_FILE_PACK ? file->directory_at : file->size;
        bool sparse = hf_checkpoint_live_bytes(store, file) <= size / 2;
        file->sparse_ticks =
            sparse ? (uint8_t)hf_min(file->sparse_ticks + 1U, SPARSE_TICKS_MIN) : 0;
    }
    hf_compaction_state *state = &store->compaction;
    state->rest_ticks -= state->rest_ticks > 0;
    for (hf_table table = 0; table < HF_TABLE_COUNT; table++)
        state->look_for_dead_rows[table] = true;
    state->wanted = true;
}

static bool may_pack(const hf_store *store, const hf_data_file *file) {
    return hf_checkpoint_settled(store, file) && !file->damaged;
}

static bool is_sparse(const hf_store *store, const hf_data_file *file) {
    return may_pack(store, file) && file->sparse_ticks == SPARSE_TICKS_MIN;
}

/* Small packs join their neighbours' compaction, so that they do not pile up. */
static bool is_small(const hf_store *store, const hf_data_file *file) {
    return may_pack(store, file) && file->id.kind == HF_FILE_PACK &&
           file->directory_at < store->sizes.segment_size / SMALL_PACK_FRACTION;
}

/* What an output may take. Its inputs go only after a checkpoint, which must still fit. */
static uint64_t room(const hf_store *store) {
    uint64_t checkpoint = hf_checkpoint_room_needed(store);
    return (store->stats.disk_available - hf_min(checkpoint, store->stats.disk_available)) / 2;
}

static bool choose_files(hf_store *store, hf_catalog *inputs) {
    hf_data_file *files = store->catalog.files.items;
    size_t count = store->catalog.files.count;
    size_t first = 0;
    while (first < count && !is_sparse(store, &files[first])) first++;
    if (first == count || hf_checkpoint_live_bytes(store, &files[first]) > room(store))
        return false;
    if (first > 0 && is_small(store, &files[first - 1])) first--;

    uint64_t size_max = hf_min(store->sizes.segment_size, room(store));
    uint64_t size = 0;
    size_t end = first;
    bool any_sparse = false;
    for (; end < count && end - first < PACK_INPUTS_MAX; end++) {
        bool sparse = is_sparse(store, &files[end]);
        if (!sparse && !is_small(store, &files[end])) break;
        size += hf_checkpoint_live_bytes(store, &files[end]);
        if (any_sparse && size > size_max) break;
        any_sparse |= sparse;
    }
    for (size_t i = first; i < end; i++) {
        files[i].compacting = true;
        hf_data_file input = files[i];
        input.usage = (hf_usage){0};
        HF_VEC_PUSH(inputs->files, input);
    }
    return true;
}

/* Of a table's sound indexes, the first of those to merge: the newest once they outweigh the one
 * before them several times, so that a row is rewritten a logarithmic number of times; or all of
 * them, once half of the rows are dead. */
static size_t first_to_merge(const hf_store *store, const hf_index *indexes, size_t count) {
    size_t first = count;
    uint64_t rows = 0;
    uint64_t stale_rows = 0;
    for (size_t i = count; i-- > 0;) {
        if (count - i >= MERGE_WIDTH && indexes[i].row_count * (MERGE_WIDTH / 2) <= rows) first = i;
        rows += indexes[i].row_count;
        if (indexes[i].mean_third <= store->time_ms) stale_rows += indexes[i].row_count;
    }
    if (count == 0 || !store->compaction.look_for_dead_rows[indexes[0].table]) return first;
    bool mostly_dead = indexes[0].table == HF_TABLE_IDS ? 2 * stale_rows > rows
                                                        : rows > 2 * store->logs.live_count;
    return mostly_dead ? 0 : first;
}

static bool choose_indexes(hf_store *store, hf_table table, hf_catalog *inputs) {
    for (size_t i = 0; i < store->catalog.indexes.count; i++) {
        const hf_index *index = &store->catalog.indexes.items[i];
        if (index->table != table) continue;
        HF_VEC_PUSH(inputs->indexes, *index);
        if (index->damaged) inputs->indexes.count = 0;
    }
    hf_index *indexes = inputs->indexes.items;
    if (indexes == NULL) return false;
    size_t first = first_to_merge(store, indexes, inputs->indexes.count);
    store->compaction.look_for_dead_rows[table] = false;
    size_t count = hf_min(inputs->indexes.count - first, MERGE_INPUTS_MAX);
    uint64_t kept_rows = 0;
    for (size_t i = 0; i < count; i++) {
        indexes[i] = indexes[first + i];
        kept_rows += indexes[i].row_count;
    }
    if (table == HF_TABLE_OFFSETS) kept_rows = hf_min(kept_rows, store->logs.live_count);
    inputs->indexes.count = kept_rows * hf_row_size(table) > room(store) ? 0 : count;
    return inputs->indexes.count > 0;
}

/* Puts the pack, if there is one, in the place of the inputs. */
static void finish_files(hf_store *store, const compaction_job *self) {
    const hf_rewrite *rewrite = &self->rewrite;
    hf_catalog *catalog = &store->catalog;
    size_t kept = 0;
    size_t input = 0;
    for (size_t i = 0; i < catalog->files.count; i++) {
        hf_data_file file = catalog->files.items[i];
        if (file.compacting && self->ok) {
            hf_usage_free(&file.usage);
            hf_store_retire(store, file.id, file.size);
            if (input++ > 0 || rewrite->pack.size == 0) continue;
            file = rewrite->pack;
        } else if (file.compacting) {
            file.compacting = false;
            file.damaged = input++ == rewrite->failed_at && self->error.code == HF_ERR_DAMAGED;
        }
        catalog->files.items[kept++] = file;
    }
    catalog->files.count = kept;
}

/* Puts the merged index, if there is one, in the place of the first input. */
static void finish_indexes(hf_store *store, const compaction_job *self) {
    const hf_rewrite *rewrite = &self->rewrite;
    hf_catalog *catalog = &store->catalog;
    size_t kept = 0;
    size_t input = 0;
    for (size_t i = 0; i < catalog->indexes.count; i++) {
        hf_index index = catalog->indexes.items[i];
        bool is_input = input < rewrite->inputs.indexes.count &&
                        index.number == rewrite->inputs.indexes.items[input].number;
        if (is_input && self->ok) {
            hf_store_retire(store, (hf_file_id){HF_FILE_INDEX, index.number}, 0);
            if (input++ > 0 || rewrite->index.row_count == 0) continue;
            index = rewrite->index;
        } else if (is_input) {
            index.damaged = input++ == rewrite->failed_at && self->error.code == HF_ERR_DAMAGED;
        }
        catalog->indexes.items[kept++] = index;
    }
    catalog->indexes.count = kept;
}

static void compact(hf_job *job) {
    compaction_job *self = HF_CONTAINER(job, compaction_job, job);
    self->ok = hf_rewrite_run(&self->rewrite, &self->error);
}

static void compacted(hf_job *job) {
    compaction_job *self = HF_CONTAINER(job, compaction_job, job);
    hf_store *store = self->store;
    if (self->rewrite.inputs.files.count > 0) {
        finish_files(store, self);
    } else {
        finish_indexes(store, self);
    }
    store->compaction.running = false;
    store->compaction.wanted = true;
    if (self->ok) {
        store->stats.compaction_count++;
        uint64_t size = self->rewrite.pack.size + self->rewrite.index.block_count * HF_DISK_BLOCK;
        store->stats.disk_available -= hf_min(size, store->stats.disk_available);
        store->checkpoint.wanted |= hf_store_disk_short(store);
    } else if (self->rewrite.input_failed) {
        hf_log(HF_LOG_ERROR, "compaction leaves a file alone: %s", self->error.text);
        store->stats.damage_count++;
    } else if (self->error.code != HF_ERR_FULL) {
        hf_store_fail(store, &self->error);
    }
    if (!self->ok) store->compaction.rest_ticks = REST_TICKS;
    hf_catalog_free(&self->rewrite.inputs);
    hf_liveness_free(&self->rewrite.liveness);
    free(self);
}

void hf_compaction_turn(hf_store *store) {
    hf_compaction_state *state = &store->compaction;
    if (state->running || !state->wanted || state->rest_ticks > 0) return;
    /* On a short disk, the last inputs must be gone before more room is spent. */
    if (hf_store_disk_short(store) && (store->sweep.retired.count > 0 || store->sweep.running))
        return;
    state->wanted = false;
    hf_catalog inputs = {0};
    bool chosen = false;
    for (hf_table table = 0; !chosen && table < HF_TABLE_COUNT; table++)
        chosen = choose_indexes(store, table, &inputs);
    if (!chosen && !choose_files(store, &inputs)) {
        hf_catalog_free(&inputs);
        return;
    }
    compaction_job *self = hf_alloc(sizeof *self);
    self->job = (hf_job){.run = compact, .done = compacted};
    self->store = store;

    self->rewrite = (hf_rewrite){
        .disk = store->disk,
        .give_up = &store->stopping,
        .liveness = hf_logs_liveness(&store->logs),
        .time_ms = store->time_ms,
        .inputs = inputs,
        .number = store->next_file_number++,
    };
    state->running = true;
    store->workers->submit(store->workers, HF_LANE_COMPACTION, &self->job);
}
