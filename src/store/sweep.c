#include "store/sweep.h"

/* Overwriting a written file syncs faster than filling a new one, so a busy journal keeps a few. */
enum {
    BUSY_SPARES_MAX = 6
};

typedef struct {
    uint64_t segment; /* 0 to make a new file. */
    uint64_t spare;   /* 0 once that has failed. */
} new_spare;

typedef struct {
    hf_job job;
    hf_store *store;
    hf_disk *disk;
    size_t segment_size;
    hf_file_ids removals;
    HF_VEC(new_spare) spares;
    bool sync_hint;
    hf_disk_space space;
    bool ok;
    hf_error error;
} sweep_job;

static bool make_spare(sweep_job *self, new_spare *wanted) {
    hf_disk *disk = self->disk;
    hf_file_id spare = {HF_FILE_SPARE, wanted->spare};
    hf_file_id segment = {HF_FILE_SEGMENT, wanted->segment};
    bool ok = false;
    if (wanted->segment != 0) {
        hf_file_name from = hf_file_name_of(segment);
        hf_file_name to = hf_file_name_of(spare);
        ok = disk->rename(disk, from.text, to.text, &self->error);
    } else {
        hf_file file = {0};
        ok = hf_file_open(disk, spare, HF_OPEN_CREATE, &file, &self->error) &&
             disk->allocate(&file, self->segment_size, &self->error);
        hf_file_close(&file);
    }
    if (ok || self->error.code != HF_ERR_FULL) return ok;
    wanted->spare = 0;
    return hf_file_remove(disk, wanted->segment != 0 ? segment : spare, &self->error);
}

static bool sync_hint(sweep_job *self) {
    hf_file file = {0};
    bool ok = self->disk->open(self->disk, HF_SYNCED_NAME, HF_OPEN_WRITE, &file, &self->error)
                  ? self->disk->sync(&file, &self->error)
                  : self->error.code == HF_ERR_MISSING;
    hf_file_close(&file);
    return ok;
}

static void sweep(hf_job *job) {
    sweep_job *self = HF_CONTAINER(job, sweep_job, job);
    hf_disk *disk = self->disk;
    bool ok = true;
    for (size_t i = 0; ok && i < self->removals.count; i++) {
        ok = hf_file_remove(disk, self->removals.items[i], &self->error);
    }
    for (size_t i = 0; ok && i < self->spares.count; i++)
        ok = make_spare(self, &self->spares.items[i]);
    /* Syncing the folder also makes the file system count what was removed as free. */
    bool names_changed = self->removals.count + self->spares.count > 0;
    self->ok = ok && (!self->sync_hint || sync_hint(self)) &&
               (!names_changed || disk->sync_folder(disk, &self->error)) &&
               disk->space(disk, &self->space, &self->error);
}

static void swept(hf_job *job) {
    sweep_job *self = HF_CONTAINER(job, sweep_job, job);
    hf_store *store = self->store;
    store->sweep.running = false;
    if (self->ok) {
        store->stats.disk_available = self->space.available;
        for (size_t i = 0; i < self->spares.count; i++) {
            new_spare made = self->spares.items[i];
            if (made.spare != 0)
                HF_VEC_PUSH(store->sweep.spares, (hf_spare){made.spare, made.segment != 0});
        }
    } else {
        hf_store_fail(store, &self->error);
    }
    free(self->removals.items);
    free(self->spares.items);
    free(self);
}

static size_t spares_wanted(const hf_store *store) {
    if (store->checkpoint.starved) return 0;
    return store->idle || store->stopping || hf_store_disk_short(store) ? 1 : BUSY_SPARES_MAX;
}

static bool is_pinned(const hf_store *store, hf_retired_file file) {
    HF_LIST_EACH (link, &store->reads.pins) {
        const hf_read_pin *pin = HF_CONTAINER(link, hf_read_pin, link);
        if (pin->version >= file.version) break;
        if (file.id.number < (file.id.kind == HF_FILE_SEGMENT ? pin->segment_end : pin->file_end))
            return true;
    }
    return false;
}

static void plan(hf_store *store, sweep_job *self) {
    hf_sweep_state *state = &store->sweep;
    size_t wanted = spares_wanted(store);
    while (state->spares.count > wanted) {
        HF_VEC_PUSH(self->removals,
                    (hf_file_id){HF_FILE_SPARE, state->spares.items[--state->spares.count].number});
    }
    size_t kept = 0;
    for (size_t i = 0; i < state->retired.count; i++) {
        hf_retired_file file = state->retired.items[i];
        if (file.version > store->checkpoint.version || is_pinned(store, file)) {
            state->retired.items[kept++] = file;
        } else if (file.id.kind == HF_FILE_SEGMENT && file.size == self->segment_size &&
                   state->spares.count + self->spares.count < wanted) {
            HF_VEC_PUSH(self->spares, (new_spare){file.id.number, store->next_file_number++});
        } else {
            HF_VEC_PUSH(self->removals, file.id);
        }
    }
    state->retired.count = kept;
    /* A running write has borrowed one, and most likely brings it back. */
    bool has_spare = state->spares.count + self->spares.count > 0 || state->spare_lent;
    if (!has_spare && wanted > 0 && store->stats.disk_available > 2 * self->segment_size) {
        HF_VEC_PUSH(self->spares, (new_spare){0, store->next_file_number++});
    }
}

void hf_sweep_turn(hf_store *store) {
    hf_sweep_state *state = &store->sweep;
    if (state->running || !state->wanted) return;
    sweep_job *self = hf_alloc(sizeof *self);
    self->job = (hf_job){.run = sweep, .done = swept};
    self->store = store;
    self->disk = store->disk;
    self->segment_size = store->sizes.segment_size;
    self->sync_hint = state->hint_synced_at != store->synced.address;
    state->hint_synced_at = store->synced.address;
    plan(store, self);
    state->running = true;
    state->wanted = false;
    store->workers->submit(store->workers, HF_LANE_CHECKPOINT, &self->job);
}
