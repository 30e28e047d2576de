/* codec.h: the simulator's own encoding, so that the broker can be driven without a protocol.
 *
 *   envelope:  number u64 | exchange str8 | key str8 | priority u8 | delay u64 | id str8 |
 *              headers str32 | padding */
#pragma once

#include "broker/codec.h"

typedef struct {
    uint64_t number; /* Tells the message from others. */
    hf_span exchange, key;
    uint8_t priority;
    uint64_t delay_ms;
    hf_span id;      /* Serves as message id and for deduplication. */
    hf_span headers; /* Attributes. */
} sim_envelope;

/* Replaces the contents of `out`. */
void sim_envelope_write(const sim_envelope *envelope, hf_buf *out);
/* Any bytes will do: what is missing reads as empty. */
sim_envelope sim_envelope_read(hf_span bytes);

hf_codec sim_codec(void);
