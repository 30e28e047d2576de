/* dispatch.h: offers ready messages to consumers: round robin among the highest priority that has
 * room. */
#pragma once

#include "broker/state.h"

/* Serves each active queue once, a bounded amount. */
void hf_dispatch(hf_broker *broker);
/* Detaches the consumers, to be told by hf_consumers_tell, and releases the getters. */
void hf_dispatch_end(hf_queue *queue, hf_status why);
void hf_consumers_tell(hf_broker *broker);
