/* mover.h: moves dead letters and due delayed messages. The copy and the end of the original go
 * into one entry. A message whose target is missing or full stays, and is tried again. */
#pragma once

#include "broker/state.h"

/* A delayed message that is ready in its holder has come due. */
void hf_mover_release(hf_cursor *cursor, uint64_t offset);
/* True while more releases would lose their order. The holder gets a turn when that may end. */
bool hf_mover_behind(const hf_queue *holder);
/* Moves a bounded number. */
void hf_mover_turn(hf_queue *queue);
/* True while some are on their way, and only a moment from leaving. */
bool hf_mover_busy(const hf_queue *queue);
/* Takes those that lie within `range` out of the mover's hands, and adds them to `taken`. */
void hf_mover_withdraw(hf_cursor *cursor, hf_range range, hf_ranges *taken);
void hf_mover_free(hf_mover *mover);
