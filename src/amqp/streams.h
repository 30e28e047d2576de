/* streams.h: what is particular to reading a stream. A function that gives false has failed the
 * channel. */
#pragma once

#include "amqp/channel.h"

/* For a method that would take messages out of the queue. */
bool amqp_check_not_stream(amqp_channel *channel, const hf_queue_info *queue, const char *method);

/* Refuses a consumer that does not suit the queue's type. `arguments` are checked attributes. */
bool amqp_check_reader(amqp_channel *channel, const hf_queue_info *queue, hf_span arguments,
                       bool no_ack);
void amqp_set_stream_start(hf_consumer *consumer, hf_span arguments);
