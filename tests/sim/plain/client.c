#include "sim/plain/client.h"

#include "sim/plain/plain.h"

static void wake(hf_waiter *waiter) {
    sim_client *client = HF_CONTAINER(waiter, sim_client, waiter);
    sim_trace(client->stage->report, "client %zu wakes", client->number);
    client->stage->observe(client->stage);
    client->command(client);
}

void sim_client_connect(sim_client *client) {
    hf_broker *broker = client->stage->broker;
    HF_ASSERT(client->session == NULL);
    client->session = hf_session_open(broker, hf_span_of("/"));
    client->transaction = hf_transaction_create(broker);
    client->waiter = (hf_waiter){.wake = wake};
}

static hf_held range_of(const sim_held *first, size_t count) {
    return (hf_held){first->queue->id << 8, first->copy->offset, count};
}

void sim_client_abandon(sim_client *client) {
    if (client->session == NULL) return;
    hf_waiter_cancel(&client->waiter);
    for (size_t slot = 0; slot < SIM_QUEUE_SLOTS; slot++) {
        sim_consumer *consumer = &client->consumers[slot];
        if (consumer->queue != NULL) hf_consumer_detach(&consumer->consumer);
    }
    sim_client_rollback(client);
    for (size_t i = 0; i < client->held.count; i++) {
        hf_settle(client->stage->broker, range_of(&client->held.items[i], 1), HF_REQUEUE);
    }
    hf_transaction_destroy(client->transaction);
    hf_session_close(client->session);
    sim_topology_session_closed(&client->plain->topology, client->session);
    free(client->held.items);
    free(client->staged.items);
    free(client->staged_held.items);
    *client =
        (sim_client){.plain = client->plain, .stage = client->stage, .number = client->number};
}

void sim_client_disconnect(sim_client *client) {
    if (client->session == NULL) return;
    for (size_t slot = 0; slot < SIM_QUEUE_SLOTS; slot++) sim_client_detach(client, slot);
    sim_client_rollback(client);
    while (client->held.count > 0) sim_client_settle(client, 0, SIZE_MAX, HF_REQUEUE, false);
    sim_client_abandon(client);
}

hf_queue *sim_client_find_queue(sim_client *client, size_t slot) {
    hf_queue *queue = NULL;
    hf_status status =
        hf_queue_find(client->session, sim_queue_name(slot), &client->waiter, &queue);
    if (status != HF_DONE && status != HF_LOCKED) return NULL;
    const sim_entity *entity = sim_topology_queue(&client->plain->topology, queue);
    SIM_REQUIRE((status == HF_LOCKED) == (entity->exclusive && entity->owner != client->session),
                "%s is locked for the wrong session", entity->ledger.name);
    return status == HF_DONE ? queue : NULL;
}

static void see_commit(sim_client *client) {
    sim_require_committed(client->stage, client->awaited);
}

void sim_client_await(sim_client *client, hf_ticket ticket) {
    client->command = see_commit;
    client->awaited = ticket;
    hf_broker_await(client->stage->broker, ticket, &client->waiter);
}

bool sim_client_publish(sim_client *client, const sim_address *address, size_t size, bool staged) {
    sim_plain *plain = client->plain;
    sim_stage *stage = client->stage;
    hf_publication publication =
        sim_address_message(address, ++plain->last_message, size, &plain->scratch);
    sim_payload payload = sim_payload_of(&publication.message);
    hf_targets targets = hf_route(address->exchange, &publication);
    sim_entity *queues[SIM_QUEUE_SLOTS];
    HF_ASSERT(targets.count <= SIM_QUEUE_SLOTS);
    for (size_t i = 0; i < targets.count; i++) {
        queues[i] = sim_topology_queue(&plain->topology, targets.items[i].queue);
        sim_trace(stage->report, "%s message %" PRIu64 " of %zu bytes to %s",
                  staged ? "stage" : "publish", payload.number, size, queues[i]->ledger.name);
    }
    stage->report->marks[SIM_MARK_PUBLISH]++;
    stage->report->marks[SIM_MARK_FAN_OUT] += targets.count > 1;
    stage->report->marks[SIM_MARK_HUGE_PUBLISH] += targets.count > 0 && size > stage->segment_size;
    if (staged) {
        hf_transaction_publish(client->transaction, targets, &publication);
        for (size_t i = 0; i < targets.count; i++) {
            HF_VEC_PUSH(client->staged, (sim_staged){queues[i], payload});
        }
        return true;
    }
    hf_ticket ticket = 0;
    hf_status status = hf_publish(stage->broker, targets, &publication, &client->waiter, &ticket);
    if (status == HF_AGAIN) return false;
    SIM_REQUIRE(status == HF_DONE, "a queue with no limit refused a message");
    SIM_REQUIRE(ticket >= plain->last_publish, "P5: a publish got an earlier ticket than the last");
    plain->last_publish = ticket;
    sim_change change = sim_history_add(&stage->history, ticket);
    for (size_t i = 0; i < targets.count; i++)
        sim_ledger_publish(&queues[i]->ledger, payload, change);
    return true;
}

