#include "amqp/errors.h"

#include <stdarg.h>
#include <stdio.h>

#include "amqp/channel.h"
#include "base/log.h"

static const struct {
    amqp_reply_code code;
    const char *name;
} replies[] = {
    {AMQP_CONTENT_TOO_LARGE, "CONTENT_TOO_LARGE"},
    {AMQP_NO_ROUTE, "NO_ROUTE"},
    {AMQP_CONNECTION_FORCED, "CONNECTION_FORCED"},
    {AMQP_ACCESS_REFUSED, "ACCESS_REFUSED"},
    {AMQP_NOT_FOUND, "NOT_FOUND"},
    {AMQP_RESOURCE_LOCKED, "RESOURCE_LOCKED"},
    {AMQP_PRECONDITION_FAILED, "PRECONDITION_FAILED"},
    {AMQP_FRAME_ERROR, "FRAME_ERROR"},
    {AMQP_COMMAND_INVALID, "COMMAND_INVALID"},
    {AMQP_CHANNEL_ERROR, "CHANNEL_ERROR"},
    {AMQP_UNEXPECTED_FRAME, "UNEXPECTED_FRAME"},
    {AMQP_NOT_ALLOWED, "NOT_ALLOWED"},
    {AMQP_NOT_IMPLEMENTED, "NOT_IMPLEMENTED"},
};

const char *amqp_reply_name(amqp_reply_code code) {
    for (size_t i = 0; i < HF_COUNT(replies); i++) {
        if (replies[i].code == code) return replies[i].name;
    }
    return "INTERNAL_ERROR";
}

typedef struct {
    amqp_reply_code code;
    uint32_t method;
    char text[AMQP_NAME_MAX + 1];
} close_reason;

__attribute__((format(printf, 2, 0))) static void explain(close_reason *reason, const char *format,
                                                          va_list arguments) {
    char *text = reason->text;
    size_t size =
        (size_t)snprintf(text, sizeof reason->text, "%s - ", amqp_reply_name(reason->code));
    size += (size_t)vsnprintf(text + size, sizeof reason->text - size, format, arguments);
    if (size < sizeof reason->text) return;
    /* Clients decode the text as UTF-8, so cut between characters. */
    size = sizeof reason->text - sizeof "...";
    while (((uint8_t)text[size] & 0xC0) == 0x80) size--;
    memcpy(text + size, "...", sizeof "...");
}

static size_t start_close(hf_buf *out, uint16_t channel, const close_reason *reason) {
    size_t start =
        amqp_method_start(out, channel, channel == 0 ? AMQP_CONNECTION_CLOSE : AMQP_CHANNEL_CLOSE);
    hf_buf_add_u16(out, (uint16_t)reason->code);
    hf_buf_add_str8(out, hf_span_of(reason->text));
    hf_buf_add_u32(out, reason->method);
    return start;
}

void amqp_channel_fail(amqp_channel *channel, amqp_reply_code code, const char *format, ...) {
    close_reason reason = {.code = code, .method = channel->method};
    va_list arguments;
    va_start(arguments, format);
    explain(&reason, format, arguments);
    va_end(arguments);

    hf_stream *stream = channel->connection->stream;
    hf_log(HF_LOG_INFO, "amqp %s: closing channel %u: %s", stream->peer, channel->number,
           reason.text);
    hf_ticket released = amqp_channel_release(channel, AMQP_CHANNEL_FAILED);
    /* Waiting lets the publishes before the error be confirmed. */
    amqp_channel_send_after(channel, hf_max(released, channel->last_ticket),
                            start_close(&stream->out, channel->number, &reason));
}

void amqp_connection_fail(amqp_connection *connection, uint32_t method, amqp_reply_code code,
                          const char *format, ...) {
    close_reason reason = {.code = code, .method = method};
    va_list arguments;
    va_start(arguments, format);
    explain(&reason, format, arguments);
    va_end(arguments);

    if (code != AMQP_CONNECTION_FORCED) {
        hf_log(HF_LOG_WARNING, "amqp %s: closing: %s", connection->stream->peer, reason.text);
    }
    amqp_connection_release(connection, AMQP_FAILED);
    connection->deadline_ms = connection->server->now_ms + AMQP_CLOSE_OK_TIMEOUT_MS;
    amqp_connection_send(connection, start_close(&connection->stream->out, 0, &reason));
    amqp_connection_resume(connection);
}

static amqp_label label(const amqp_channel *channel, const char *kind, hf_span name) {
    amqp_label result;
    (void)snprintf(result.text, sizeof result.text, "%s '%.*s' in vhost '%.*s'", kind,
                   HF_SPAN_ARG(name), HF_SPAN_ARG(hf_buf_span(&channel->connection->vhost)));
    return result;
}

amqp_label amqp_queue_label(const amqp_channel *channel, hf_span name) {
    return label(channel, "queue", name);
}

amqp_label amqp_exchange_label(const amqp_channel *channel, hf_span name) {
    return label(channel, "exchange", name);
}
