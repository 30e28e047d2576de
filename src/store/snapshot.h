/* snapshot.h: the checkpoint file: all that the journal had built up to some entry. It is written
 * twice over, since the topology exists nowhere else once old segments are gone.
 *
 *   copy:     preamble | crc u32 | size u32 | payload | zeros to a whole block
 *   payload:  mark | next file number | terms | data files | logs | machine records str32 |
 *             indexes */
#pragma once

#include "store/catalog.h"
#include "store/journal.h"
#include "store/log.h"

typedef struct {
    hf_journal_mark mark;
    uint64_t next_file_number;
    hf_span machine_records;
} hf_snapshot;

/* Starts a copy in `image`. Indexes may be added until it is written. */
void hf_snapshot_encode(hf_buf *image, const hf_snapshot *snapshot, const hf_catalog *catalog,
                        const hf_logs *logs);
void hf_snapshot_add_index(hf_buf *image, const hf_index *index);
/* Blocks. Leaves the whole file in `image`. Makes the names of the files it lists durable, then
 * replaces the checkpoint. */
bool hf_snapshot_write(hf_disk *disk, hf_buf *image, hf_error *error);

/* Blocks. Fills `catalog` and `logs`; `snapshot` borrows from `image`, which the caller frees.
 * HF_ERR_MISSING when there is no checkpoint. When one copy is damaged it succeeds, and says so in
 * `error`; otherwise success leaves HF_OK there. */
bool hf_snapshot_read(hf_disk *disk, hf_buf *image, hf_snapshot *snapshot, hf_catalog *catalog,
                      hf_logs *logs, hf_error *error);