void sim_client_commit(sim_client *client) {
    sim_stage *stage = client->stage;
    hf_ticket ticket = 0;
    hf_status status = hf_transaction_commit(client->transaction, &client->waiter, &ticket);
    if (status == HF_AGAIN) return;
    SIM_REQUIRE(status == HF_DONE, "a queue with no limit refused a transaction");
    sim_change change = sim_history_add(&stage->history, ticket);
    for (size_t i = 0; i < client->staged.count; i++) {
        const sim_staged *staged = &client->staged.items[i];
        sim_ledger_publish(&staged->queue->ledger, staged->payload, change);
    }
    for (size_t i = 0; i < client->staged_held.count; i++) {
        const sim_held *held = &client->staged_held.items[i];
        sim_copy_settle(held->copy, held->outcome, change);
    }
    stage->report->marks[SIM_MARK_TRANSACTION] += client->staged.count > 0;
    client->staged.count = client->staged_held.count = 0;
    sim_client_await(client, ticket);
}

void sim_client_rollback(sim_client *client) {
    hf_transaction_rollback(client->transaction);
    for (size_t i = 0; i < client->staged_held.count; i++) {
        HF_VEC_PUSH(client->held, client->staged_held.items[i]);
    }
    client->staged.count = client->staged_held.count = 0;
}

static sim_copy *see_offer(sim_entity *queue, const hf_delivery *delivery, bool taken) {
    SIM_REQUIRE(delivery->log_id == queue->id << 8, "a delivery of %s names another queue",
                queue->ledger.name);
    return sim_ledger_see_offer(&queue->ledger, delivery, taken);
}

static bool has_room(const sim_consumer *consumer) {
    return consumer->queue != NULL && consumer->client->held.count < consumer->prefetch;
}

static void check_priority(const sim_consumer *chosen) {
    const sim_plain *plain = chosen->client->plain;
    for (size_t i = 0; i < SIM_CLIENTS; i++) {
        const sim_consumer *other = &plain->clients[i].consumers[chosen->queue->slot];
        SIM_REQUIRE(!has_room(other) || other->consumer.queue != chosen->consumer.queue ||
                        other->consumer.priority <= chosen->consumer.priority,
                    "%s passed over a consumer of higher priority", chosen->queue->ledger.name);
    }
}

static bool offer(hf_consumer *base, const hf_delivery *delivery) {
    sim_consumer *consumer = HF_CONTAINER(base, sim_consumer, consumer);
    sim_client *client = consumer->client;
    sim_stage *stage = client->stage;
    HF_ASSERT(consumer->queue != NULL);
    sim_history_poll(&stage->history, stage->broker);
    check_priority(consumer);
    bool taken = has_room(consumer);
    sim_held held = {consumer->queue, see_offer(consumer->queue, delivery, taken), HF_ACCEPT};
    if (taken && consumer->auto_accept) {
        hf_settle(stage->broker, range_of(&held, 1), HF_ACCEPT);
        sim_copy_settle(held.copy, HF_ACCEPT, sim_history_add_loose(&stage->history));
    } else if (taken) {
        HF_VEC_PUSH(client->held, held);
    }
    return taken;
}

