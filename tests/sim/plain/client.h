/* client.h: one session as a protocol would drive it, keeping the model in step with each call. */
#pragma once

#include "sim/plain/topology.h"
#include "sim/stage.h"

typedef struct sim_plain sim_plain;
typedef struct sim_client sim_client;

typedef struct {
    hf_consumer consumer;
    sim_client *client;
    sim_entity *queue; /* NULL while it is not attached. */
    size_t prefetch;   /* Counts all that its client holds. */
    bool auto_accept;
} sim_consumer;

typedef struct {
    sim_entity *queue;
    sim_copy *copy;
    hf_outcome outcome; /* In a transaction. */
} sim_held;

/* One queue's part of a publish in a transaction. */
typedef struct {
    sim_entity *queue;
    sim_payload payload;
} sim_staged;

/* What a command is about. It stays as it is while the command waits and tries again. */
typedef struct {
    size_t queue, exchange, key;
    size_t size, count;
    uint64_t dice;
} sim_aim;

typedef void sim_command(sim_client *client);

struct sim_client {
    sim_plain *plain;
    sim_stage *stage;
    size_t number;
    hf_session *session; /* NULL while it is not connected. */
    hf_waiter waiter;
    sim_command *command; /* Runs again when the waiter wakes. */
    sim_aim aim;
    const sim_entity *asked; /* The declaration that it waits for. */
    hf_ticket awaited;
    sim_consumer consumers[SIM_QUEUE_SLOTS];
    HF_VEC(sim_held) held;

    hf_transaction *transaction;
    HF_VEC(sim_staged) staged;
    HF_VEC(sim_held) staged_held;
};

void sim_client_connect(sim_client *client);
/* Requeues what it holds. Harmless when it is not connected. */
void sim_client_disconnect(sim_client *client);
/* The process has died: releases everything, and tells the model nothing. */
void sim_client_abandon(sim_client *client);

/* NULL, perhaps with the waiter armed, when the client cannot use that queue now. */
hf_queue *sim_client_find_queue(sim_client *client, size_t slot);
/* Does nothing more until `ticket` commits. */
void sim_client_await(sim_client *client, hf_ticket ticket);

/* False, with the waiter armed, when it must be tried again. */
bool sim_client_publish(sim_client *client, const sim_address *address, size_t size, bool staged);
void sim_client_commit(sim_client *client);
void sim_client_rollback(sim_client *client);

/* `wanted` has the priority, `exclusive`, `prefetch` and `auto_accept`. */
void sim_client_attach(sim_client *client, hf_queue *queue, sim_consumer wanted);
hf_ticket sim_client_detach(sim_client *client, size_t slot);
void sim_client_get(sim_client *client, hf_queue *queue);
/* Settles up to `most` held messages from `index` on, as far as they are consecutive. */
void sim_client_settle(sim_client *client, size_t index, size_t most, hf_outcome outcome,
                       bool staged);
void sim_client_wake_consumers(sim_client *client);
/* With the broker at rest: it waits for nothing, and its consumers have had all they can take. */
void sim_client_require_served(const sim_client *client);
