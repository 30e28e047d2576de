/* arguments.h: the arguments that holdfast knows, and the comparison of a declare with what exists.
 * Tables are valid ones from the wire. A function that gives false has failed the channel. */
#pragma once

#include "amqp/channel.h"
#include "amqp/errors.h"

typedef enum {
    AMQP_ON_CLASSIC = 1 << 0,
    AMQP_ON_QUORUM = 1 << 1,
    AMQP_ON_QUEUE = AMQP_ON_CLASSIC | AMQP_ON_QUORUM,
    AMQP_ON_EXCHANGE = 1 << 2,
    AMQP_ON_CONSUMER = 1 << 3,
} amqp_subject;

/* The table as attributes. Holds until the next call. */
hf_span amqp_arguments_convert(const amqp_channel *channel, hf_span table);

/* AMQP_ON_CLASSIC or AMQP_ON_QUORUM. */
amqp_subject amqp_queue_type_of(hf_span table);

/* Refuses a known argument that is wrong, or that asks for something we do not do. */
bool amqp_arguments_check(amqp_channel *channel, amqp_subject subject, const amqp_label *label,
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
bool amqp_same_arguments(amqp_redeclare redeclare, amqp_subject subject, hf_span received,
                         hf_span current);
