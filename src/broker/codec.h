/* codec.h: how the broker looks inside a message. Each protocol brings one for its encoding. What a
 * call lends holds until the next call of the same function. */
#pragma once

#include "broker/attributes.h"
#include "store/message.h"

/* A message as it was published. */
typedef struct {
    hf_span exchange, key;
    uint8_t priority;
    uint64_t delay_ms;        /* 0 when it asks for none. */
    hf_span message_id;       /* Empty when it has none. */
    hf_span deduplication_id; /* Empty when it has none. */
} hf_view;

typedef enum {
    HF_IN_HEADERS,
    HF_IN_PROPERTIES, /* `message_id`, `correlation_id` or `timestamp`. */
} hf_field_place;

typedef struct hf_codec hf_codec;
struct hf_codec {
    /* These two run for each message of some queues, and allocate nothing. A field's value is as an
     * attribute's; false when the message has no such field. */
    void (*view)(hf_codec *codec, const hf_message *message, hf_view *view);
    bool (*field)(hf_codec *codec, const hf_message *message, hf_field_place place, hf_span name,
                  hf_span *value);
    /* All the headers, as attributes. */
    hf_span (*headers)(hf_codec *codec, const hf_message *message);
};
