#include "check/indexes.h"

#include <inttypes.h>

void check_expect_row(check_expected_rows *expected, const hf_row *row) {
    /* A sum of bytes means something only against that of the offset before. */
    bool follows = expected->end > 0 && row->key.offset == expected->end;
    const hf_location *at = &row->at;
    uint64_t step = follows ? at->bytes_end - expected->bytes_end : 0;
    const uint64_t fields[] = {row->key.offset, at->handle, at->size, at->body_size,
                               at->time_ms,     at->label,  step};
    for (size_t i = 0; i < HF_COUNT(fields); i++) {
        expected->digest = hf_mix(expected->digest ^ fields[i]);
    }
    expected->end = row->key.offset + 1;
    expected->bytes_end = at->bytes_end;
}

bool check_indexes_locate(const check_indexes *indexes, const hf_message_log *log, hf_range offsets,
                          size_t count_max, hf_rows *rows, hf_error *error) {
    hf_fetch fetch = {.log = log->id, .size_max = SIZE_MAX};
    for (hf_range run = hf_ranges_next(&log->live, offsets.first);
         run.first < hf_min(run.end, offsets.end) && count_max > 0;
         run = hf_ranges_next(&log->live, run.end)) {
        run.end = hf_min(hf_min(run.end, offsets.end), run.first + count_max);
        count_max -= run.end - run.first;
        HF_VEC_PUSH(fetch.offsets, run);
    }
    bool ok = hf_fetch_locate(&fetch, indexes->disk, indexes->catalog, error);
    free(fetch.offsets.items);
    *rows = fetch.rows;
    return ok;
}

static void tell_damage(check_indexes *indexes, hf_table table, const hf_error *damage) {
    indexes->damaged |= table == HF_TABLE_OFFSETS;
    indexes->report->may_stall |= table == HF_TABLE_TIMERS || table == HF_TABLE_LABELS;
    indexes->report->ids_lost |= table == HF_TABLE_IDS;
    check_report_fault(indexes->report, damage);
}

/* A run of bad blocks is one fault, and so is a missing file. */
static bool check_blocks(check_indexes *indexes, hf_index_cursor *cursor, hf_error *error) {
    bool last_was_sound = true;
    for (uint64_t number = 0; number < cursor->index.block_count; number++) {
        bool sound = hf_index_load_block(cursor, number, error);
        if (!sound && error->code != HF_ERR_DAMAGED) return false;
        if (!sound && last_was_sound) tell_damage(indexes, cursor->index.table, error);
        if (hf_index_block_is_absent(cursor, number)) break;
        last_was_sound = sound;
    }
    return true;
}

bool check_indexes_blocks(check_indexes *indexes, hf_error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < indexes->catalog->indexes.count; i++) {
        hf_index_cursor cursor = {.disk = indexes->disk,
                                  .index = indexes->catalog->indexes.items[i]};
        ok = check_blocks(indexes, &cursor, error);
        hf_file_close(&cursor.file);
    }
    return ok;
}

void check_indexes_rows(check_indexes *indexes, const hf_message_log *log,
                        check_expected_rows expected) {
    check_expected_rows found = {0};
    hf_ranges unindexed = {0};
    hf_error error;
    /* After a failure the next is likely, so batches start small again. */
    for (size_t batch = CHECK_BATCH_ROWS; found.end < expected.end;) {
        hf_rows rows = {0};
        bool ok = check_indexes_locate(indexes, log, (hf_range){found.end, expected.end}, batch,
                                       &rows, &error);
        for (size_t i = 0; i < rows.count; i++) check_expect_row(&found, &rows.items[i]);
        free(rows.items);
        batch = ok ? hf_min(2 * batch, CHECK_BATCH_ROWS) : 1;
        if (ok) continue;
        if (!indexes->damaged) tell_damage(indexes, HF_TABLE_OFFSETS, &error);
        uint64_t failed = hf_ranges_next(&log->live, found.end).first;
        hf_ranges_add(&unindexed, (hf_range){failed, failed + 1});
        found.end = failed + 1;
    }
    HF_RANGES_EACH (offsets, &unindexed) check_report_unindexed(indexes->report, log, offsets);
    if (unindexed.size == 0 && found.digest != expected.digest) {
        hf_error_set(&error, HF_ERR_DAMAGED,
                     "the indexes of log %" PRIu64 " point at the wrong messages", log->id);
        tell_damage(indexes, HF_TABLE_OFFSETS, &error);
    }
    hf_ranges_clear(&unindexed);
}
