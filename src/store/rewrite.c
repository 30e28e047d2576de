#include "store/rewrite.h"

#include "store/pack.h"
#include "store/scan.h"

static bool may_go_on(const hf_rewrite *rewrite, hf_error *error) {
    return !atomic_load_explicit(rewrite->give_up, memory_order_relaxed) ||
           hf_fail(error, HF_ERR_FULL, "the broker is stopping");
}

typedef struct {
    hf_rewrite *rewrite;
    hf_pack_writer writer;
    bool output_failed;
} packer;

static bool pack_if_live(void *context, const hf_stored *stored, hf_error *error) {
    packer *self = context;
    bool live = false;
    for (hf_reader positions = hf_reader_of(stored->positions); positions.left > 0;) {
        hf_position at = hf_read_position(&positions);
        if (!hf_liveness_has(&self->rewrite->liveness, at)) continue;
        live = true;
        hf_extent extent = {at.log, {at.offset, at.offset + 1}, 1, stored->whole.size};
        hf_usage_add(&self->writer.packed.usage, extent, self->rewrite->number);
    }
    self->output_failed = !may_go_on(self->rewrite, error) ||
                          (live && !hf_pack_writer_add(&self->writer, stored, error));
    return !self->output_failed;
}

static bool pack_files(hf_rewrite *rewrite, hf_error *error) {
    const hf_data_file *files = rewrite->inputs.files.items;
    size_t count = rewrite->inputs.files.count;
    hf_data_file packed = {
        .id = {HF_FILE_PACK, rewrite->number}, .base = files[0].base, .end = files[count - 1].end};
    packer self = {rewrite, {.disk = rewrite->disk, .packed = packed}, false};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = hf_scan_messages(rewrite->disk, &files[i], pack_if_live, &self, error);
        rewrite->input_failed = !ok && !self.output_failed;
        rewrite->failed_at = i;
    }
    ok = ok && hf_pack_writer_finish(&self.writer, error);
    hf_pack_writer_destroy(&self.writer);
    rewrite->pack = self.writer.packed;
    if (!ok) hf_usage_free(&rewrite->pack.usage);
    return ok;
}

static bool input_failed(hf_rewrite *rewrite, size_t input) {
    rewrite->input_failed = true;
    rewrite->failed_at = input;
    return false;
}

/* Takes each live run from each input in turn: a log's offsets ascend from one to the next. */
static bool merge_rows(hf_rewrite *rewrite, hf_index_cursor *cursors, hf_index_writer *writer,
                       hf_error *error) {
    for (size_t r = 0; r < rewrite->liveness.count; r++) {
        const hf_live_run *run = &rewrite->liveness.items[r];
        hf_position next = {run->log, run->offsets.first};
        hf_position end = {run->log, run->offsets.end};
        for (size_t i = 0; i < rewrite->inputs.indexes.count; i++) {
            hf_index_cursor *cursor = &cursors[i];
            if (!hf_index_seek(cursor, next, error)) return input_failed(rewrite, i);
            while (!cursor->ended && hf_position_compare(cursor->row.key, end) < 0) {
                if (!may_go_on(rewrite, error) ||
                    !hf_index_writer_add(writer, &cursor->row, error)) {
                    return false;
                }
                next.offset = cursor->row.key.offset + 1;
                if (!hf_index_next(cursor, error)) return input_failed(rewrite, i);
            }
        }
    }
    return true;
}

static bool merge_indexes(hf_rewrite *rewrite, hf_error *error) {
    size_t count = rewrite->inputs.indexes.count;
    hf_index_cursor *cursors = hf_alloc(count * sizeof *cursors);
    for (size_t i = 0; i < count; i++) {
        cursors[i].disk = rewrite->disk;
        cursors[i].index = rewrite->inputs.indexes.items[i];
    }
    hf_index_writer *writer = hf_index_writer_create(rewrite->disk, rewrite->number);
    bool ok = merge_rows(rewrite, cursors, writer, error) &&
              hf_index_writer_finish(writer, &rewrite->index, error);
    hf_index_writer_destroy(writer);
    for (size_t i = 0; i < count; i++) hf_file_close(&cursors[i].file);
    free(cursors);
    return ok;
}

bool hf_rewrite_run(hf_rewrite *rewrite, hf_error *error) {
    bool packing = rewrite->inputs.files.count > 0;
    if (packing ? pack_files(rewrite, error) : merge_indexes(rewrite, error)) return true;
    /* Recovery removes whatever stays. */
    hf_error ignored;
    hf_file_remove(rewrite->disk,
                   (hf_file_id){packing ? HF_FILE_PACK : HF_FILE_INDEX, rewrite->number}, &ignored);
    return false;
}
