/* wire.h: AMQP 0-9-1 numbers and framing, for the broker's side and the load generator's.
 *
 *   frame:  type u8 | channel u16 | size u32 | payload | 0xCE */
#pragma once

#include "base/buf.h"

#define AMQP_PROTOCOL_HEADER "AMQP\x00\x00\x09\x01"

enum {
    AMQP_PROTOCOL_HEADER_SIZE = 8,
    AMQP_FRAME_HEAD_SIZE = 7,
    AMQP_FRAME_OVERHEAD = 8,
    AMQP_FRAME_END = 0xCE,
    AMQP_CLASS_BASIC = 60,
};

typedef enum {
    AMQP_FRAME_METHOD = 1,
    AMQP_FRAME_HEADER = 2,
    AMQP_FRAME_BODY = 3,
    AMQP_FRAME_HEARTBEAT = 8,
} amqp_frame_type;

/* Class and method id, as the first four bytes of a method frame read. */
#define AMQP_METHOD(class_id, method_id) ((class_id) << 16 | (method_id))
typedef enum {
    AMQP_CONNECTION_START = AMQP_METHOD(10, 10),
    AMQP_CONNECTION_START_OK = AMQP_METHOD(10, 11),
    AMQP_CONNECTION_SECURE = AMQP_METHOD(10, 20),
    AMQP_CONNECTION_SECURE_OK = AMQP_METHOD(10, 21),
    AMQP_CONNECTION_TUNE = AMQP_METHOD(10, 30),
    AMQP_CONNECTION_TUNE_OK = AMQP_METHOD(10, 31),
    AMQP_CONNECTION_OPEN = AMQP_METHOD(10, 40),
    AMQP_CONNECTION_OPEN_OK = AMQP_METHOD(10, 41),
    AMQP_CONNECTION_CLOSE = AMQP_METHOD(10, 50),
    AMQP_CONNECTION_CLOSE_OK = AMQP_METHOD(10, 51),
    AMQP_CONNECTION_BLOCKED = AMQP_METHOD(10, 60),
    AMQP_CONNECTION_UNBLOCKED = AMQP_METHOD(10, 61),
    AMQP_CONNECTION_UPDATE_SECRET = AMQP_METHOD(10, 70),
    AMQP_CONNECTION_UPDATE_SECRET_OK = AMQP_METHOD(10, 71),
    AMQP_CHANNEL_OPEN = AMQP_METHOD(20, 10),
    AMQP_CHANNEL_OPEN_OK = AMQP_METHOD(20, 11),
    AMQP_CHANNEL_FLOW = AMQP_METHOD(20, 20),
    AMQP_CHANNEL_FLOW_OK = AMQP_METHOD(20, 21),
    AMQP_CHANNEL_CLOSE = AMQP_METHOD(20, 40),
    AMQP_CHANNEL_CLOSE_OK = AMQP_METHOD(20, 41),
    AMQP_ACCESS_REQUEST = AMQP_METHOD(30, 10),
    AMQP_ACCESS_REQUEST_OK = AMQP_METHOD(30, 11),
    AMQP_EXCHANGE_DECLARE = AMQP_METHOD(40, 10),
    AMQP_EXCHANGE_DECLARE_OK = AMQP_METHOD(40, 11),
    AMQP_EXCHANGE_DELETE = AMQP_METHOD(40, 20),
    AMQP_EXCHANGE_DELETE_OK = AMQP_METHOD(40, 21),
    AMQP_EXCHANGE_BIND = AMQP_METHOD(40, 30),
    AMQP_EXCHANGE_BIND_OK = AMQP_METHOD(40, 31),
    AMQP_EXCHANGE_UNBIND = AMQP_METHOD(40, 40),
    AMQP_EXCHANGE_UNBIND_OK = AMQP_METHOD(40, 51),
    AMQP_QUEUE_DECLARE = AMQP_METHOD(50, 10),
    AMQP_QUEUE_DECLARE_OK = AMQP_METHOD(50, 11),
    AMQP_QUEUE_BIND = AMQP_METHOD(50, 20),
    AMQP_QUEUE_BIND_OK = AMQP_METHOD(50, 21),
    AMQP_QUEUE_PURGE = AMQP_METHOD(50, 30),
    AMQP_QUEUE_PURGE_OK = AMQP_METHOD(50, 31),
    AMQP_QUEUE_DELETE = AMQP_METHOD(50, 40),
    AMQP_QUEUE_DELETE_OK = AMQP_METHOD(50, 41),
    AMQP_QUEUE_UNBIND = AMQP_METHOD(50, 50),
    AMQP_QUEUE_UNBIND_OK = AMQP_METHOD(50, 51),
    AMQP_BASIC_QOS = AMQP_METHOD(60, 10),
    AMQP_BASIC_QOS_OK = AMQP_METHOD(60, 11),
    AMQP_BASIC_CONSUME = AMQP_METHOD(60, 20),
    AMQP_BASIC_CONSUME_OK = AMQP_METHOD(60, 21),
    AMQP_BASIC_CANCEL = AMQP_METHOD(60, 30),
    AMQP_BASIC_CANCEL_OK = AMQP_METHOD(60, 31),
    AMQP_BASIC_PUBLISH = AMQP_METHOD(60, 40),
    AMQP_BASIC_RETURN = AMQP_METHOD(60, 50),
    AMQP_BASIC_DELIVER = AMQP_METHOD(60, 60),
    AMQP_BASIC_GET = AMQP_METHOD(60, 70),
    AMQP_BASIC_GET_OK = AMQP_METHOD(60, 71),
    AMQP_BASIC_GET_EMPTY = AMQP_METHOD(60, 72),
    AMQP_BASIC_ACK = AMQP_METHOD(60, 80),
    AMQP_BASIC_REJECT = AMQP_METHOD(60, 90),
    AMQP_BASIC_RECOVER_ASYNC = AMQP_METHOD(60, 100),
    AMQP_BASIC_RECOVER = AMQP_METHOD(60, 110),
    AMQP_BASIC_RECOVER_OK = AMQP_METHOD(60, 111),
    AMQP_BASIC_NACK = AMQP_METHOD(60, 120),
    AMQP_CONFIRM_SELECT = AMQP_METHOD(85, 10),
    AMQP_CONFIRM_SELECT_OK = AMQP_METHOD(85, 11),
    AMQP_TX_SELECT = AMQP_METHOD(90, 10),
    AMQP_TX_SELECT_OK = AMQP_METHOD(90, 11),
    AMQP_TX_COMMIT = AMQP_METHOD(90, 20),
    AMQP_TX_COMMIT_OK = AMQP_METHOD(90, 21),
    AMQP_TX_ROLLBACK = AMQP_METHOD(90, 30),
    AMQP_TX_ROLLBACK_OK = AMQP_METHOD(90, 31),
} amqp_method_id;

