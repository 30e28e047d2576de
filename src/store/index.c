#include "store/index.h"

#define BLOCK_HEAD_SIZE ((size_t)24)
#define LINK_SIZE (HF_KEY_SIZE + 8)
#define WRITE_BLOCKS ((size_t)64)
enum {
    LEVELS_MAX = 8
};

static size_t row_size_at(hf_table table, size_t level) {
    return level == 0 ? hf_row_size(table) : LINK_SIZE;
}

static size_t rows_per_block(size_t row_size) {
    return (HF_DISK_BLOCK - BLOCK_HEAD_SIZE) / row_size;
}

static hf_key key_of(const uint8_t *row) {
    return (hf_key){hf_load_u64(row), hf_load_u64(row + 8), hf_load_u64(row + 16)};
}

typedef struct {
    uint8_t block[HF_DISK_BLOCK];
    size_t filled; /* After the head. */
} open_block;

struct hf_index_writer {
    hf_disk *disk;
    hf_file file;
    hf_index index;
    double third_sum;
    size_t finished_count;
    size_t level_count;
    open_block levels[LEVELS_MAX];
    uint8_t *finished; /* Blocks that wait for one write: the aligned part of `room`. */
    uint8_t room[(WRITE_BLOCKS + 1) * HF_DISK_BLOCK];
};

hf_index_writer *hf_index_writer_create(hf_disk *disk, uint64_t number, hf_table table) {
    hf_index_writer *writer = hf_alloc(sizeof *writer);
    writer->disk = disk;
    writer->index = (hf_index){.number = number, .table = table};
    writer->finished = hf_block_align(writer->room);
    return writer;
}

