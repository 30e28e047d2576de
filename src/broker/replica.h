/* replica.h: a broker that is one of several. It only applies what is committed, until it is told
 * to lead; from then on it decides, as broker.h describes. */
#pragma once

#include "broker/broker.h"
#include "store/replica.h"

/* As hf_broker_open, but it does not lead. For `replicated`, see hf_store_recover. */
hf_broker *hf_broker_recover(const hf_store_options *options, hf_clock *clock, bool replicated,
                             hf_error *error);
hf_store *hf_broker_store(const hf_broker *broker);
/* True when it has no queue, exchange or policy but the built-in ones. */
bool hf_broker_blank(const hf_broker *broker);

/* All of the journal must be applied. When it takes over from a broker that was just serving,
 * transient queues and exchanges stay, unless they went with that one's clients. */
void hf_broker_lead(hf_broker *broker, bool takes_over);
/* As hf_broker_stop, but the store goes on. True from hf_broker_yielded once all is applied. */
void hf_broker_yield(hf_broker *broker);
bool hf_broker_yielded(const hf_broker *broker);
/* Forgets every decision that the log has not accepted. Sessions must be closed. */
void hf_broker_follow(hf_broker *broker);

/* It delivers for this long from now, and then waits for another lease. At first it needs none. */
void hf_broker_set_lease(hf_broker *broker, uint64_t duration_ms);
bool hf_broker_has_lease(const hf_broker *broker);
/* The broker's own time, or 0 when it has none yet. A follower is given the leader's, so that it
 * can go on from there whatever its own wall clock says. */
uint64_t hf_broker_time(hf_broker *broker);
void hf_broker_follow_time(hf_broker *broker, uint64_t time_ms);

/* Two records of the cluster's, each in an entry of its own. The broker keeps the last members. */
uint64_t hf_broker_add_nothing(hf_broker *broker);
uint64_t hf_broker_add_members(hf_broker *broker, size_t count, hf_span members);
/* Empty when there are none. */
hf_span hf_broker_members(const hf_broker *broker);
/* The members in an entry's records; empty when it is another kind of entry. */
hf_span hf_entry_members(hf_span records);
