/* codec.h: shows the broker what it needs of a message that was published over AMQP. */
#pragma once

#include "amqp/table.h"
#include "broker/codec.h"

#define AMQP_DELAY_HEADER "x-delay"

/* Each call has room of its own for what it lends. */
typedef struct {
    hf_codec base;
    hf_buf id, field, headers;
} amqp_codec;

void amqp_codec_init(amqp_codec *codec);
/* Releases its memory. It stays usable. */
void amqp_codec_trim(amqp_codec *codec);

/* What an x-delay header asks for: 0 unless it is a positive number, or the digits of one. */
uint64_t amqp_delay_of(const amqp_field *header);
