#include "sim/plain/plain.h"

static sim_plain *self_of(sim_cast *cast) {
    return HF_CONTAINER(cast, sim_plain, cast);
}

static void arrive(sim_cast *cast) {
    sim_plain *plain = self_of(cast);
    plain->last_publish = 0;
    sim_topology_audit_recovery(&plain->topology, plain->stage->auditor);
}

static void audit(sim_cast *cast) {
    sim_topology_audit(&self_of(cast)->topology, self_of(cast)->stage->auditor);
}

static void change_mood(sim_cast *cast) {
    self_of(cast)->mood = sim_mood_draw(&self_of(cast)->stage->random);
}

static void act(sim_cast *cast) {
    sim_workload_act(self_of(cast));
}

static void require_served(sim_cast *cast) {
    sim_topology_require_settled(&self_of(cast)->topology);
    for (size_t i = 0; i < SIM_CLIENTS; i++) sim_client_require_served(&self_of(cast)->clients[i]);
}

static void disconnect(sim_cast *cast) {
    for (size_t i = 0; i < SIM_CLIENTS; i++) sim_client_disconnect(&self_of(cast)->clients[i]);
}

static void abandon(sim_cast *cast) {
    for (size_t i = 0; i < SIM_CLIENTS; i++) sim_client_abandon(&self_of(cast)->clients[i]);
}

/* Lets the client hold up to `prefetch` messages. Returns how many it then has. */
static size_t take_batch(sim_client *client, size_t prefetch) {
    sim_stage *stage = client->stage;
    size_t had = client->held.count;
    for (size_t slot = 0; slot < SIM_QUEUE_SLOTS; slot++)
        client->consumers[slot].prefetch = prefetch;
    sim_client_wake_consumers(client);
    stage->idle(stage, 10);
    if (client->held.count == had) stage->idle(stage, SIM_CLEANUP_MS);
    return client->held.count;
}

static sim_leftovers drain(sim_cast *cast, uint64_t straggler_odds) {
    sim_plain *plain = self_of(cast);
    sim_client *client = &plain->clients[0];
    sim_topology_require_settled(&plain->topology);
    sim_client_connect(client);
    for (size_t slot = 0; slot < plain->topology.queue_slots; slot++) {
        hf_queue *queue = sim_client_find_queue(client, slot);
        if (queue != NULL) sim_client_attach(client, queue, (sim_consumer){0});
    }
    /* Small batches make many writes, each of which needs room. */
    size_t batch = sim_magnitude(&plain->stage->random, 8);
    sim_leftovers kept = {0};
    while (take_batch(client, kept.count + batch) > kept.count) {
        while (client->held.count > kept.count) {
            if (sim_one_in(&plain->stage->random, straggler_odds)) {
                kept.bytes += client->held.items[kept.count++].copy->payload.size;
            } else {
                sim_client_settle(client, kept.count, 8, HF_ACCEPT, false);
            }
        }
    }
    for (size_t slot = 0; slot < SIM_QUEUE_SLOTS; slot++) {
        sim_entity *queue = plain->topology.queues[slot];
        if (queue != NULL) sim_ledger_see_empty(&queue->ledger);
    }
    return kept;
}

static bool publish_one(sim_cast *cast) {
    sim_client *client = &self_of(cast)->clients[0];
    if (client->session == NULL) sim_client_connect(client);
    if (sim_client_find_queue(client, SIM_HUB_SLOT) == NULL) return false;
    hf_span key = sim_queue_name(SIM_HUB_SLOT);
    sim_address address = {hf_exchange_find(client->session, hf_span_of("")), {key}, 1, {0}};
    return sim_client_publish(client, &address, 100, false);
}

static void destroy(sim_cast *cast) {
    sim_plain *plain = self_of(cast);
    sim_topology_free(&plain->topology);
    hf_buf_free(&plain->scratch);
    free(plain);
}

sim_cast *sim_plain_create(sim_stage *stage) {
    sim_plain *plain = hf_alloc(sizeof *plain);
    plain->cast = (sim_cast){false,      arrive,  audit, change_mood, act,    require_served,
                             disconnect, abandon, drain, publish_one, destroy};
    plain->stage = stage;
    plain->topology.history = &stage->history;
    /* Few queues make for races. Many overflow what the store tracks per file, and its readers. */
    plain->topology.queue_slots = sim_one_in(&stage->random, 5) ? SIM_QUEUE_SLOTS : 6;
    for (size_t i = 0; i < SIM_CLIENTS; i++) {
        plain->clients[i] = (sim_client){.plain = plain, .stage = stage, .number = i};
    }
    return &plain->cast;
}
