/* arguments.h: the broker's objections to arguments and to a redeclare, in RabbitMQ's words.
 * Tables are valid ones from the wire. A function that gives false has failed the channel. */
#pragma once

#include "amqp/channel.h"
#include "amqp/errors.h"

/* The table as attributes. Holds until the next call. */
hf_span amqp_arguments_convert(const amqp_channel *channel, hf_span table);

const char *amqp_queue_type_name(hf_subject type);
void amqp_fail_for_queue_type(amqp_channel *channel, const char *argument, const amqp_label *label,
                              hf_subject type);

/* Refuses a known argument that is wrong, or that asks for something we do not do. */
bool amqp_arguments_check(amqp_channel *channel, hf_subject subject, const amqp_label *label,
                          hf_span table);
/* For the arguments of a binding from a headers exchange. */
bool amqp_arguments_check_match(amqp_channel *channel, hf_span table);

/* A declare of something that exists. */
typedef struct {
    amqp_channel *channel;
    const amqp_label *label;
} amqp_redeclare;

bool amqp_same_text(amqp_redeclare redeclare, const char *name, hf_span received, hf_span current);
bool amqp_same_flag(amqp_redeclare redeclare, const char *name, bool received, bool current);
/* Compares the known arguments of two sets of attributes. */
bool amqp_same_arguments(amqp_redeclare redeclare, hf_subject subject, hf_span received,
                         hf_span current);
