/* lines.h: order per key. Each key has one holder, the message that is cleared for delivery, out or
 * backing off, and a line of its later ones. Nothing here is recorded: it is worked out from the
 * messages' labels, only as far as consumers need it, and long lines spill to a table. */
#pragma once

#include "broker/state.h"

/* Not 0. */
uint64_t hf_lines_tag(hf_span header);
uint64_t hf_lines_label(const hf_queue *queue, const hf_message *message);

/* The first ready messages that may go out: HF_DONE, HF_EMPTY, HF_UNREADABLE, or HF_AGAIN when the
 * queue will get a turn for it. */
hf_status hf_lines_next(hf_cursor *cursor, hf_range *run);
/* Frees the cursor's lines, so that the next use works them out anew. */
void hf_lines_reset(hf_cursor *cursor);

/* False when some of them went out before their keys were looked at, or an earlier message of
 * their key may have come back since. */
bool hf_lines_hold(const hf_key_lines *lines, hf_range offsets);
void hf_lines_note_ready(hf_key_lines *lines, hf_range offsets);
void hf_lines_note_taken(hf_key_lines *lines, hf_range offsets);
/* Passes on the keys that these messages hold. */
void hf_lines_release(hf_key_lines *lines, const hf_ranges *offsets);
