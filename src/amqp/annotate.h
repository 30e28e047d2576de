/* annotate.h: a delivery's envelope as its receiver sees it, with what the broker knows of the
 * message in RabbitMQ's headers. */
#pragma once

#include "amqp/channel.h"
#include "amqp/properties.h"

amqp_envelope amqp_annotate(const amqp_channel *channel, const hf_delivery *delivery,
                            bool from_stream);

/* Holds until the next call. */
static inline amqp_envelope amqp_delivered_envelope(const amqp_channel *channel,
                                                    const hf_delivery *delivery, bool from_stream) {
    bool plain = delivery->message.notes.size == 0 && delivery->failure_count == 0 && !from_stream;
    return plain ? amqp_envelope_open(delivery->message.envelope)
                 : amqp_annotate(channel, delivery, from_stream);
}
