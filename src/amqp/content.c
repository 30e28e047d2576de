#include "amqp/content.h"

#include <inttypes.h>

#include "amqp/errors.h"
#include "amqp/methods.h"
#include "amqp/properties.h"
#include "amqp/publish.h"
#include "amqp/reply_to.h"
#include "amqp/staging.h"

void amqp_basic_publish(amqp_channel *channel, hf_reader *fields) {
    amqp_skip_ticket(fields);
    hf_span route = hf_read_span(fields, fields->left - 1);
    uint8_t bits = hf_read_u8(fields);
    amqp_content *content = &channel->content;
    content->mandatory = amqp_take_bit(&bits);
    bool immediate = amqp_take_bit(&bits);
    if (immediate) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_NOT_IMPLEMENTED,
                             "immediate=true");
        return;
    }
    hf_buf_add(&content->envelope, route);
    content->expected = AMQP_EXPECT_HEADER;
}

static bool check_key_header(amqp_channel *channel, const amqp_field *header) {
    if (header->tag == 0 || header->tag == AMQP_TAG_ARRAY) return true;
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                      "invalid message: {unacceptable_type_in_header,\"%.*s\",%s}",
                      HF_SPAN_ARG(header->name), amqp_tag_name(header->tag));
    return false;
}

/* Reads `expiration` as Erlang reads an integer, and objects in its terms. */
static bool take_expiration(amqp_channel *channel, hf_span text) {
    uint64_t *ttl_ms = &channel->content.ttl_ms;
    *ttl_ms = HF_NEVER;
    if (text.data == NULL) return true;
    bool negative = hf_span_starts_with(text, "-");
    size_t start = negative || hf_span_starts_with(text, "+");
    size_t end = start;
    while (end < text.size && text.data[end] >= '0' && text.data[end] <= '9') end++;
    hf_span rest = {text.data + end, text.size - end};
    hf_buf objection = {0};
    if (!hf_decimal_parse((hf_span){text.data + start, end - start}, ttl_ms)) {
        hf_buf_printf(&objection, "no_integer");
    } else if (rest.size > 0) {
        hf_buf_printf(&objection, "{leftover_string,\"%.*s\"}", HF_SPAN_ARG(rest));
    } else if (*ttl_ms > (negative ? 0 : HF_TTL_MAX_MS)) {
        hf_buf_printf(&objection, "{value_%s,%.*s}", negative ? "negative" : "too_large",
                      HF_SPAN_ARG(text));
    } else {
        return true;
    }
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "invalid expiration '%.*s': %.*s",
                      HF_SPAN_ARG(text), HF_SPAN_ARG(hf_buf_span(&objection)));
    hf_buf_free(&objection);
    return false;
}

static bool check_properties(amqp_channel *channel, const amqp_properties *properties) {
    hf_span user = hf_buf_span(&channel->connection->user);
    if (properties->user_id.data != NULL && !hf_span_equal(properties->user_id, user)) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "user_id property set to '%.*s' but authenticated user was '%.*s'",
                          HF_SPAN_ARG(properties->user_id), HF_SPAN_ARG(user));
    } else if (amqp_is_reply_queue(properties->reply_to) && channel->consumers.requester == NULL) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "fast reply consumer does not exist");
    } else {
        return take_expiration(channel, properties->expiration) &&
               check_key_header(channel, &properties->cc) &&
               check_key_header(channel, &properties->bcc);
    }
    return false;
}

/* A transaction is admitted as a whole, at its commit. */
static bool admit(amqp_channel *channel, size_t size) {
    return channel->tx != NULL || amqp_channel_admit(channel, size);
}

/* False when the broker cannot take it yet. The last frame is then run again, so undo its part. */
static bool finish(amqp_channel *channel, hf_span body) {
    amqp_content *content = &channel->content;
    if (!amqp_publish(channel, body)) return false;
    content->expected = AMQP_EXPECT_METHOD;
    amqp_buf_reset(&content->envelope);
    if (content->body.data != NULL) {
        hf_buf *spare = &amqp_server_of(channel)->scratch.spare_body;
        hf_buf_free(spare);
        *spare = (hf_buf){content->body.data, 0, content->body.capacity};
        content->body = (hf_buf){0};
    }
    return true;
}

