/* server.h: what all AMQP connections share. */
#pragma once

#include "amqp/amqp.h"
#include "amqp/codec.h"
#include "amqp/limits.h"
#include "base/map.h"

typedef struct amqp_connection amqp_connection;
typedef struct amqp_channel amqp_channel;

/* Memory to reuse within the handling of one frame. Each tick releases it. */
typedef struct {
    hf_buf attributes;
    hf_buf headers, envelope, annotated;
    hf_buf spare_body; /* Left by the last message of several frames, for the next. */
    HF_VEC(hf_span) keys;
} amqp_scratch;

/* See staging.h. */
typedef struct {
    size_t size;
    amqp_connection *turn;
    uint64_t turn_ends_ms;
    hf_list waiting;
} amqp_staging;

typedef struct {
    hf_protocol protocol;
    hf_broker *broker;
    amqp_options options;
    amqp_codec codec;
    uint64_t now_ms;     /* As of the last tick. */
    uint64_t stalled_ms; /* Just before that tick, nothing was read for this long. */
    hf_list connections;
    hf_map requesters; /* Direct reply-to consumers, by address. */
    amqp_staging staging;
    amqp_scratch scratch;
} amqp_server;

/* Empties a buffer, and keeps its memory only if that is little. */
static inline void amqp_buf_reset(hf_buf *buf) {
    if (buf->capacity > 16 * HF_KIB) hf_buf_free(buf);
    buf->size = 0;
}