void hf_index_writer_destroy(hf_index_writer *writer) {
    hf_file_close(&writer->file);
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

static uint8_t *add_row(hf_index_writer *writer, size_t level) {
    HF_ASSERT(level < LEVELS_MAX);
    open_block *open = &writer->levels[level];
    uint8_t *row = open->block + BLOCK_HEAD_SIZE + open->filled;
    open->filled += row_size_at(writer->index.table, level);
    writer->level_count = hf_max(writer->level_count, level + 1);
    return row;
}

static bool is_full(const hf_index_writer *writer, size_t level) {
    return BLOCK_HEAD_SIZE + writer->levels[level].filled +
               row_size_at(writer->index.table, level) >
           HF_DISK_BLOCK;
}

/* Ends the block at `level` and, unless it is the root, enters it in its parent. */
static bool finish_block(hf_index_writer *writer, size_t level, bool is_root, hf_error *error) {
    if (writer->finished_count == WRITE_BLOCKS && !write_finished(writer, error)) return false;
    open_block *open = &writer->levels[level];
    size_t row_size = row_size_at(writer->index.table, level);
    size_t size = BLOCK_HEAD_SIZE + open->filled;
    uint8_t *block = writer->finished + writer->finished_count++ * HF_DISK_BLOCK;
    memset(hf_put_bytes(block, open->block, size), 0, HF_DISK_BLOCK - size);
    uint8_t *at =
        hf_put_u16(hf_put_u16(block + 4, (uint16_t)level), (uint16_t)(open->filled / row_size));
    hf_put_u64(hf_put_u64(at, writer->index.number), writer->index.block_count);
    hf_crc_seal(block, HF_DISK_BLOCK);

    if (!is_root) {
        hf_put_u64(hf_put_bytes(add_row(writer, level + 1), block + size - row_size, HF_KEY_SIZE),
                   writer->index.block_count);
    }
    writer->index.block_count++;
    open->filled = 0;
    return true;
}

bool hf_index_writer_add(hf_index_writer *writer, const uint8_t *row, hf_error *error) {
    hf_index *index = &writer->index;
    hf_key key = key_of(row);
    if (index->row_count > 0 && hf_key_compare(key, index->last) == 0) return true;
    for (size_t level = 0; is_full(writer, level); level++) {
        if (!finish_block(writer, level, false, error)) return false;
    }
    if (index->row_count++ == 0) index->first = key;
    index->last = key;
    writer->third_sum += (double)(key.third & INT64_MAX);
    memcpy(add_row(writer, 0), row, hf_row_size(index->table));
    return true;
}

bool hf_index_writer_finish(hf_index_writer *writer, hf_index *index, hf_error *error) {
    for (size_t level = 0; level < writer->level_count; level++) {
        bool is_root = level + 1 == writer->level_count;
        if (writer->levels[level].filled > 0 && !finish_block(writer, level, is_root, error)) {
            return false;
        }
    }
    *index = writer->index;
    if (index->row_count == 0) return true;
    index->mean_third = (uint64_t)(writer->third_sum / (double)index->row_count);
    return write_finished(writer, error) && writer->disk->sync(&writer->file, error);
}

bool hf_index_write(hf_disk *disk, hf_span rows, hf_index *index, hf_error *error) {
    if (rows.size == 0) return true;
    hf_index_writer *writer = hf_index_writer_create(disk, index->number, index->table);
    bool ok = true;
    for (size_t at = 0; ok && at < rows.size; at += hf_row_size(index->table)) {
        ok = hf_index_writer_add(writer, rows.data + at, error);
    }
    ok = ok && hf_index_writer_finish(writer, index, error);
    hf_index_writer_destroy(writer);
    return ok;
}

static bool bad_block(const hf_index_cursor *cursor, hf_error *error) {
    return hf_damaged(error, cursor->file.name, cursor->block_number * HF_DISK_BLOCK,
                      "bad index block");
}

static void stand_on(hf_index_cursor *cursor, size_t slot) {
    cursor->slot = slot;
    cursor->row = cursor->block + BLOCK_HEAD_SIZE + slot * cursor->row_size;
    cursor->key = key_of(cursor->row);
}

static size_t level_of(const hf_index_cursor *cursor) {
    return hf_load_u16(cursor->block + 4);
}

bool hf_index_load_block(hf_index_cursor *cursor, uint64_t number, hf_error *error) {
    hf_file_id id = {HF_FILE_INDEX, cursor->index.number};
    uint8_t *block = cursor->block;
    if ((cursor->file.disk == NULL && !hf_file_open(cursor->disk, id, 0, &cursor->file, error)) ||
        !cursor->disk->read(&cursor->file, number * HF_DISK_BLOCK, block, HF_DISK_BLOCK, error)) {
        return false;
    }
    cursor->block_number = number;
    cursor->row_count = hf_load_u16(block + 6);
    cursor->row_size = row_size_at(cursor->index.table, level_of(cursor));
    stand_on(cursor, 0);
    if (!hf_crc_holds(block, HF_DISK_BLOCK) || hf_load_u64(block + 8) != id.number ||
        hf_load_u64(block + 16) != number || cursor->row_count == 0 ||
        cursor->row_count > rows_per_block(cursor->row_size)) {
        return bad_block(cursor, error);
    }
    return true;
}

/* False when the rest of the block is below `key`. Steps double, since the key is mostly near. */
static bool seek_in_block(hf_index_cursor *cursor, hf_key key) {
    const uint8_t *rows = cursor->block + BLOCK_HEAD_SIZE;
    size_t low = cursor->slot;
    size_t high = cursor->row_count;
    for (size_t step = 0; low < high; step = 2 * step + 1) {
        size_t probe = hf_min(low + step, (low + high) / 2);
        if (hf_key_compare(key_of(rows + probe * cursor->row_size), key) >= 0) {
            high = probe;
        } else {
            low = probe + 1;
        }
    }
    if (low == cursor->row_count) return false;
    stand_on(cursor, low);
    return true;
}

static bool load_next_leaf(hf_index_cursor *cursor, hf_error *error) {
    do {
        cursor->ended = cursor->block_number + 1 >= cursor->index.block_count;
        if (cursor->ended) return true;
        if (!hf_index_load_block(cursor, cursor->block_number + 1, error)) return false;
    } while (level_of(cursor) > 0);
    return true;
}

bool hf_index_seek(hf_index_cursor *cursor, hf_key key, hf_error *error) {
    cursor->ended |= hf_key_compare(key, cursor->index.last) > 0;
    if (cursor->ended || seek_in_block(cursor, key)) return true;
    /* A reader that goes on where it was finds its key in the next leaf. */
    if (cursor->row_count > 0 && cursor->slot + 1 == cursor->row_count) {
        if (!load_next_leaf(cursor, error)) return false;
        if (cursor->ended || seek_in_block(cursor, key)) return true;
    }
    for (uint64_t number = cursor->index.block_count - 1;;) {
        if (!hf_index_load_block(cursor, number, error)) return false;
        if (!seek_in_block(cursor, key)) return bad_block(cursor, error);
        if (level_of(cursor) == 0) return true;
        uint64_t child = hf_load_u64(cursor->row + HF_KEY_SIZE);
        if (child >= number) return bad_block(cursor, error);
        number = child;
    }
}

bool hf_index_next(hf_index_cursor *cursor, hf_error *error) {
    if (cursor->slot + 1 >= cursor->row_count) return load_next_leaf(cursor, error);
    stand_on(cursor, cursor->slot + 1);
    return true;
}

void hf_index_pass_damage(hf_index_cursor *cursor) {
    hf_error error;
    for (uint64_t failed = cursor->block_number; !load_next_leaf(cursor, &error);
         failed = cursor->block_number) {
        cursor->ended = cursor->block_number == failed;
        if (cursor->ended) return;
    }
}

static void find_least(hf_index_union *all) {
    all->least = NULL;
    all->runner_up = HF_KEY_MAX;
    for (hf_index_cursor *cursor = all->cursors; cursor < all->cursors + all->count; cursor++) {
        if (cursor->ended || hf_key_compare(cursor->key, all->runner_up) > 0) continue;
        bool leads = all->least == NULL || hf_key_compare(cursor->key, all->least->key) < 0;
        if (all->least != NULL) all->runner_up = leads ? all->least->key : cursor->key;
        if (leads) all->least = cursor;
    }
}

bool hf_index_union_open(hf_index_union *all, hf_disk *disk, const hf_index *indexes, size_t count,
                         hf_key from, hf_error *error) {
    *all = (hf_index_union){.cursors = hf_alloc(count * sizeof *all->cursors), .count = count};
    for (size_t i = 0; i < count; i++) {
        all->least = &all->cursors[i];
        all->least->disk = disk;
        all->least->index = indexes[i];
        if (!hf_index_seek(all->least, from, error)) return false;
    }
    find_least(all);
    return true;
}

bool hf_index_union_next(hf_index_union *all, hf_error *error) {
    if (!hf_index_next(all->least, error)) return false;
    if (all->least->ended || hf_key_compare(all->least->key, all->runner_up) > 0) find_least(all);
    return true;
}

void hf_index_union_close(hf_index_union *all) {
    for (size_t i = 0; i < all->count; i++) hf_file_close(&all->cursors[i].file);
    free(all->cursors);
}
