#include "sim/plain/topology.h"

#define EIGHT_NAMES(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7"
static const char *const queue_names[SIM_QUEUE_SLOTS] = {EIGHT_NAMES("q"), EIGHT_NAMES("r"),
                                                         EIGHT_NAMES("s"), EIGHT_NAMES("t"),
                                                         EIGHT_NAMES("u"), EIGHT_NAMES("v")};
static const char *const exchange_names[SIM_EXCHANGE_SLOTS] = {"x0", "x1", "x2"};
static const char *const key_names[SIM_KEYS] = {"", "a", "a.b"};

hf_span sim_queue_name(size_t slot) {
    return hf_span_of(queue_names[slot]);
}

hf_span sim_exchange_name(size_t slot) {
    return hf_span_of(exchange_names[slot]);
}

hf_span sim_key_name(size_t key) {
    return hf_span_of(key_names[key]);
}

static const char *name_of(const sim_entity *entity) {
    return (entity->is_queue ? queue_names : exchange_names)[entity->slot];
}

static hf_span one_number(sim_topology *topology, const char *name, uint64_t number) {
    uint8_t value[sizeof number];
    hf_put_u64(value, number);
    topology->scratch.size = 0;
    hf_attributes_add(&topology->scratch,
                      &(hf_attribute){hf_span_of(name), HF_KIND_INTEGER, {value, sizeof value}});
    return hf_buf_span(&topology->scratch);
}

hf_span sim_topology_headers(sim_topology *topology, size_t key) {
    return one_number(topology, "key", key);
}

hf_span sim_topology_arguments(sim_topology *topology, const sim_entity *entity) {
    return one_number(topology, "tag", entity->tag);
}

sim_address sim_topology_address(sim_topology *topology, hf_exchange *exchange, size_t key) {
    return (sim_address){exchange, {sim_key_name(key)}, 1, sim_topology_headers(topology, key)};
}

hf_publication sim_address_message(const sim_address *address, uint64_t number, size_t size,
                                   hf_buf *scratch) {
    sim_envelope envelope = {.number = number,
                             .exchange = hf_exchange_describe(address->exchange)->name,
                             .key = address->keys[0],
                             .headers = address->headers};
    return (hf_publication){.message = sim_payload_make(&envelope, size, scratch),
                            .keys = address->keys,
                            .key_count = address->key_count,
                            .ttl_ms = HF_NEVER};
}

void sim_topology_free(sim_topology *topology) {
    for (size_t i = 0; i < topology->entities.count; i++) {
        sim_ledger_free(&topology->entities.items[i]->ledger);
        free(topology->entities.items[i]);
    }
    free(topology->entities.items);
    hf_buf_free(&topology->scratch);
    hf_buf_free(&topology->probe);
}

sim_entity *sim_topology_ask(sim_topology *topology, sim_entity wanted) {
    sim_entity *entity = hf_alloc(sizeof *entity);
    *entity = wanted;
    entity->tag = topology->entities.count;
    entity->run = sim_history_run(topology->history);
    entity->ledger = (sim_ledger){.history = topology->history, .name = name_of(entity)};
    HF_VEC_PUSH(topology->entities, entity);
    return entity;
}

static sim_entity *identify(const sim_topology *topology, hf_span name, hf_span arguments) {
    hf_attribute tag = {0};
    hf_attributes_find(arguments, "tag", &tag);
    hf_reader reader = hf_reader_of(tag.value);
    uint64_t index = hf_read_u64(&reader);
    SIM_REQUIRE(hf_reader_finished(&reader) && index < topology->entities.count &&
                    hf_span_is(name, name_of(topology->entities.items[index])),
                "P8: nobody declared %.*s with these arguments", HF_SPAN_ARG(name));
    return topology->entities.items[index];
}

sim_entity *sim_topology_queue(const sim_topology *topology, const hf_queue *queue) {
    hf_queue_info info = hf_queue_describe(queue);
    sim_entity *entity = identify(topology, info.spec.name, info.spec.arguments);
    if (entity->phase == SIM_ASKED) entity->id = info.id;
    SIM_REQUIRE(info.id == entity->id && info.spec.durable == entity->durable &&
                    info.spec.exclusive == entity->exclusive &&
                    info.spec.auto_delete == entity->auto_delete,
                "P1: %s is not as it was declared", name_of(entity));
    return entity;
}