static void receive_header(amqp_channel *channel, hf_span payload) {
    amqp_content *content = &channel->content;
    uint16_t class_id = hf_load_u16(payload.data);
    uint64_t body_size = hf_load_u64(payload.data + 2 * sizeof(uint16_t));
    hf_span bytes = {payload.data + AMQP_CONTENT_HEAD_SIZE, payload.size - AMQP_CONTENT_HEAD_SIZE};
    amqp_properties properties;
    if (class_id != AMQP_CLASS_BASIC) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_UNEXPECTED_FRAME,
                             "expected content header for class %d, got one for class %u instead",
                             AMQP_CLASS_BASIC, class_id);
    } else if (!amqp_properties_parse(bytes, &properties)) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_FRAME_ERROR,
                             "cannot decode the properties, or a table is nested more than %d deep",
                             AMQP_TABLE_DEPTH_MAX);
    } else if (body_size > AMQP_BODY_MAX) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "message size %" PRIu64 " is larger than configured max size %zu",
                          body_size, AMQP_BODY_MAX);
    } else if (check_properties(channel, &properties) &&
               (body_size > 0 || admit(channel, content->envelope.size + bytes.size))) {
        hf_buf_add(&content->envelope, bytes);
        content->plain = properties.cc.tag == 0 && properties.bcc.tag == 0 &&
                         !amqp_is_reply_queue(properties.reply_to);
        content->body_size = body_size;
        if (body_size > 0) {
            content->expected = AMQP_EXPECT_BODY;
        } else if (!finish(channel, (hf_span){0})) {
            content->envelope.size -= bytes.size;
        }
    }
}

static void stage_body(amqp_channel *channel, hf_span part) {
    amqp_content *content = &channel->content;
    hf_buf *spare = &amqp_server_of(channel)->scratch.spare_body;
    if (content->body.data == NULL && spare->capacity <= 2 * content->body_size) {
        content->body = *spare;
        *spare = (hf_buf){0};
    }
    hf_buf_add(&content->body, part);
}

static void receive_body(amqp_channel *channel, hf_span part) {
    amqp_content *content = &channel->content;
    size_t missing = content->body_size - content->body.size;
    if (part.size > missing) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_FRAME_ERROR,
                             "content body frame exceeds remaining content size");
    } else if (part.size < missing) {
        stage_body(channel, part);
    } else if (admit(channel, content->envelope.size + content->body_size)) {
        size_t staged_size = content->body.size;
        if (staged_size > 0) {
            stage_body(channel, part);
            part = hf_buf_span(&content->body);
        }
        if (!finish(channel, part)) content->body.size = staged_size;
    }
}

static void refuse_out_of_sequence(amqp_channel *channel) {
    static const char *const complaints[] = {
        [AMQP_EXPECT_METHOD] = "expected method frame, got non method frame instead",
        [AMQP_EXPECT_HEADER] =
            "expected content header for class 60, got non content header frame instead",
        [AMQP_EXPECT_BODY] = "expected content body, got non content body frame instead",
    };
    bool in_message = channel->content.expected != AMQP_EXPECT_METHOD;
    amqp_connection_fail(channel->connection, in_message ? channel->method : AMQP_NO_METHOD,
                         AMQP_UNEXPECTED_FRAME, "%s", complaints[channel->content.expected]);
}

void amqp_content_receive(amqp_channel *channel, const amqp_frame *frame) {
    const amqp_content *content = &channel->content;
    if (content->expected == AMQP_EXPECT_BODY && frame->type == AMQP_FRAME_BODY) {
        receive_body(channel, frame->payload);
    } else if (content->expected == AMQP_EXPECT_HEADER && frame->type == AMQP_FRAME_HEADER) {
        receive_header(channel, frame->payload);
    } else {
        refuse_out_of_sequence(channel);
    }
    amqp_staging_recount(channel);
}

bool amqp_content_would_stage(const amqp_channel *channel, const amqp_frame *frame) {
    const amqp_content *content = &channel->content;
    if (content->expected == AMQP_EXPECT_METHOD) return false;
    if (channel->tx != NULL) return true;
    if (content->expected == AMQP_EXPECT_HEADER) return frame->payload.size > AMQP_FRAME_MIN;
    return content->body.size + frame->payload.size < content->body_size;
}

void amqp_content_free(amqp_content *content) {
    hf_buf_free(&content->envelope);
    hf_buf_free(&content->body);
    content->expected = AMQP_EXPECT_METHOD;
}
