/* topology.h: the model of queues, exchanges and bindings. Sessions race, so it does not predict
 * who wins. It looks at the broker, and allows only differences that someone asked for. */
#pragma once

#include "sim/plain/ledger.h"

enum {
    SIM_QUEUE_SLOTS = 48,
    SIM_EXCHANGE_SLOTS = 3,
    SIM_KEYS = 3,
    /* This queue is never deleted, and what is bound to it is bound by way of SIM_HUB. That makes
     * bindings between exchanges visible in the same way as the others. */
    SIM_HUB_SLOT = 0,
};
#define SIM_HUB "amq.fanout"

typedef struct {
    bool present;
    sim_change bound, unbound; /* Asked for, and not yet seen to have taken effect. */
} sim_binding;

typedef enum {
    SIM_ASKED,
    SIM_SEEN,
    SIM_GONE,
} sim_phase;

/* One declaration of a queue or an exchange. Its arguments carry `tag`, which tells it from others
 * of the same name. */
typedef struct {
    uint64_t tag;
    bool is_queue;
    size_t slot;
    bool durable, auto_delete;
    uint32_t run;
    sim_phase phase;
    sim_change deleted;
    bool may_vanish; /* It is up to the broker when it goes, with no ticket to tell. */

    hf_exchange_type type;
    bool was_bound;

    const hf_session *owner; /* Of an exclusive queue, until that session closes. */
    bool exclusive;
    uint64_t id, consumer_count;
    sim_ledger ledger;
    sim_binding bindings[SIM_EXCHANGE_SLOTS][SIM_KEYS];
} sim_entity;

/* Starts zeroed but for the first two fields. */
typedef struct {
    sim_history *history;
    size_t queue_slots;            /* Those in use. */
    HF_VEC(sim_entity *) entities; /* By tag. */
    sim_entity *queues[SIM_QUEUE_SLOTS], *exchanges[SIM_EXCHANGE_SLOTS];
    hf_buf scratch, probe;
} sim_topology;

typedef struct {
    hf_exchange *exchange;
    hf_span keys[2];
    size_t key_count;
    hf_span headers;
} sim_address;

hf_span sim_queue_name(size_t slot);
hf_span sim_exchange_name(size_t slot);
hf_span sim_key_name(size_t key);
/* Binding arguments, and headers that match them. Like sim_topology_arguments, it holds until the
 * next call of either. */
hf_span sim_topology_headers(sim_topology *topology, size_t key);
hf_span sim_topology_arguments(sim_topology *topology, const sim_entity *entity);
/* It routes by key and by header alike. */
sim_address sim_topology_address(sim_topology *topology, hf_exchange *exchange, size_t key);
/* It borrows from `address` and `scratch`. */
hf_publication sim_address_message(const sim_address *address, uint64_t number, size_t size,
                                   hf_buf *scratch);

void sim_topology_free(sim_topology *topology);
sim_entity *sim_topology_ask(sim_topology *topology, sim_entity wanted);
sim_entity *sim_topology_queue(const sim_topology *topology, const hf_queue *queue);
void sim_topology_session_closed(sim_topology *topology, const hf_session *session);

/* Compares the model with the broker. `auditor` owns no queue. */
void sim_topology_audit(sim_topology *topology, hf_session *auditor);
/* The first audit of a run. */
void sim_topology_audit_recovery(sim_topology *topology, hf_session *auditor);
/* After an audit with the broker at rest: whatever was to go has gone. */
void sim_topology_require_settled(const sim_topology *topology);
