/* queue.h: queues coming and going: their records, and what applying them does. */
#pragma once

#include "broker/state.h"

/* Deletes each queue in a list of `owned` links. */
void hf_queues_delete_owned(hf_list *owned);
/* Applies a queue's creation with no record in the journal. */
bool hf_queue_restore(hf_broker *broker, uint64_t id, const hf_queue_spec *spec);
void hf_queues_free(hf_broker *broker);

void hf_queues_save(hf_broker *broker, hf_buf *records);
bool hf_apply_queue_create(hf_broker *broker, hf_span payload);
bool hf_apply_queue_delete(hf_broker *broker, hf_span payload);
