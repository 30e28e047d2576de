#include "store/clone.h"

#include "store/checkpoint.h"
#include "store/snapshot.h"

enum {
    SEGMENT_NUMBER = 1
};

bool hf_clone_start(hf_clone *clone, hf_error *error) {
    hf_disk *disk = clone->disk;
    uint8_t block[HF_DISK_BLOCK];
    hf_segment_header header = {.number = SEGMENT_NUMBER, .base = clone->store->applied.address};
    hf_segment_header_encode(block, &header);
    hf_file file = {0};
    hf_file_id id = {HF_FILE_SEGMENT, SEGMENT_NUMBER};
    bool ok = hf_file_open(disk, id, HF_OPEN_CREATE, &file, error) &&
              disk->sync_folder(disk, error) && disk->write(&file, 0, block, sizeof block, error) &&
              disk->sync(&file, error);
    hf_file_close(&file);
    return ok;
}

static bool finish_pack(hf_clone *clone, hf_error *error) {
    if (clone->pack.packed.size == 0) return true;
    if (!hf_pack_writer_finish(&clone->pack, error)) return false;
    HF_VEC_PUSH(clone->catalog.files, clone->pack.packed);
    hf_pack_writer_destroy(&clone->pack);
    clone->pack = (hf_pack_writer){0};
    return true;
}

static int compare_rows(const void *a, const void *b) {
    return hf_position_compare(((const hf_row *)a)->key, ((const hf_row *)b)->key);
}

static bool finish_index(hf_clone *clone, hf_error *error) {
    size_t count = clone->rows.count;
    if (count == 0) return true;
    clone->rows.count = 0;
    qsort(clone->rows.items, count, sizeof(hf_row), compare_rows);
    hf_index index = {.number = ++clone->last_number};
    if (!hf_index_write(clone->disk, clone->rows.items, count, &index, error)) return false;
    HF_VEC_PUSH(clone->catalog.indexes, index);
    return true;
}

bool hf_clone_add(hf_clone *clone, const hf_stored *stored, const hf_position *live,
                  size_t live_count, hf_error *error) {
    const hf_store_sizes *sizes = &clone->store->sizes;
    hf_data_file *packed = &clone->pack.packed;
    /* Files cover whole blocks of addresses. */
    uint64_t block = hf_block_floor(stored->handle);
    if ((packed->size >= sizes->segment_size && block >= packed->end &&
         !finish_pack(clone, error)) ||
        (clone->rows.count >= sizes->checkpoint_rows && !finish_index(clone, error))) {
        return false;
    }
    if (packed->size == 0) {
        clone->pack.disk = clone->disk;
        *packed = (hf_data_file){.id = {HF_FILE_PACK, ++clone->last_number}, .base = block};
    }
    packed->end = block + HF_DISK_BLOCK;
    for (size_t i = 0; i < live_count; i++) {
        hf_position at = live[i];
        HF_VEC_PUSH(clone->rows, (hf_row){at, stored->handle, stored->message_size});
        hf_extent extent = {at.log, {at.offset, at.offset + 1}, 1, stored->whole.size};
        hf_usage_add(&packed->usage, extent, packed->id.number);
    }
    return hf_pack_writer_add(&clone->pack, stored, error);
}

bool hf_clone_finish(hf_clone *clone, hf_error *error) {
    if (!finish_pack(clone, error) || !finish_index(clone, error)) return false;
    hf_store *store = clone->store;
    hf_data_file segment = {.id = {HF_FILE_SEGMENT, SEGMENT_NUMBER},
                            .base = store->applied.address,
                            .end = HF_OPEN_END,
                            .size = HF_DISK_BLOCK};
    HF_VEC_PUSH(clone->catalog.files, segment);
    hf_catalog_free(&store->catalog);
    store->catalog = clone->catalog;
    clone->catalog = (hf_catalog){0};
    store->next_file_number = clone->last_number + 1;

    hf_buf image = {0};
    hf_checkpoint_encode(store, &image);
    bool ok = hf_snapshot_write(clone->disk, &image, error);
    hf_buf_free(&image);
    return ok;
}

void hf_clone_destroy(hf_clone *clone) {
    hf_usage_free(&clone->pack.packed.usage);
    hf_pack_writer_destroy(&clone->pack);
    hf_catalog_free(&clone->catalog);
    free(clone->rows.items);
}
