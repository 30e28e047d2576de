#include "sim/plain/workload.h"

#include "sim/plain/plain.h"

/* A choice that stays the same when the command is tried again. */
static uint64_t roll(const sim_client *client, uint64_t die, uint64_t sides) {
    return hf_mix(client->aim.dice + die) % sides;
}

static hf_exchange *find_exchange(const sim_client *client) {
    return hf_exchange_find(client->session, sim_exchange_name(client->aim.exchange));
}

static void note_race(sim_client *client, const sim_entity *winner) {
    if (client->asked != NULL && client->asked != winner) {
        client->stage->report->marks[SIM_MARK_DECLARE_RACE]++;
    }
}

static void declare_queue(sim_client *client) {
    sim_topology *topology = &client->plain->topology;
    size_t slot = client->aim.queue;
    hf_queue *queue = NULL;
    hf_status status =
        hf_queue_find(client->session, sim_queue_name(slot), &client->waiter, &queue);
    if (status == HF_DONE) note_race(client, topology->queues[slot]);
    if (status != HF_NOT_FOUND) return;
    /* Most slots are plain and durable, so that backlogs live through many restarts. */
    bool plain = slot < 3 || slot > 5;
    bool exclusive = !plain && roll(client, 0, 4) == 0;
    client->asked = sim_topology_ask(topology, (sim_entity){
                                                   .is_queue = true,
                                                   .slot = slot,
                                                   .durable = plain || roll(client, 1, 3) > 0,
                                                   .auto_delete = !plain && roll(client, 2, 3) == 0,
                                                   .exclusive = exclusive,
                                                   .owner = exclusive ? client->session : NULL,
                                               });
    hf_queue_spec spec = {sim_queue_name(slot), client->asked->durable, exclusive,
                          client->asked->auto_delete,
                          sim_topology_arguments(topology, client->asked)};
    hf_queue_create(client->session, &spec, &client->waiter);
}

static void delete_queue(sim_client *client) {
    if (client->aim.queue == SIM_HUB_SLOT) return;
    hf_queue *queue = sim_client_find_queue(client, client->aim.queue);
    if (queue == NULL) return;
    sim_entity *entity = sim_topology_queue(&client->plain->topology, queue);
    bool if_unused = roll(client, 0, 4) == 0;
    bool if_empty = roll(client, 1, 4) == 0;
    hf_removal removal;
    hf_status status = hf_queue_delete(queue, if_unused, if_empty, &client->waiter, &removal);
    if (status == HF_AGAIN) return;
    if (status != HF_DONE) {
        SIM_REQUIRE(status == HF_IN_USE ? if_unused && entity->consumer_count > 0 : if_empty,
                    "%s cannot be deleted, for no reason", entity->ledger.name);
        return;
    }
    if (if_empty) sim_ledger_see_empty(&entity->ledger);
    entity->deleted = sim_history_add(&client->stage->history, removal.ticket);
    sim_client_await(client, removal.ticket);
}

static void purge_queue(sim_client *client) {
    hf_queue *queue = sim_client_find_queue(client, client->aim.queue);
    if (queue == NULL) return;
    sim_stage *stage = client->stage;
    hf_removal removal = hf_queue_purge(queue);
    sim_ledger_purge(&sim_topology_queue(&client->plain->topology, queue)->ledger,
                     sim_history_add(&stage->history, removal.ticket));
    stage->report->marks[SIM_MARK_PURGE] += removal.count > 0;
    sim_client_await(client, removal.ticket);
}

static void declare_exchange(sim_client *client) {
    /* A fanout would hide which keys are bound. */
    static const hf_exchange_type types[] = {HF_EXCHANGE_DIRECT, HF_EXCHANGE_TOPIC,
                                             HF_EXCHANGE_HEADERS};
    sim_topology *topology = &client->plain->topology;
    size_t slot = client->aim.exchange;
    if (find_exchange(client) != NULL) {
        note_race(client, topology->exchanges[slot]);
        return;
    }
    client->asked = sim_topology_ask(topology, (sim_entity){
                                                   .slot = slot,
                                                   .durable = roll(client, 0, 4) > 0,
                                                   .auto_delete = roll(client, 1, 3) == 0,
                                                   .type = types[roll(client, 2, HF_COUNT(types))],
                                               });
    hf_exchange_spec spec = {.name = sim_exchange_name(slot),
                             .type = client->asked->type,
                             .durable = client->asked->durable,
                             .auto_delete = client->asked->auto_delete,
                             .arguments = sim_topology_arguments(topology, client->asked)};
    hf_exchange_create(client->session, &spec, &client->waiter);
}

