/* offline.h: a broker that never serves: the state machine alone, for checking and salvaging. */
#pragma once

#include "broker/replica.h"

/* Empty, and touches no disk. Free it with hf_broker_close. */
hf_broker *hf_broker_create(const hf_store_options *options);

/* Gives a log whose declaration is lost the durable queue `salvaged.ID`. False for an id that no
 * queue can have. */
bool hf_broker_adopt_log(hf_broker *broker, uint64_t id);
size_t hf_broker_queue_count(const hf_broker *broker);

typedef struct {
    hf_span name;
    bool is_exchange; /* The log has its delayed messages. */
    uint8_t priority;
} hf_log_owner;

hf_log_owner hf_broker_log_owner(const hf_message_log *log);
/* Adds to the store the timers and labels that a live message needs. */
void hf_broker_restore_timers(const hf_message_log *log, uint64_t offset, const hf_stored *stored);
/* Every message counts as delivered before. */
void hf_broker_assume_delivered(hf_broker *broker);
