/* bound.h: deliveries are not journalled. A cursor records a bound ahead of them, and after a crash
 * all that is unsettled below it counts as delivered before. */
#pragma once

#include "broker/state.h"

/* Says whether anyone consumes. While nobody does, the bound falls back to what was delivered. */
void hf_bound_set_consuming(hf_cursor *cursor, bool consuming);
/* False when a crash could hide the delivery. The queue gets a turn once it cannot. */
static inline bool hf_bound_allows(const hf_cursor *cursor, uint64_t offset) {
    return offset < cursor->usable_bound;
}
/* For a delivery that it did not allow. Record the cursors next. */
void hf_bound_extend(hf_cursor *cursor, uint64_t offset);
void hf_bound_note_delivered(hf_cursor *cursor, uint64_t end);

/* Builds the record that moves the bound, if it should move, and counts on its being proposed. */
bool hf_bound_decide(hf_cursor *cursor);
void hf_bound_save(hf_cursor *cursor, hf_buf *records);
bool hf_bound_apply(hf_cursor *cursor, hf_reader *fields);
