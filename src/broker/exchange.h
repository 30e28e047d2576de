/* exchange.h: exchanges and bindings: their records, and what applying them does. */
#pragma once

#include "broker/state.h"

/* The built-in ones are in no record: every start makes them anew, under the same ids. */
void hf_exchanges_add_built_in(hf_broker *broker);
void hf_exchange_propose_delete(hf_exchange *exchange);
/* Works out its rules from its arguments and the policies as they are now. */
void hf_exchange_reconsider(hf_exchange *exchange);
/* Removes a destination's bindings, and the auto-delete exchanges that this leaves with none. */
void hf_bindings_remove(hf_broker *broker, hf_list *inbound);
/* Call before freeing the queues. */
void hf_exchanges_free(hf_broker *broker);

/* Call after saving the queues. */
void hf_exchanges_save(hf_broker *broker, hf_buf *records);
bool hf_apply_exchange_create(hf_broker *broker, hf_span payload);
bool hf_apply_exchange_delete(hf_broker *broker, hf_span payload);
bool hf_apply_bind(hf_broker *broker, hf_span payload);
bool hf_apply_unbind(hf_broker *broker, hf_span payload);
