/* payload.h: messages with made-up bodies, and what to remember of one to know it again. */
#pragma once

#include "sim/codec.h"

typedef struct {
    uint64_t number;
    size_t size; /* Of the body. */
    uint64_t sums;
} sim_payload;

/* The message borrows from `scratch`. */
hf_message sim_payload_make(const sim_envelope *envelope, size_t size, hf_buf *scratch);
sim_payload sim_payload_of(const hf_message *message);
bool sim_payload_matches(sim_payload payload, const hf_message *message);
