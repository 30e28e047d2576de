/* dispatch.h: chooses a queue's next messages, and offers them to its consumers. */
#pragma once

#include "broker/state.h"

/* Delivers a bounded number: HF_DONE, HF_UNREADABLE, or HF_AGAIN when the queue will get another
 * turn. Its bytes must be counted. */
hf_status hf_dispatch(hf_queue *queue);
