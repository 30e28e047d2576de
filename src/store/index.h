/* index.h: a sealed file with some of one table's rows: a B-tree written once, leaves first, with
 * its root last. Every call blocks.
 *
 *   block:  crc u32 | level u16 | rows u16 | file number u64 | block number u64 | rows
 *
 * Above the leaves, a row is a child's last key and its block number. */
#pragma once

#include "store/row.h"

typedef struct {
    uint64_t number;
    hf_table table;
    uint64_t block_count, row_count;
    hf_key first, last;
    uint64_t mean_third; /* Of ids: the time at which about half have expired. */
    bool damaged;        /* Not stored. Merges leave it alone. */
} hf_index;

typedef struct hf_index_writer hf_index_writer;

/* Creates the file with the first full write. */
hf_index_writer *hf_index_writer_create(hf_disk *disk, uint64_t number, hf_table table);
/* Encoded rows come in ascending order. A repeat of the last key is left out. */
bool hf_index_writer_add(hf_index_writer *writer, const uint8_t *row, hf_error *error);
/* Syncs the file, but not its name. With no rows there is no file. */
bool hf_index_writer_finish(hf_index_writer *writer, hf_index *index, hf_error *error);
void hf_index_writer_destroy(hf_index_writer *writer);
/* All four in one, for encoded rows in memory. `index` comes with its number and table. */
bool hf_index_write(hf_disk *disk, hf_span rows, hf_index *index, hf_error *error);

/* Moves forward only. Zero it, set `disk` and `index`, and close `file` afterwards. */
typedef struct {
    hf_disk *disk;
    hf_index index;
    bool ended;
    hf_key key; /* Where it stands, unless ended. */
    const uint8_t *row;

    hf_file file;
    uint64_t block_number;
    size_t slot, row_count, row_size;
    uint8_t block[HF_DISK_BLOCK];
} hf_index_cursor;

/* Goes to the first row at or after `key`. */
bool hf_index_seek(hf_index_cursor *cursor, hf_key key, hf_error *error);
bool hf_index_next(hf_index_cursor *cursor, hf_error *error);
/* After either has failed: goes on to the next sound leaf, or ends if the file cannot be read. */
void hf_index_pass_damage(hf_index_cursor *cursor);
/* Reads one block and checks it, for a caller that goes through them all and seeks nothing. */
bool hf_index_load_block(hf_index_cursor *cursor, uint64_t number, hf_error *error);
/* After that has failed: whether the file is missing, or ends before the block. */
static inline bool hf_index_block_is_absent(const hf_index_cursor *cursor, uint64_t number) {
    return cursor->file.disk == NULL || cursor->block_number != number;
}

/* Several indexes of one table, read as one. */
typedef struct {
    hf_index_cursor *cursors;
    size_t count;
    hf_index_cursor *least; /* Where it stands; NULL at the end. After a failure, what failed. */
    hf_key runner_up;       /* The least key of the others. */
} hf_index_union;

/* Stands on the first row at or after `from`. Close it after a failure too. */
bool hf_index_union_open(hf_index_union *all, hf_disk *disk, const hf_index *indexes, size_t count,
                         hf_key from, hf_error *error);
bool hf_index_union_next(hf_index_union *all, hf_error *error);
void hf_index_union_close(hf_index_union *all);
