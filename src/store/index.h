/* index.h: a sealed file that maps places in logs to messages: a B-tree written once, leaves first,
 * with its root last. Every call blocks.
 *
 *   block:  crc u32 | level u16 | rows u16 | file number u64 | block number u64 | 8 zeros | rows
 *   row:    log u64 | offset u64 | handle u64 | size u64
 *
 * Above the leaves, a row has a child's last key and, in place of the handle, its block number. */
#pragma once

#include "store/record.h"

typedef struct {
    hf_position key;
    uint64_t handle;
    uint64_t size; /* Of the MESSAGE record. */
} hf_row;

typedef struct {
    uint64_t number;
    uint64_t block_count, row_count;
    hf_position first, last;
    bool damaged; /* Not stored. Merges leave it alone. */
} hf_index;

typedef struct hf_index_writer hf_index_writer;

/* Creates the file with the first row. */
hf_index_writer *hf_index_writer_create(hf_disk *disk, uint64_t number);
/* Rows come in ascending order. */
bool hf_index_writer_add(hf_index_writer *writer, const hf_row *row, hf_error *error);
/* Syncs the file, but not its name. With no rows there is no file. */
bool hf_index_writer_finish(hf_index_writer *writer, hf_index *index, hf_error *error);
void hf_index_writer_destroy(hf_index_writer *writer);
/* All four in one, for rows in memory. `index` comes with its number. */
bool hf_index_write(hf_disk *disk, const hf_row *rows, size_t count, hf_index *index,
                    hf_error *error);

/* Moves forward only. Zero it, set `disk` and `index`, and close `file` afterwards. */
typedef struct {
    hf_disk *disk;
    hf_index index;
    bool ended;
    hf_row row; /* Where it stands, unless ended. */

    hf_file file;
    uint64_t block_number;
    size_t slot, row_count;
    uint8_t block[HF_DISK_BLOCK];
} hf_index_cursor;

/* Goes to the first row at or after `key`. */
bool hf_index_seek(hf_index_cursor *cursor, hf_position key, hf_error *error);
bool hf_index_next(hf_index_cursor *cursor, hf_error *error);
/* Reads one block and checks it, for a caller that goes through them all and seeks nothing. */
bool hf_index_load_block(hf_index_cursor *cursor, uint64_t number, hf_error *error);