static void ended(hf_consumer *base, hf_status why) {
    sim_consumer *consumer = HF_CONTAINER(base, sim_consumer, consumer);
    sim_entity *queue = consumer->queue;
    consumer->queue = NULL;
    queue->consumer_count--;
    if (why == HF_UNREADABLE) {
        sim_see_unreadable(consumer->client->stage, queue->ledger.name);
    } else {
        SIM_REQUIRE(why == HF_NOT_FOUND && (sim_happened(queue->deleted) || queue->may_vanish),
                    "a consumer of %s was ended for no reason", queue->ledger.name);
    }
}

void sim_client_attach(sim_client *client, hf_queue *queue, sim_consumer wanted) {
    sim_entity *entity = sim_topology_queue(&client->plain->topology, queue);
    sim_consumer *consumer = &client->consumers[entity->slot];
    if (consumer->queue != NULL) return;
    *consumer = wanted;
    consumer->client = client;
    consumer->consumer.offer = offer;
    consumer->consumer.ended = ended;
    if (hf_consumer_attach(&consumer->consumer, queue) == HF_DONE) {
        consumer->queue = entity;
        entity->consumer_count++;
    } else {
        SIM_REQUIRE(entity->consumer_count > 0, "%s is in use by nobody", entity->ledger.name);
    }
}

hf_ticket sim_client_detach(sim_client *client, size_t slot) {
    sim_consumer *consumer = &client->consumers[slot];
    sim_entity *queue = consumer->queue;
    if (queue == NULL) return 0;
    consumer->queue = NULL;
    queue->consumer_count--;
    hf_ticket ticket = hf_consumer_detach(&consumer->consumer);
    if (queue->auto_delete && queue->consumer_count == 0 && !sim_happened(queue->deleted) &&
        !client->stage->stopping) {
        queue->deleted = sim_history_add(&client->stage->history, ticket);
    }
    return ticket;
}

void sim_client_get(sim_client *client, hf_queue *queue) {
    sim_entity *entity = sim_topology_queue(&client->plain->topology, queue);
    hf_delivery delivery;
    hf_status status = hf_queue_get(queue, &client->waiter, &delivery);
    if (status == HF_EMPTY) sim_ledger_see_empty(&entity->ledger);
    if (status == HF_UNREADABLE) sim_see_unreadable(client->stage, entity->ledger.name);
    if (status != HF_DONE) return;
    sim_held held = {entity, see_offer(entity, &delivery, true), HF_ACCEPT};
    HF_VEC_PUSH(client->held, held);
}

void sim_client_settle(sim_client *client, size_t index, size_t most, hf_outcome outcome,
                       bool staged) {
    static const char *const verbs[] = {"accept", "reject", "requeue"};
    sim_stage *stage = client->stage;
    sim_held *first = &client->held.items[index];
    size_t left = client->held.count - index;
    size_t count = 1;
    while (count < hf_min(most, left) && first[count].queue == first->queue &&
           first[count].copy->offset == first->copy->offset + count) {
        count++;
    }
    sim_trace(stage->report, "%s%s %zu in %s from %" PRIu64, staged ? "stage " : "", verbs[outcome],
              count, first->queue->ledger.name, first->copy->offset);
    if (staged) {
        hf_transaction_settle(client->transaction, range_of(first, count), outcome);
    } else {
        hf_settle(stage->broker, range_of(first, count), outcome);
    }
    for (size_t i = 0; i < count; i++) {
        first[i].outcome = outcome;
        if (staged) {
            HF_VEC_PUSH(client->staged_held, first[i]);
        } else {
            sim_copy_settle(first[i].copy, outcome, sim_history_add_loose(&stage->history));
        }
    }
    memmove(first, first + count, (left - count) * sizeof *first);
    client->held.count -= count;
}

void sim_client_require_served(const sim_client *client) {
    SIM_REQUIRE(!hf_waiter_armed(&client->waiter), "client %zu waits for ever", client->number);
    for (size_t slot = 0; slot < SIM_QUEUE_SLOTS; slot++) {
        const sim_consumer *consumer = &client->consumers[slot];
        if (has_room(consumer)) sim_ledger_see_empty(&consumer->queue->ledger);
    }
}

void sim_client_wake_consumers(sim_client *client) {
    for (size_t slot = 0; slot < SIM_QUEUE_SLOTS; slot++) {
        sim_consumer *consumer = &client->consumers[slot];
        if (consumer->queue != NULL) hf_consumer_wake(&consumer->consumer);
    }
}
