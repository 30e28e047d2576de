/* indexes.h: verifies the indexes: each block of every table, and that a reader would find each
 * intact message. Blocks. */
#pragma once

#include "check/report.h"
#include "store/fetch.h"

/* Zeroed but for the first three fields. */
typedef struct {
    hf_disk *disk;
    const hf_catalog *catalog;
    check_report *report;
    bool damaged; /* One of HF_TABLE_OFFSETS is. */
} check_indexes;

/* One log's rows as the data files have them, in constant memory. Starts zeroed. */
typedef struct {
    uint64_t end, digest;
    uint64_t bytes_end; /* Of the last row. */
} check_expected_rows;

/* Offsets must ascend. */
void check_expect_row(check_expected_rows *expected, const hf_row *row);

#define CHECK_BATCH_ROWS ((size_t)16384)

/* Gives the rows of the first live `offsets`, as a reader would find them; on failure, those before
 * the fault. The caller frees them. */
bool check_indexes_locate(const check_indexes *indexes, const hf_message_log *log, hf_range offsets,
                          size_t count_max, hf_rows *rows, hf_error *error);

/* Call this one first. It fails only for a file that cannot be opened. */
bool check_indexes_blocks(check_indexes *indexes, hf_error *error);
void check_indexes_rows(check_indexes *indexes, const hf_message_log *log,
                        check_expected_rows expected);
