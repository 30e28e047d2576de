/* timers.h: the one service for what must happen to a single message at a set time. Timers are rows
 * of a table, added when a record is applied, and only the nearest are in memory.
 *
 * Firing is not recorded. After a restart a timer fires again if its message is still there, so
 * each action checks that it is still called for. */
#pragma once

#include "broker/state.h"

/* For `apply`: sets the timer that a new message needs, if any. */
void hf_timers_note_message(hf_cursor *cursor, uint64_t offset, uint64_t time_ms, uint64_t label,
                            hf_span notes);
/* For `apply`. `failure` is the value of its shelf. */
void hf_timers_note_back_off(hf_cursor *cursor, uint64_t offset, uint64_t failure, uint64_t due_ms);
/* For a live message whose timers may be lost. A back-off ends at once. */
void hf_timers_restore(hf_cursor *cursor, uint64_t offset, const hf_stored *stored);

/* Fires a bounded number of those that are due, and reads on in the table. */
void hf_timers_turn(hf_broker *broker);
/* When to call hf_timers_turn, unless a job ends first. */
uint64_t hf_timers_next(const hf_broker *broker);
void hf_timers_free(hf_timers *timers);
