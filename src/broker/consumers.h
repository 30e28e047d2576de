/* consumers.h: a queue's consumers, and whose turn it is: round robin among the highest priority
 * that has room, or a single active one. */
#pragma once

#include "broker/state.h"

static inline hf_consumer *hf_consumer_of(const hf_link *link) {
    return HF_CONTAINER(link, hf_consumer, link);
}

/* False when it has no room, and so has gone to sleep. */
bool hf_consumer_offer(hf_consumer *consumer, const hf_delivery *delivery);
/* Offers it to the awake ones in turn. False when none takes it. */
bool hf_consumers_offer(hf_queue *queue, const hf_delivery *delivery);
/* Decides anew who is served and who stands by. */
void hf_consumers_elect(hf_queue *queue);

/* For an attached one. */
void hf_consumer_leave(hf_consumer *consumer);
/* These detach, and leave the telling to hf_consumers_tell. */
void hf_consumer_end(hf_consumer *consumer, hf_status why);
void hf_consumers_end(hf_queue *queue, hf_status why);
void hf_consumers_tell(hf_broker *broker);
