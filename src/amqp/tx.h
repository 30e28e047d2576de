/* tx.h: a channel's transaction: the broker's, and the returns and direct replies that wait for
 * its commit. */
#pragma once

#include "amqp/channel.h"

void amqp_tx_publish(amqp_tx *tx, hf_targets targets, const hf_publication *publication);
void amqp_tx_settle(amqp_tx *tx, hf_held held, hf_outcome outcome);
void amqp_tx_defer_return(amqp_tx *tx, const hf_message *message);
void amqp_tx_defer_reply(amqp_tx *tx, hf_span address, const hf_message *message);

size_t amqp_tx_size(const amqp_tx *tx);
/* Call after adding to it. Fails the channel when it has grown too large. */
void amqp_tx_check_size(amqp_channel *channel);

/* Rolls back and leaves transaction mode, if the channel is in it. */
void amqp_tx_destroy(amqp_channel *channel);