static sim_entity *identify_exchange(const sim_topology *topology, const hf_exchange *exchange) {
    const hf_exchange_spec *spec = hf_exchange_describe(exchange);
    sim_entity *entity = identify(topology, spec->name, spec->arguments);
    SIM_REQUIRE(spec->type == entity->type && spec->durable == entity->durable &&
                    spec->auto_delete == entity->auto_delete,
                "P1: %s is not as it was declared", name_of(entity));
    return entity;
}

void sim_topology_session_closed(sim_topology *topology, const hf_session *session) {
    for (size_t i = 0; i < topology->entities.count; i++) {
        sim_entity *entity = topology->entities.items[i];
        if (entity->owner != session) continue;
        entity->owner = NULL;
        entity->may_vanish = true;
    }
}

/* A fail-over ends what went with its clients, and only a restart ends all that is transient. */
static bool is_left_over(const sim_history *history, const sim_entity *entity, uint32_t restart) {
    if (entity->durable && !entity->exclusive) return false;
    bool needs_clients = entity->exclusive || (entity->is_queue && entity->auto_delete);
    return entity->run < (needs_clients ? sim_history_run(history) : restart);
}

static bool is_going(const sim_entity *entity) {
    return sim_happened(entity->deleted) || entity->may_vanish;
}

static bool may_auto_delete(const sim_topology *topology, const sim_entity *exchange) {
    if (exchange->is_queue || !exchange->auto_delete || !exchange->was_bound) return false;
    for (size_t slot = 0; slot < topology->queue_slots; slot++) {
        const sim_entity *queue = topology->queues[slot];
        for (size_t key = 0; queue != NULL && !is_going(queue) && key < SIM_KEYS; key++) {
            const sim_binding *binding = &queue->bindings[exchange->slot][key];
            if (binding->present && !sim_happened(binding->unbound)) return false;
        }
    }
    return true;
}

static void see_gone(sim_topology *topology, sim_entity *entity) {
    sim_history *history = topology->history;
    sim_trace(history->report, "%s of tag %" PRIu64 " is gone", name_of(entity), entity->tag);
    SIM_REQUIRE(entity->may_vanish || is_left_over(history, entity, history->last_cool_run) ||
                    may_auto_delete(topology, entity) ||
                    sim_history_learn(history, entity->deleted, SIM_KEPT),
                "P1 or P3: %s is gone, though nobody deleted it", name_of(entity));
    entity->phase = SIM_GONE;
    history->report->marks[entity->is_queue ? SIM_MARK_QUEUE_GONE : SIM_MARK_EXCHANGE_GONE]++;
    for (size_t slot = 0; !entity->is_queue && slot < topology->queue_slots; slot++) {
        sim_entity *queue = topology->queues[slot];
        if (queue != NULL) memset(queue->bindings[entity->slot], 0, sizeof queue->bindings[0]);
    }
}

static void see_there(sim_topology *topology, sim_entity *entity) {
    sim_history *history = topology->history;
    SIM_REQUIRE(entity->phase != SIM_GONE && sim_fate_of(history, entity->deleted) != SIM_KEPT,
                "P1: %s is back after it had gone", name_of(entity));
    SIM_REQUIRE(!is_left_over(history, entity, history->last_cold_run), "%s outlived a restart",
                name_of(entity));
    entity->phase = SIM_SEEN;
    if (sim_in_this_run(history, entity->deleted)) return;
    sim_history_learn(history, entity->deleted, SIM_LOST);
    entity->deleted = (sim_change){0};
}

static void see_slot(sim_topology *topology, sim_entity **slot, sim_entity *found) {
    if (*slot != NULL && *slot != found) see_gone(topology, *slot);
    *slot = found;
    if (found != NULL) see_there(topology, found);
}

static hf_status find_queue(hf_session *auditor, size_t slot, hf_queue **queue) {
    hf_waiter waiter = {0};
    hf_status status = hf_queue_find(auditor, sim_queue_name(slot), &waiter, queue);
    hf_waiter_cancel(&waiter);
    return status;
}

static void audit_queue(sim_topology *topology, hf_session *auditor, size_t slot) {
    hf_queue *queue = NULL;
    hf_status status = find_queue(auditor, slot, &queue);
    if (status == HF_AGAIN) return;
    sim_entity *found = status == HF_NOT_FOUND ? NULL : sim_topology_queue(topology, queue);
    SIM_REQUIRE(found == NULL || found->exclusive == (status == HF_LOCKED),
                "%s is locked, or open to all, against its declaration", queue_names[slot]);
    see_slot(topology, &topology->queues[slot], found);
}

