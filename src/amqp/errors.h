/* errors.h: closing a channel or a connection with a reply code and RabbitMQ's form of text. */
#pragma once

#include "amqp/server.h"

typedef enum {
    AMQP_CONTENT_TOO_LARGE = 311,
    AMQP_NO_ROUTE = 312,
    AMQP_CONNECTION_FORCED = 320,
    AMQP_ACCESS_REFUSED = 403,
    AMQP_NOT_FOUND = 404,
    AMQP_RESOURCE_LOCKED = 405,
    AMQP_PRECONDITION_FAILED = 406,
    AMQP_FRAME_ERROR = 501,
    AMQP_COMMAND_INVALID = 503,
    AMQP_CHANNEL_ERROR = 504,
    AMQP_UNEXPECTED_FRAME = 505,
    AMQP_NOT_ALLOWED = 530,
    AMQP_NOT_IMPLEMENTED = 540,
    AMQP_INTERNAL_ERROR = 541,
} amqp_reply_code;

enum {
    AMQP_NO_METHOD = 0
};

#define AMQP_UNSUPPORTED "not supported by this version of holdfast"

const char *amqp_reply_name(amqp_reply_code code);

/* Both release consumers, deliveries and any partial message, but free neither the channel nor
 * the connection. A channel blames the method it is handling. */
void amqp_channel_fail(amqp_channel *channel, amqp_reply_code code, const char *format, ...)
    HF_PRINTF(3);
void amqp_connection_fail(amqp_connection *connection, uint32_t method, amqp_reply_code code,
                          const char *format, ...) HF_PRINTF(4);

/* "queue 'name' in vhost '/'", for reply texts. */
typedef struct {
    char text[AMQP_NAME_MAX + 1];
} amqp_label;

amqp_label amqp_queue_label(const amqp_channel *channel, hf_span name);
amqp_label amqp_exchange_label(const amqp_channel *channel, hf_span name);
