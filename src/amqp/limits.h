/* limits.h: every bound that the AMQP layer sets. docs/amqp.md states them for users. */
#pragma once

#include "base/base.h"

enum {
    AMQP_NAME_MAX = 255,
    AMQP_TABLE_DEPTH_MAX = 32,

    AMQP_FRAME_MIN = 4096,
    AMQP_FRAME_MAX_BEFORE_TUNE = 8192,
    AMQP_FRAME_MAX = 131072,
    AMQP_CHANNEL_MAX = 2047,
    AMQP_HEARTBEAT_SECONDS = 60,

    AMQP_HANDSHAKE_TIMEOUT_MS = 10000,
    AMQP_CLOSE_OK_TIMEOUT_MS = 3000,
    /* After a framing error no close-ok can be found; this lets the peer read our close. */
    AMQP_UNFRAMED_TIMEOUT_MS = 1000,

    /* On holding a delivery, where neither the queue nor the consumer sets another. */
    AMQP_CONSUMER_TIMEOUT_MS = 30 * 60 * 1000,

    /* Deliveries that one channel may leave unacknowledged, whatever its prefetch. */
    AMQP_UNACKED_MAX = 500000,
};

#define AMQP_BODY_MAX (16 * HF_MIB)

/* Consumers get nothing while their connection has this much unsent. */
#define AMQP_UNSENT_DELIVERIES_MAX (256 * HF_KIB)
/* A connection is not read while this much is unsent besides its deliveries. */
#define AMQP_UNSENT_REPLIES_MAX (8 * HF_MIB)
/* Frames that one connection keeps for its parked channels. */
#define AMQP_BACKLOG_MAX (4 * HF_MIB)

/* For partial messages, open transactions and backlogs, over all connections: see staging.h. */
#define AMQP_STAGING_SHARED (128 * HF_MIB)
#define AMQP_STAGING_MAX (256 * HF_MIB)
