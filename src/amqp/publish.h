/* publish.h: routes a complete message and hands it to the broker. */
#pragma once

#include "amqp/channel.h"

/* Publishes the channel's content, which has been admitted. May fail the channel. False, with
 * nothing done, when the channel has been parked to try again. */
bool amqp_publish(amqp_channel *channel, hf_span body);

/* Sends a mandatory message that reached no queue back to its publisher. */
void amqp_return(const amqp_channel *channel, const hf_message *message);