static void delete_exchange(sim_client *client) {
    hf_exchange *exchange = find_exchange(client);
    hf_ticket ticket = 0;
    if (exchange == NULL || hf_exchange_delete(exchange, roll(client, 0, 2) == 0, &client->waiter,
                                               &ticket) != HF_DONE) {
        return;
    }
    sim_entity *entity = client->plain->topology.exchanges[client->aim.exchange];
    sim_change change = sim_history_add(&client->stage->history, ticket);
    if (!sim_happened(entity->deleted)) entity->deleted = change;
    sim_client_await(client, ticket);
}

/* NULL when an end is missing, or the client must wait. */
static sim_binding *find_binding(sim_client *client, hf_binding_spec *spec) {
    sim_topology *topology = &client->plain->topology;
    const sim_aim *aim = &client->aim;
    *spec = (hf_binding_spec){.source = find_exchange(client), .key = sim_key_name(aim->key)};
    if (spec->source != NULL) spec->queue = sim_client_find_queue(client, aim->queue);
    if (spec->queue == NULL) return NULL;
    if (aim->queue == SIM_HUB_SLOT) {
        spec->exchange = hf_exchange_find(client->session, hf_span_of(SIM_HUB));
        hf_binding_spec spoke = {.source = spec->exchange, .queue = spec->queue};
        if (hf_bind(&spoke, &client->waiter) != HF_DONE) return NULL;
        spec->queue = NULL;
    }
    spec->arguments = sim_topology_headers(topology, aim->key);
    return &topology->queues[aim->queue]->bindings[aim->exchange][aim->key];
}

static void bind(sim_client *client) {
    sim_stage *stage = client->stage;
    hf_binding_spec spec;
    sim_binding *binding = find_binding(client, &spec);
    if (binding == NULL) return;
    if (hf_bind(&spec, &client->waiter) == HF_DONE) {
        SIM_REQUIRE(binding->present, "P1: a binding was answered, and does not route");
    } else {
        binding->bound = sim_history_add_loose(&stage->history);
        client->plain->topology.exchanges[client->aim.exchange]->was_bound = true;
    }
}

static void unbind(sim_client *client) {
    hf_binding_spec spec;
    sim_binding *binding = find_binding(client, &spec);
    if (binding == NULL) return;
    hf_ticket ticket = hf_unbind(&spec);
    if (binding->present) binding->unbound = sim_history_add(&client->stage->history, ticket);
    sim_client_await(client, ticket);
}

static sim_address choose_address(sim_client *client) {
    sim_topology *topology = &client->plain->topology;
    hf_exchange *exchange = find_exchange(client);
    if (exchange != NULL && roll(client, 0, 3) == 0) {
        return sim_topology_address(topology, exchange, client->aim.key);
    }
    return (sim_address){
        .exchange = hf_exchange_find(client->session, hf_span_of("")),
        .keys = {sim_queue_name(client->aim.queue),
                 sim_queue_name(roll(client, 1, topology->queue_slots))},
        .key_count = roll(client, 2, 4) == 0 ? 2 : 1,
    };
}

static bool admitted(sim_client *client, size_t size) {
    return hf_broker_admit(client->stage->broker, size, &client->waiter) == HF_DONE;
}

static void publish(sim_client *client) {
    sim_aim *aim = &client->aim;
    for (; aim->count > 0 && admitted(client, aim->size); aim->count--) {
        sim_address address = choose_address(client);
        if (!sim_client_publish(client, &address, aim->size, false)) return;
    }
}

static void settle_some(sim_client *client, bool staged) {
    static const hf_outcome outcomes[] = {HF_REQUEUE, HF_REJECT, HF_ACCEPT, HF_ACCEPT, HF_ACCEPT};
    sim_random *random = &client->stage->random;
    const sim_mood *mood = &client->plain->mood;
    uint64_t times = sim_magnitude(random, staged ? 2 : mood->burst_bits);
    for (; times > 0 && client->held.count > mood->hoarded; times--) {
        size_t index = sim_one_in(random, 2)
                           ? mood->hoarded
                           : sim_between(random, mood->hoarded, client->held.count - 1);
        size_t most = sim_magnitude(random, 5);
        sim_client_settle(client, index, most, outcomes[sim_below(random, HF_COUNT(outcomes))],
                          staged);
    }
    sim_client_wake_consumers(client);
}

static void settle(sim_client *client) {
    settle_some(client, false);
}