static void see_binding(sim_topology *topology, sim_binding *binding, bool present,
                        const char *queue, const char *exchange) {
    const sim_history *history = topology->history;
    bool unbound = sim_fate_of(history, binding->unbound) == SIM_KEPT;
    if (present) {
        SIM_REQUIRE(sim_happened(binding->bound) || (binding->present && !unbound),
                    "P1: %s is bound to %s, and should not be", queue, exchange);
    } else {
        SIM_REQUIRE(!binding->present || sim_happened(binding->unbound),
                    "P1: a binding of %s to %s was lost", queue, exchange);
    }
    binding->present = present;
    if (unbound || !sim_in_this_run(history, binding->unbound)) binding->unbound = (sim_change){0};
    if (sim_fate_of(history, binding->bound) == SIM_KEPT ||
        !sim_in_this_run(history, binding->bound)) {
        binding->bound = (sim_change){0};
    }
}

static void audit_bindings(sim_topology *topology, hf_exchange *exchange, size_t from, size_t key) {
    bool routed[SIM_QUEUE_SLOTS] = {0};
    sim_address address = sim_topology_address(topology, exchange, key);
    hf_publication probe = sim_address_message(&address, 0, 0, &topology->probe);
    hf_targets targets = hf_route(exchange, &probe);
    for (size_t i = 0; i < targets.count; i++) {
        const sim_entity *queue = sim_topology_queue(topology, targets.items[i].queue);
        SIM_REQUIRE(!routed[queue->slot] && queue == topology->queues[queue->slot],
                    "%s is a target twice, or after it has gone", name_of(queue));
        routed[queue->slot] = true;
    }
    for (size_t slot = 0; slot < topology->queue_slots; slot++) {
        sim_entity *queue = topology->queues[slot];
        if (queue == NULL || is_going(queue)) continue;
        see_binding(topology, &queue->bindings[from][key], routed[slot], queue_names[slot],
                    exchange_names[from]);
    }
}

void sim_topology_audit(sim_topology *topology, hf_session *auditor) {
    for (size_t slot = 0; slot < topology->queue_slots; slot++)
        audit_queue(topology, auditor, slot);
    for (size_t slot = 0; slot < SIM_EXCHANGE_SLOTS; slot++) {
        hf_exchange *exchange = hf_exchange_find(auditor, sim_exchange_name(slot));
        sim_entity *found = exchange != NULL ? identify_exchange(topology, exchange) : NULL;
        see_slot(topology, &topology->exchanges[slot], found);
        for (size_t key = 0; found != NULL && key < SIM_KEYS; key++) {
            audit_bindings(topology, exchange, slot, key);
        }
    }
}

static void audit_recovered_queue(sim_topology *topology, hf_session *auditor, sim_entity *entity) {
    hf_queue *queue = NULL;
    SIM_REQUIRE(find_queue(auditor, entity->slot, &queue) == HF_DONE,
                "%s is not usable once the broker is ready", name_of(entity));
    sim_ledger_restart(&entity->ledger);
    sim_ledger_see_recovered_count(&entity->ledger, hf_queue_describe(queue).ready_count);
    for (size_t from = 0; from < SIM_EXCHANGE_SLOTS; from++) {
        for (size_t key = 0; key < SIM_KEYS; key++) {
            topology->history->report->marks[SIM_MARK_BINDING_RECOVERED] +=
                entity->bindings[from][key].present;
        }
    }
}

void sim_topology_audit_recovery(sim_topology *topology, hf_session *auditor) {
    sim_topology_audit(topology, auditor);
    for (size_t i = 0; i < topology->entities.count; i++) {
        sim_entity *entity = topology->entities.items[i];
        entity->may_vanish = false;
        entity->consumer_count = 0;
        if (entity->phase != SIM_SEEN) {
            entity->phase = SIM_GONE;
            sim_ledger_free(&entity->ledger);
        }
    }
    sim_topology_audit(topology, auditor);
    for (size_t slot = 0; slot < topology->queue_slots; slot++) {
        sim_entity *queue = topology->queues[slot];
        if (queue != NULL) audit_recovered_queue(topology, auditor, queue);
    }
}

void sim_topology_require_settled(const sim_topology *topology) {
    for (size_t slot = 0; slot < topology->queue_slots; slot++) {
        const sim_entity *queue = topology->queues[slot];
        if (queue == NULL) continue;
        SIM_REQUIRE(!sim_happened(queue->deleted) && (!queue->exclusive || queue->owner != NULL),
                    "%s should have gone by now", name_of(queue));
    }
}
