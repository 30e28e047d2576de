/* queue.h: queues coming and going: their records, and what applying them does. */
#pragma once

#include "broker/state.h"

/* `owner` is the id of the session that an exclusive queue goes with, or 0. */
hf_ticket hf_queue_propose(hf_broker *broker, hf_vhost *vhost, uint64_t owner,
                           const hf_queue_spec *spec);
/* Deletes it, at once or as soon as its dead letters have left. */
void hf_queue_dismiss(hf_queue *queue);
/* The same for each queue in a list of `owned` links. */
void hf_queues_dismiss_owned(hf_list *owned);
/* Works out its rules from its arguments and the policies as they are now. */
void hf_queue_reconsider(hf_queue *queue);
/* When the broker starts serving. */
void hf_queue_resume(hf_queue *queue);

/* These two apply a queue's creation with no record in the journal. */
bool hf_queue_restore(hf_broker *broker, uint64_t id, const hf_queue_spec *spec);
/* Finds or makes it. NULL when an ordinary queue has the id. */
hf_queue *hf_queue_open_holder(const hf_exchange *exchange);
/* Leaves their logs open. */
void hf_queues_free(hf_broker *broker);

void hf_queues_save(hf_broker *broker, hf_buf *records);
bool hf_apply_queue_create(hf_broker *broker, hf_span payload);
bool hf_apply_queue_delete(hf_broker *broker, hf_span payload);
