#include "store/index.h"

#define ROW_SIZE ((size_t)32)
#define BLOCK_ROWS (HF_DISK_BLOCK / ROW_SIZE - 1)
#define WRITE_BLOCKS ((size_t)64)
enum {
    LEVELS_MAX = 8
};

static size_t row_offset(size_t slot) {
    return ROW_SIZE * (slot + 1);
}

static hf_row row_at(const uint8_t *block, size_t slot) {
    const uint8_t *at = block + row_offset(slot);
    return (hf_row){
        {hf_load_u64(at), hf_load_u64(at + 8)}, hf_load_u64(at + 16), hf_load_u64(at + 24)};
}

struct hf_index_writer {
    hf_disk *disk;
    hf_file file;
    hf_index index;
    uint8_t *finished; /* Blocks that wait for one write. */
    size_t finished_count;
    size_t level_count;
    struct {
        uint8_t block[HF_DISK_BLOCK];
        size_t row_count;
    } levels[LEVELS_MAX];
};

hf_index_writer *hf_index_writer_create(hf_disk *disk, uint64_t number) {
    hf_index_writer *writer = hf_alloc(sizeof *writer);
    writer->disk = disk;
    writer->index.number = number;
    writer->finished = hf_alloc_aligned(HF_DISK_BLOCK, WRITE_BLOCKS * HF_DISK_BLOCK);
    return writer;
}

void hf_index_writer_destroy(hf_index_writer *writer) {
    hf_file_close(&writer->file);
    free(writer->finished);
    free(writer);
}

static bool write_finished(hf_index_writer *writer, hf_error *error) {
    hf_file_id id = {HF_FILE_INDEX, writer->index.number};
    size_t count = writer->finished_count;
    writer->finished_count = 0;
    return (writer->file.disk != NULL ||
            hf_file_open(writer->disk, id, HF_OPEN_CREATE | HF_OPEN_DIRECT, &writer->file,
                         error)) &&
           writer->disk->write(&writer->file, (writer->index.block_count - count) * HF_DISK_BLOCK,
                               writer->finished, count * HF_DISK_BLOCK, error);
}

static void put_row(hf_index_writer *writer, size_t level, const hf_row *row) {
    HF_ASSERT(level < LEVELS_MAX);
    uint8_t *at = writer->levels[level].block + row_offset(writer->levels[level].row_count++);
    hf_put_u64(hf_put_u64(hf_put_position(at, row->key), row->handle), row->size);
    writer->level_count = hf_max(writer->level_count, level + 1);
}

/* Ends the block at `level` and, unless it is the root, enters it in its parent. */
static bool finish_block(hf_index_writer *writer, size_t level, bool is_root, hf_error *error) {
    if (writer->finished_count == WRITE_BLOCKS && !write_finished(writer, error)) return false;
    size_t row_count = writer->levels[level].row_count;
    uint8_t *block = writer->finished + writer->finished_count++ * HF_DISK_BLOCK;
    memcpy(block, writer->levels[level].block, HF_DISK_BLOCK);
    uint8_t *at = hf_put_u16(hf_put_u16(block + 4, (uint16_t)level), (uint16_t)row_count);
    hf_put_u64(hf_put_u64(at, writer->index.number), writer->index.block_count);
    hf_crc_seal(block, HF_DISK_BLOCK);

    hf_row link = {row_at(block, row_count - 1).key, writer->index.block_count++, 0};
    memset(&writer->levels[level], 0, sizeof writer->levels[level]);
    if (!is_root) put_row(writer, level + 1, &link);
    return true;
}

bool hf_index_writer_add(hf_index_writer *writer, const hf_row *row, hf_error *error) {
    for (size_t level = 0; writer->levels[level].row_count == BLOCK_ROWS; level++) {
        if (!finish_block(writer, level, false, error)) return false;
    }
    if (writer->index.row_count++ == 0) writer->index.first = row->key;
    writer->index.last = row->key;
    put_row(writer, 0, row);
    return true;
}

