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
    for (hf_reader placements = hf_reader_of(stored->placements); placements.left > 0;) {
        hf_position at = hf_read_placement(&placements).position;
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

static bool is_live(hf_rewrite *rewrite, hf_table table, hf_key key) {
    if (table == HF_TABLE_IDS) return key.third > rewrite->time_ms;
    return hf_liveness_has(&rewrite->liveness, hf_key_position(table, key));
}

static bool merge_indexes(hf_rewrite *rewrite, hf_error *error) {
    const hf_index *inputs = rewrite->inputs.indexes.items;
    hf_table table = inputs[0].table;
    hf_index_writer *writer = hf_index_writer_create(rewrite->disk, rewrite->number, table);
    hf_index_union all;
    bool read = hf_index_union_open(&all, rewrite->disk, inputs, rewrite->inputs.indexes.count,
                                    (hf_key){0}, error);
    bool written = true;
    while (read && written && all.least != NULL) {
        written = may_go_on(rewrite, error) && (!is_live(rewrite, table, all.least->key) ||
                                                hf_index_writer_add(writer, all.least->row, error));
        read = !written || hf_index_union_next(&all, error);
    }
    rewrite->input_failed = !read;
    if (!read) rewrite->failed_at = (size_t)(all.least - all.cursors);
    bool ok = read && written && hf_index_writer_finish(writer, &rewrite->index, error);
    hf_index_union_close(&all);
    hf_index_writer_destroy(writer);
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
