/* stream.h: delivery from a stream, where each consumer has a position of its own. */
#pragma once

#include "broker/state.h"

/* Serves each awake consumer a bounded number. */
void hf_stream_serve(hf_queue *queue);
