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

/* Keys are big-endian. */
static int compare_rows(const void *a, const void *b) {
    return memcmp(a, b, HF_KEY_SIZE);
}

static bool add_index(hf_clone *clone, hf_table table, hf_buf *rows, hf_error *error) {
    if (rows->size == 0) return true;
    qsort(rows->data, rows->size / hf_row_size(table), hf_row_size(table), compare_rows);
    hf_index index = {.number = ++clone->last_number, .table = table};
    if (!hf_index_write(clone->disk, hf_buf_span(rows), &index, error)) return false;
    HF_VEC_PUSH(clone->catalog.indexes, index);
    rows->size = 0;
    return true;
}

/* Writes out each table that has at least `count_min` rows in memory. */
static bool finish_indexes(hf_clone *clone, size_t count_min, hf_error *error) {
    bool ok = clone->offsets.size < count_min * HF_ROW_SIZE ||
              add_index(clone, HF_TABLE_OFFSETS, &clone->offsets, error);
    for (hf_table table = 0; ok && table < HF_TABLE_COUNT; table++) {
        hf_memtable *newest = &clone->store->tables[table].newest;
        if (newest->rows.count < count_min) continue;
        hf_buf rows = {0};
        for (size_t i = 0; i < newest->rows.count; i++) {
            hf_put_key(hf_buf_extend(&rows, HF_KEY_SIZE), newest->rows.items[i]);
        }
        hf_memtable_clear(newest);
        ok = add_index(clone, table, &rows, error);
        hf_buf_free(&rows);
    }
    return ok;
}

bool hf_clone_add(hf_clone *clone, const hf_stored *stored, const hf_placement *live,
                  size_t live_count, hf_error *error) {
    const hf_store_sizes *sizes = &clone->store->sizes;
    hf_data_file *packed = &clone->pack.packed;
    /* Files cover whole blocks of addresses. */
    uint64_t block = hf_block_floor(stored->handle);
    if ((packed->size >= sizes->segment_size && block >= packed->end &&
         !finish_pack(clone, error)) ||
        !finish_indexes(clone, sizes->checkpoint_rows, error)) {
        return false;
    }
    if (packed->size == 0) {
        clone->pack.disk = clone->disk;
        *packed = (hf_data_file){.id = {HF_FILE_PACK, ++clone->last_number}, .base = block};
    }
    packed->end = block + HF_DISK_BLOCK;
    for (size_t i = 0; i < live_count; i++) {
        hf_position at = live[i].position;
        hf_message_log *log = hf_logs_find(&clone->store->logs, at.log);
        /* The sums go on from wherever they stand: only their differences count. */
        log->bytes_next = log->bytes_end += stored->message.body.size;
        hf_row row = {at, hf_location_of(stored, live[i].label, log->bytes_end)};
        hf_row_encode(hf_buf_extend(&clone->offsets, HF_ROW_SIZE), &row);
        hf_extent extent = {at.log, {at.offset, at.offset + 1}, 1, stored->whole.size};
        hf_usage_add(&packed->usage, extent, packed->id.number);
    }
    return hf_pack_writer_add(&clone->pack, stored, error);
}

static bool copy_leaves(hf_index_cursor *cursor, hf_index_writer *writer, hf_error *error) {
    for (uint64_t number = 0; number < cursor->index.block_count; number++) {
        if (!hf_index_load_block(cursor, number, error)) {
            if (error->code != HF_ERR_DAMAGED) return false;
            if (hf_index_block_is_absent(cursor, number)) break;
        } else if (cursor->row_size == HF_KEY_SIZE) {
            for (size_t i = 0; i < cursor->row_count; i++) {
                if (!hf_index_writer_add(writer, cursor->row + i * HF_KEY_SIZE, error))
                    return false;
            }
        }
    }
    return true;
}

bool hf_clone_add_ids(hf_clone *clone, const hf_index *ids, hf_error *error) {
    hf_index_cursor cursor = {.disk = clone->store->disk, .index = *ids};
    hf_index_writer *writer = hf_index_writer_create(clone->disk, ++clone->last_number, ids->table);
    hf_index copy;
    bool ok = copy_leaves(&cursor, writer, error) && hf_index_writer_finish(writer, &copy, error);
    if (ok && copy.row_count > 0) HF_VEC_PUSH(clone->catalog.indexes, copy);
    hf_index_writer_destroy(writer);
    hf_file_close(&cursor.file);
    return ok;
}

bool hf_clone_finish(hf_clone *clone, hf_error *error) {
    if (!finish_pack(clone, error) || !finish_indexes(clone, 1, error)) return false;
    hf_store *store = clone->store;
    hf_data_file segment = {.id = {HF_FILE_SEGMENT, SEGMENT_NUMBER},
                            .base = store->applied.address,
                            .end = HF_OPEN_END,
                            .size = HF_DISK_BLOCK,
                            .first_index = store->applied.index + 1};
    HF_VEC_PUSH(clone->catalog.files, segment);
    hf_catalog_free(&store->catalog);
    store->catalog = clone->catalog;
    clone->catalog = (hf_catalog){0};
    hf_catalog_note_term(&store->catalog, store->applied.index, store->applied.term);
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
    hf_buf_free(&clone->offsets);
}
