/* content.h: puts a published message together from its method, header and body frames. */
#pragma once

#include "amqp/server.h"
#include "amqp/wire.h"

enum {
    AMQP_CONTENT_HEAD_SIZE = 12 /* Class, weight and body size, before the properties. */
};

typedef struct {
    enum {
        AMQP_EXPECT_METHOD,
        AMQP_EXPECT_HEADER,
        AMQP_EXPECT_BODY,
    } expected;
    bool mandatory;
    bool plain; /* No CC, BCC or direct reply-to: the envelope is stored as it stands. */
    uint64_t ttl_ms;
    hf_buf envelope;
    size_t body_size;
    hf_buf body; /* Used only when it comes in several frames. */
} amqp_content;

/* Takes any frame but a method frame between messages. */
void amqp_content_receive(amqp_channel *channel, const amqp_frame *frame);
/* Whether taking the frame would leave more than a little memory in use. */
bool amqp_content_would_stage(const amqp_channel *channel, const amqp_frame *frame);
void amqp_content_free(amqp_content *content);
