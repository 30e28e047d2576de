/* timeout.h: the limit on how long a channel may hold a delivery without acknowledging it. */
#pragma once

#include "amqp/channel.h"

/* For deliveries from a queue with these rules; HF_NEVER when there is none. */
uint64_t amqp_timeout_of(const amqp_channel *channel, const hf_rules *rules);

/* Call at each tick. Fails the channel when a delivery is overdue, which requeues all it holds. */
void amqp_timeout_check(amqp_channel *channel);