static void enlist(sim_client *client) {
    if (hf_transaction_size(client->transaction) > client->stage->segment_size) return;
    if (roll(client, 3, 3) == 0) settle_some(client, true);
    sim_address address = choose_address(client);
    sim_client_publish(client, &address, client->aim.size, true);
}

static void end_transaction(sim_client *client) {
    if (roll(client, 0, 8) == 0) {
        sim_client_rollback(client);
    } else if (admitted(client, hf_transaction_size(client->transaction))) {
        sim_client_commit(client);
    }
}

static void attach(sim_client *client) {
    hf_queue *queue = sim_client_find_queue(client, client->aim.queue);
    if (queue == NULL) return;
    sim_consumer wanted = {
        .consumer = {.priority = (int64_t)roll(client, 0, 3) - 1,
                     .exclusive = roll(client, 1, 16) == 0},
        .prefetch = (size_t)1 << roll(client, 2, 8),
        .auto_accept = roll(client, 3, 6) == 0,
    };
    sim_client_attach(client, queue, wanted);
}

static void detach(sim_client *client) {
    sim_client_await(client, sim_client_detach(client, client->aim.queue));
}

static void get(sim_client *client) {
    hf_queue *queue = sim_client_find_queue(client, client->aim.queue);
    if (queue != NULL) sim_client_get(client, queue);
}

static void barrier(sim_client *client) {
    hf_ticket ticket = hf_broker_barrier(client->stage->broker);
    sim_history_add_barrier(&client->stage->history, ticket);
    sim_client_await(client, ticket);
}

static const struct {
    const char *name;
    sim_command *run;
    uint64_t weight;
    bool while_waiting; /* A client that waits still acknowledges, and can still go away. */
} commands[SIM_COMMAND_COUNT] = {
    {"declare queue", declare_queue, 40, false},
    {"delete queue", delete_queue, 3, false},
    {"purge", purge_queue, 2, false},
    {"declare exchange", declare_exchange, 15, false},
    {"delete exchange", delete_exchange, 3, false},
    {"bind", bind, 30, false},
    {"unbind", unbind, 15, false},
    {"publish", publish, 150, false},
    {"stage", enlist, 40, false},
    {"end transaction", end_transaction, 15, false},
    {"attach", attach, 25, false},
    {"detach", detach, 20, false},
    {"get", get, 30, false},
    {"barrier", barrier, 15, false},
    {"settle", settle, 150, true},
    {"disconnect", sim_client_disconnect, 4, true},
};

sim_mood sim_mood_draw(sim_random *random) {
    sim_mood mood = {0};
    for (size_t i = 0; i < SIM_COMMAND_COUNT; i++) {
        mood.weights[i] = sim_vary(random, commands[i].weight);
    }
    mood.weights[0]++;
    mood.size_bits = (unsigned)sim_between(random, 4, 13);
    mood.burst_bits = (unsigned)sim_between(random, 0, hf_min(6, 15 - mood.size_bits));
    mood.hoarded = sim_one_in(random, 2) ? sim_below(random, 4) : 0;
    return mood;
}

static sim_aim draw_aim(sim_plain *plain) {
    sim_random *random = &plain->stage->random;
    sim_aim aim = {.dice = sim_next(random)};
    aim.queue = sim_below(random, plain->topology.queue_slots);
    aim.exchange = sim_below(random, SIM_EXCHANGE_SLOTS);
    aim.key = sim_below(random, SIM_KEYS);
    aim.size = sim_magnitude(random, plain->mood.size_bits) - 1;
    aim.count = sim_magnitude(random, plain->mood.burst_bits);
    if (sim_one_in(random, 150)) {
        aim.size = sim_below(random, 2 * plain->stage->segment_size);
        aim.count = 1;
    }
    return aim;
}

void sim_workload_act(sim_plain *plain) {
    sim_client *client = &plain->clients[sim_below(&plain->stage->random, SIM_CLIENTS)];
    size_t index = sim_weighted(&plain->stage->random, plain->mood.weights, SIM_COMMAND_COUNT);
    if (client->session == NULL) sim_client_connect(client);
    if (!commands[index].while_waiting) {
        if (hf_waiter_armed(&client->waiter)) return;
        client->command = commands[index].run;
        client->aim = draw_aim(plain);
        client->asked = NULL;
    }
    sim_trace(plain->stage->report, "client %zu: %s (%.*s, x%zu, key %zu)", client->number,
              commands[index].name, HF_SPAN_ARG(sim_queue_name(client->aim.queue)),
              client->aim.exchange, client->aim.key);
    commands[index].run(client);
}
