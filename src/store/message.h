/* message.h: a message as it is stored: in the encoding it arrived in. */
#pragma once

#include "base/base.h"

typedef enum {
    HF_ENCODING_AMQP = 1,
    HF_ENCODING_COUNT,
} hf_encoding;

typedef struct {
    uint8_t encoding; /* An hf_encoding. */
    hf_span envelope; /* All but the body; only the encoding's protocol looks inside. */
    hf_span body;
    hf_span notes; /* The broker's own; empty for most messages. */
} hf_message;
