/* shedding.h: what a queue lets go of by its rules: what has expired, what is over its limits, and
 * what it has kept for long enough. Each call does a bounded amount, and gives HF_DONE,
 * HF_UNREADABLE, or HF_AGAIN when the queue will get another turn. */
#pragma once

#include "broker/state.h"

/* Must be HF_DONE before anything is taken from `ready` singly. */
hf_status hf_shedding_count_bytes(hf_queue *queue);
/* For a message that is about to be delivered. */
bool hf_shedding_has_expired(const hf_cursor *cursor, uint64_t offset, const hf_location *at,
                             const hf_message *message);
/* Also sets the alarm for what comes next. */
hf_status hf_shedding_expire(hf_queue *queue);
hf_status hf_shedding_trim(hf_queue *queue);
void hf_shedding_release_kept(hf_queue *queue);

static inline bool hf_shedding_exceeds(const hf_rules *rules, hf_amount amount) {
    return amount.count > rules->length_max || amount.bytes > rules->bytes_max;
}
