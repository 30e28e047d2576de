/* cursor.h: which of a queue's messages are ready, settled, or may have been delivered, and the
 * records that make that last. */
#pragma once

#include "broker/state.h"

/* After recovery: all that is unsettled is ready, and below the bound it counts as delivered. */
void hf_cursor_resume(hf_cursor *cursor);
void hf_cursor_free(hf_cursor *cursor);

/* Says whether anyone consumes. While nobody does, the bound falls back to what was delivered. */
void hf_cursor_set_consuming(hf_queue *queue, bool consuming);
/* False when a crash could hide the delivery of `offset`. The queue is activated once it cannot. */
bool hf_cursor_may_deliver(hf_queue *queue, uint64_t offset);
/* These ready messages are out now. */
void hf_cursor_delivered(hf_queue *queue, hf_range offsets);

/* Puts the cursor's settlements, and its bound if that should move, in the journal. */
void hf_cursor_record(hf_queue *queue);
void hf_cursors_record(hf_broker *broker);
/* What hf_cursor_settle_now adds to the journal, at most. */
#define HF_SETTLE_RECORD_SIZE (HF_RECORD_HEAD_SIZE + 24)
/* As hf_settle, but straight into the journal. */
void hf_cursor_settle_now(hf_broker *broker, hf_held held, hf_outcome outcome);

void hf_cursor_save(hf_queue *queue, hf_buf *records);
bool hf_apply_settle(hf_broker *broker, hf_span payload);
bool hf_apply_delivery_bound(hf_broker *broker, hf_span payload);
