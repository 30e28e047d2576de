/* ids.h: the one deduplication window. Ids are rows of a table, behind a filter in memory that
 * spares nearly all new ones the lookup. */
#pragma once

#include "broker/state.h"

#define HF_ID_RECORD_SIZE (HF_RECORD_HEAD_SIZE + HF_KEY_SIZE)

hf_id hf_id_of(uint64_t scope, hf_span text);
/* HF_DONE when it is new, HF_IN_USE when it is in the window, or HF_AGAIN. An answer from the disk
 * is remembered for a few seconds, so that a caller can wait for many. */
hf_status hf_ids_check(hf_broker *broker, hf_id id, hf_waiter *waiter);
/* Goes into the same entry as its message. */
void hf_ids_record(hf_broker *broker, hf_id id, uint64_t window_ms);

void hf_ids_start(hf_broker *broker);
/* Replaces a filter that is full. */
void hf_ids_turn(hf_broker *broker);
/* Gives back memory. */
void hf_ids_tick(hf_broker *broker);
void hf_ids_free(hf_ids *ids);

bool hf_apply_id(hf_broker *broker, hf_span payload);
