/* payload.h: messages whose every byte follows from a number and a size, so none need be kept. */
#pragma once

#include "base/buf.h"
#include "store/message.h"

typedef struct {
    uint64_t number;
    size_t size; /* Of the body. */
} sim_payload;

/* The message borrows from `scratch`. */
hf_message sim_payload_message(sim_payload payload, hf_buf *scratch);
/* The number that `message` claims to have. */
uint64_t sim_payload_number(const hf_message *message);
bool sim_payload_matches(sim_payload payload, const hf_message *message);
