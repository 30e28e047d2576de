/* leading.c: from a broker that only applies to one that decides, and back. */
#include "broker/bound.h"
#include "broker/exchange.h"
#include "broker/machine.h"
#include "broker/queue.h"
#include "broker/replica.h"
#include "broker/time.h"

bool hf_broker_blank(const hf_broker *broker) {
    bool blank = broker->queues.first == NULL && broker->vhost.policies.first == NULL &&
                 broker->bindings.first == NULL;
    HF_MAP_EACH (entry, &broker->exchanges)
        blank &= HF_CONTAINER(entry, hf_exchange, by_id)->id < HF_FIRST_FREE_ID;
    return blank;
}

static bool outlives_clients(const hf_queue *queue, bool takes_over) {
    if (queue->is_holder) return hf_exchange_by_id(queue->broker, queue->id) != NULL;
    return !queue->spec.exclusive &&
           (queue->spec.durable || (takes_over && !queue->spec.auto_delete));
}

void hf_broker_lead(hf_broker *broker, bool takes_over) {
    HF_ASSERT(hf_store_last_index(broker->store) == hf_store_applied_index(broker->store));
    broker->serving = true;
    hf_time_start(broker);
    HF_MAP_EACH (entry, &broker->queues) {
        hf_queue *queue = HF_CONTAINER(entry, hf_queue, by_id);
        hf_queue_resume(queue);
        if (!outlives_clients(queue, takes_over)) hf_queue_dismiss(queue);
    }
    HF_MAP_EACH (entry, &broker->exchanges) {
        hf_exchange *exchange = HF_CONTAINER(entry, hf_exchange, by_id);
        if (!exchange->spec.durable && !takes_over) hf_exchange_propose_delete(exchange);
    }
    broker->ready_ticket = hf_store_last_index(broker->store);
}

void hf_broker_yield(hf_broker *broker) {
    broker->stopping = true;
    /* With exact bounds, whoever serves next marks only what was delivered. */
    HF_MAP_EACH (entry, &broker->queues) {
        hf_queue *queue = HF_CONTAINER(entry, hf_queue, by_id);
        HF_CURSORS_EACH (cursor, queue) hf_bound_set_consuming(cursor, false);
    }
}

bool hf_broker_yielded(const hf_broker *broker) {
    return broker->unrecorded.first == NULL &&
           hf_broker_committed(broker, hf_store_last_index(broker->store));
}

/* Building the state anew from its own checkpoint records leaves nothing that was only decided. */
void hf_broker_follow(hf_broker *broker) {
    HF_ASSERT(broker->sessions.first == NULL);
    hf_store_forget_unaccepted(broker->store);
    if (!broker->serving) return;
    hf_buf records = {0};
    broker->machine.save(&broker->machine, &records);
    broker->serving = broker->stopping = false;
    hf_machine_clear(broker);
    hf_exchanges_add_built_in(broker);
    hf_error error;
    bool restored = hf_store_restore_machine(broker->store, hf_buf_span(&records), &error);
    HF_ASSERT(restored);
    hf_buf_free(&records);
}

void hf_broker_set_lease(hf_broker *broker, uint64_t duration_ms) {
    hf_broker_read_clock(broker);
    broker->lease_end_ms = duration_ms == HF_NEVER ? HF_NEVER : broker->now_ms + duration_ms;
}

bool hf_broker_has_lease(const hf_broker *broker) {
    return hf_broker_may_deliver(broker);
}
