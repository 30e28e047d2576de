/* shelving.h: how what becomes of messages gets into the journal, and what applying that does.
 * Nobody waits for most of it, so it is staged, and rides with the next write. */
#pragma once

#include "broker/state.h"

/* Replaces what was staged for these messages. */
void hf_shelving_stage(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets);
/* Proposes all that is staged, and the bounds that should move, for one entry with room for
 * `more_size` bytes after them. Returns a ticket that covers them. */
hf_ticket hf_shelving_record(hf_broker *broker, size_t more_size);

#define HF_SHELVE_ONE_SIZE (HF_RECORD_HEAD_SIZE + 49)
/* Proposes one message's record at once. */
void hf_shelving_record_one(hf_cursor *cursor, hf_shelf_tag tag, uint64_t offset);

void hf_shelving_save(hf_cursor *cursor, hf_buf *records);
bool hf_shelving_apply(hf_cursor *cursor, hf_reader *fields);
