/* staging.h: the one budget for what clients have sent and the broker has not yet taken: partial
 * messages, open transactions and backlogs.
 *
 * Up to AMQP_STAGING_SHARED anyone may add. Beyond it, backlogs stop growing and connections take
 * turns, so that messages get finished rather than all left half done. At AMQP_STAGING_MAX the
 * connection that holds the most loses its heaviest channel. */
#pragma once

#include "amqp/channel.h"

static inline bool amqp_staging_tight(const amqp_server *server) {
    return server->staging.size > AMQP_STAGING_SHARED;
}

/* Call after changing what the channel holds. */
void amqp_staging_recount(amqp_channel *channel);
/* Ask while the budget is tight. On false, the connection is resumed when it may ask again. */
bool amqp_staging_allows(amqp_channel *channel, const amqp_frame *frame);
/* The connection will stage no more. */
void amqp_staging_forget(amqp_connection *connection);
void amqp_staging_tick(amqp_server *server);
