/* pack.h: the live messages of some compacted files, in order of their handles. Every call blocks.
 *
 *   pack:       (MESSAGE APPEND)* | DIRECTORY | zeros to a whole block
 *   DIRECTORY:  (handle u64 | position u64)*, where each stretch of messages starts */
#pragma once

#include "store/catalog.h"

/* Zero it, set `disk` and `packed.id`, and destroy it afterwards. */
typedef struct {
    hf_disk *disk;
    hf_data_file packed; /* Gets its size and directory. */
    hf_file file;
    hf_buf unwritten, directory;
    uint64_t stretch_end;
} hf_pack_writer;

bool hf_pack_writer_add(hf_pack_writer *writer, const hf_stored *stored, hf_error *error);
/* Syncs the file, but not its name. With no messages there is no file, and the size is 0. */
bool hf_pack_writer_finish(hf_pack_writer *writer, hf_error *error);
void hf_pack_writer_destroy(hf_pack_writer *writer);

/* Starts zeroed. Quickest when handles ascend. */
typedef struct {
    hf_file file;
    uint64_t number;
    hf_buf directory, stretch;
    hf_span stretches;
    uint64_t stretch_end;
    hf_reader unread;                /* Of `stretch`. */
    uint64_t unread_from, unread_to; /* The handles that may be in it. */
} hf_pack_reader;

/* Lends the MESSAGE record, unchecked, until the next call, and tells its position. */
bool hf_pack_read(hf_pack_reader *reader, hf_disk *disk, const hf_data_file *pack, uint64_t handle,
                  hf_span *record, uint64_t *position, hf_error *error);
void hf_pack_reader_close(hf_pack_reader *reader);