typedef struct {
    uint8_t type;
    uint16_t channel;
    hf_span payload;
} amqp_frame;

typedef enum {
    AMQP_PARSE_OK,
    AMQP_PARSE_SHORT,     /* More bytes are needed. */
    AMQP_PARSE_TOO_LARGE, /* Known from the first seven bytes; `payload.size` is the claim. */
    AMQP_PARSE_BAD_END,
} amqp_parse_result;

/* Reads the frame at the start of `bytes`; it takes payload.size + AMQP_FRAME_OVERHEAD of them. */
static inline amqp_parse_result amqp_frame_parse(hf_span bytes, size_t frame_max,
                                                 amqp_frame *frame) {
    if (bytes.size < AMQP_FRAME_HEAD_SIZE) return AMQP_PARSE_SHORT;
    size_t size = hf_load_u32(bytes.data + 3);
    *frame = (amqp_frame){
        bytes.data[0], hf_load_u16(bytes.data + 1), {bytes.data + AMQP_FRAME_HEAD_SIZE, size}};
    if (size + AMQP_FRAME_OVERHEAD > frame_max) return AMQP_PARSE_TOO_LARGE;
    if (size + AMQP_FRAME_OVERHEAD > bytes.size) return AMQP_PARSE_SHORT;
    return frame->payload.data[size] == AMQP_FRAME_END ? AMQP_PARSE_OK : AMQP_PARSE_BAD_END;
}

static inline uint8_t *amqp_put_frame_head(uint8_t *at, amqp_frame_type type, uint16_t channel,
                                           size_t size) {
    return hf_put_u32(hf_put_u16(hf_put_u8(at, (uint8_t)type), channel), (uint32_t)size);
}

/* Starts a method frame. Add its fields to `out`, then pass the result to amqp_frame_finish. */
static inline size_t amqp_method_start(hf_buf *out, uint16_t channel, amqp_method_id method) {
    size_t start = out->size;
    uint8_t *at = hf_buf_extend(out, AMQP_FRAME_HEAD_SIZE + 4);
    hf_put_u32(amqp_put_frame_head(at, AMQP_FRAME_METHOD, channel, 0), method);
    return start;
}
static inline void amqp_frame_finish(hf_buf *out, size_t start) {
    hf_put_u32(out->data + start + 3, (uint32_t)(out->size - start - AMQP_FRAME_HEAD_SIZE));
    hf_buf_add_u8(out, AMQP_FRAME_END);
}

/* Adds a header frame and the body, cut to `frame_max`. `properties` starts with its flags. */
static inline void amqp_add_content(hf_buf *out, uint16_t channel, hf_span properties, hf_span body,
                                    size_t frame_max) {
    size_t header_size = 12 + properties.size;
    uint8_t *at = hf_buf_extend(out, header_size + AMQP_FRAME_OVERHEAD);
    at = amqp_put_frame_head(at, AMQP_FRAME_HEADER, channel, header_size);
    at = hf_put_u64(hf_put_u16(hf_put_u16(at, AMQP_CLASS_BASIC), 0), body.size);
    hf_put_u8(hf_put_span(at, properties), AMQP_FRAME_END);
    for (size_t sent = 0, size = 0; sent < body.size; sent += size) {
        size = hf_min(body.size - sent, frame_max - AMQP_FRAME_OVERHEAD);
        at = hf_buf_extend(out, size + AMQP_FRAME_OVERHEAD);
        at = amqp_put_frame_head(at, AMQP_FRAME_BODY, channel, size);
        hf_put_u8(hf_put_bytes(at, body.data + sent, size), AMQP_FRAME_END);
    }
}