bool hf_index_writer_finish(hf_index_writer *writer, hf_index *index, hf_error *error) {
    for (size_t level = 0; level < writer->level_count; level++) {
        bool is_root = level + 1 == writer->level_count;
        if (writer->levels[level].row_count > 0 && !finish_block(writer, level, is_root, error)) {
            return false;
        }
    }
    *index = writer->index;
    return index->row_count == 0 ||
           (write_finished(writer, error) && writer->disk->sync(&writer->file, error));
}

bool hf_index_write(hf_disk *disk, const hf_row *rows, size_t count, hf_index *index,
                    hf_error *error) {
    hf_index_writer *writer = hf_index_writer_create(disk, index->number);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) ok = hf_index_writer_add(writer, &rows[i], error);
    ok = ok && hf_index_writer_finish(writer, index, error);
    hf_index_writer_destroy(writer);
    return ok;
}

static bool bad_block(const hf_index_cursor *cursor, hf_error *error) {
    return hf_damaged(error, cursor->file.name, cursor->block_number * HF_DISK_BLOCK,
                      "bad index block");
}

bool hf_index_load_block(hf_index_cursor *cursor, uint64_t number, hf_error *error) {
    hf_file_id id = {HF_FILE_INDEX, cursor->index.number};
    uint8_t *block = cursor->block;
    if ((cursor->file.disk == NULL && !hf_file_open(cursor->disk, id, 0, &cursor->file, error)) ||
        !cursor->disk->read(&cursor->file, number * HF_DISK_BLOCK, block, HF_DISK_BLOCK, error)) {
        return false;
    }
    cursor->block_number = number;
    cursor->slot = 0;
    cursor->row_count = hf_load_u16(block + 6);
    if (!hf_crc_holds(block, HF_DISK_BLOCK) || hf_load_u64(block + 8) != id.number ||
        hf_load_u64(block + 16) != number || cursor->row_count == 0 ||
        cursor->row_count > BLOCK_ROWS) {
        return bad_block(cursor, error);
    }
    return true;
}

static bool at_leaf(const hf_index_cursor *cursor) {
    return hf_load_u16(cursor->block + 4) == 0;
}

/* False when the rest of the block is below `key`. */
static bool seek_in_block(hf_index_cursor *cursor, hf_position key) {
    for (; cursor->slot < cursor->row_count; cursor->slot++) {
        cursor->row = row_at(cursor->block, cursor->slot);
        if (hf_position_compare(cursor->row.key, key) >= 0) return true;
    }
    return false;
}

static bool load_next_leaf(hf_index_cursor *cursor, hf_error *error) {
    do {
        cursor->ended = cursor->block_number + 1 >= cursor->index.block_count;
        if (cursor->ended) return true;
        if (!hf_index_load_block(cursor, cursor->block_number + 1, error)) return false;
    } while (!at_leaf(cursor));
    cursor->row = row_at(cursor->block, 0);
    return true;
}

bool hf_index_seek(hf_index_cursor *cursor, hf_position key, hf_error *error) {
    cursor->ended |= hf_position_compare(key, cursor->index.last) > 0;
    if (cursor->ended || seek_in_block(cursor, key)) return true;
    /* A reader that goes on where it was finds its key in the next leaf. */
    if (cursor->row_count > 0) {
        if (!load_next_leaf(cursor, error)) return false;
        if (cursor->ended || seek_in_block(cursor, key)) return true;
    }
    for (uint64_t number = cursor->index.block_count - 1;; number = cursor->row.handle) {
        if (!hf_index_load_block(cursor, number, error)) return false;
        if (!seek_in_block(cursor, key)) return bad_block(cursor, error);
        if (at_leaf(cursor)) return true;
        if (cursor->row.handle >= number) return bad_block(cursor, error);
    }
}

bool hf_index_next(hf_index_cursor *cursor, hf_error *error) {
    if (++cursor->slot >= cursor->row_count) return load_next_leaf(cursor, error);
    cursor->row = row_at(cursor->block, cursor->slot);
    return true;
}
