/* fate.h: what becomes of a message that leaves its place: gone, kept, retried or dead-lettered.
 * The messages given here are no longer ready, nor out. */
#pragma once

#include "broker/state.h"

/* The shelf for messages that are settled now, as HF_SHELF_KEPT or HF_SHELF_EXPIRED if the queue
 * keeps those. */
hf_shelf_tag hf_fate_settled(const hf_queue *queue, hf_shelf_kind kind);
/* How long the queue keeps what is on such a shelf. */
uint64_t hf_fate_kept_ms(const hf_queue *queue, hf_shelf_kind kind);

void hf_fate_retire(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets);
/* Hands them to the mover or, with nowhere to move them to, drops and counts them. */
void hf_fate_die(hf_cursor *cursor, hf_range offsets, hf_death_reason reason);
static inline bool hf_fate_moves(const hf_queue *queue, hf_death_reason reason) {
    return queue->rules.dead_letter_exchange.data != NULL || reason == HF_DEATH_DELIVERY_LIMIT;
}
