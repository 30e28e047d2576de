/* Two sessions may decide on the same name at once, and an exchange may go with another's record.
 * So a record whose name is taken, or whose ends are gone, applies as nothing. */
#include "broker/exchange.h"

#include "broker/policy.h"
#include "broker/queue.h"

static void start_create_record(hf_broker *broker, uint64_t id, const hf_vhost *vhost,
                                const hf_exchange_spec *spec) {
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u64(record, id);
    hf_buf_add_u64(record, vhost->id);
    hf_buf_add_u8(record, (uint8_t)spec->type);
    hf_buf_add_u8(record,
                  (uint8_t)(spec->durable * HF_FLAG_DURABLE |
                            spec->auto_delete * HF_FLAG_AUTO_DELETE |
                            spec->internal * HF_FLAG_INTERNAL | spec->delayed * HF_FLAG_DELAYED));
    hf_buf_add_str8(record, spec->name);
    hf_buf_add(record, spec->arguments);
}

/* NULL when the record is malformed. */
static hf_exchange *read_exchange(hf_broker *broker, hf_span payload) {
    hf_exchange *exchange = hf_alloc(sizeof *exchange + payload.size);
    hf_put_span(exchange->record, payload);
    hf_reader reader = {exchange->record, payload.size, false};
    hf_exchange_spec *spec = &exchange->spec;
    exchange->broker = broker;
    exchange->id = hf_read_u64(&reader);
    exchange->vhost = hf_vhost_by_id(broker, hf_read_u64(&reader));
    exchange->matcher.type = spec->type = hf_read_u8(&reader);
    uint8_t flags = hf_read_u8(&reader);
    spec->durable = flags & HF_FLAG_DURABLE;
    spec->auto_delete = flags & HF_FLAG_AUTO_DELETE;
    spec->internal = flags & HF_FLAG_INTERNAL;
    spec->delayed = flags & HF_FLAG_DELAYED;
    spec->name = hf_read_str8(&reader);
    spec->arguments = hf_read_rest(&reader);
    if (!reader.failed && exchange->vhost != NULL && spec->type < HF_EXCHANGE_TYPE_COUNT)
        return exchange;
    free(exchange);
    return NULL;
}

void hf_exchange_reconsider(hf_exchange *exchange) {
    hf_span name = exchange->spec.name;
    hf_policy_choice policy = name.size == 0
                                  ? (hf_policy_choice){0}
                                  : hf_policy_choose(exchange->vhost, HF_ON_EXCHANGE, name);
    exchange->rules = hf_rules_resolve(HF_ON_EXCHANGE, exchange->spec.arguments, policy.definition);
}

static void add_exchange(hf_exchange *exchange) {
    hf_exchange_reconsider(exchange);
    exchange->broker->topology_version++;
    hf_map_add(&exchange->vhost->exchanges, &exchange->by_name, exchange->spec.name);
    hf_map_add(&exchange->broker->exchanges, &exchange->by_id, hf_key_of(&exchange->id));
}

void hf_exchanges_add_built_in(hf_broker *broker) {
    static const struct {
        const char *name;
        hf_exchange_type type;
    } built_in[] = {
        {"", HF_EXCHANGE_DIRECT},
        {"amq.direct", HF_EXCHANGE_DIRECT},
        {"amq.fanout", HF_EXCHANGE_FANOUT},
        {"amq.topic", HF_EXCHANGE_TOPIC},
        {"amq.headers", HF_EXCHANGE_HEADERS},
        {"amq.match", HF_EXCHANGE_HEADERS},
    };
    for (size_t i = 0; i < HF_COUNT(built_in); i++) {
        hf_exchange_spec spec = {
            .name = hf_span_of(built_in[i].name), .type = built_in[i].type, .durable = true};
        start_create_record(broker, HF_DEFAULT_VHOST_ID + 1 + i, &broker->vhost, &spec);
        hf_exchange *exchange = read_exchange(broker, hf_buf_span(&broker->record));
        HF_ASSERT(exchange != NULL);
        add_exchange(exchange);
    }
}

bool hf_apply_exchange_create(hf_broker *broker, hf_span payload) {
    hf_exchange *exchange = read_exchange(broker, payload);
    bool valid = exchange != NULL && hf_broker_take_id(broker, exchange->id) &&
                 hf_exchange_by_id(broker, exchange->id) == NULL;
    if (valid && hf_exchange_by_name(exchange->vhost, exchange->spec.name) == NULL) {
        add_exchange(exchange);
        if (!exchange->spec.delayed) return true;
        exchange->holder = hf_queue_open_holder(exchange);
        valid = exchange->holder != NULL;
    } else {
        free(exchange);
    }
    return valid;
}

hf_exchange *hf_exchange_find(hf_session *session, hf_span name) {
    return hf_exchange_by_name(session->vhost, name);
}

const hf_exchange_spec *hf_exchange_describe(const hf_exchange *exchange) {
    return &exchange->spec;
}

hf_status hf_exchange_create(hf_session *session, const hf_exchange_spec *spec, hf_waiter *waiter) {
    hf_broker *broker = session->broker;
    start_create_record(broker, broker->next_id++, session->vhost, spec);
    return hf_broker_await(broker, hf_record_propose(broker, HF_RECORD_EXCHANGE_CREATE), waiter);
}

void hf_exchange_propose_delete(hf_exchange *exchange) {
    HF_ASSERT(exchange->id >= HF_FIRST_FREE_ID);
    hf_buf_add_u64(hf_record_start(exchange->broker), exchange->id);
    hf_record_propose(exchange->broker, HF_RECORD_EXCHANGE_DELETE);
}

hf_status hf_exchange_delete(hf_exchange *exchange, bool if_unused, hf_waiter *waiter,
                             hf_ticket *ticket) {
    if (if_unused && hf_broker_await(exchange->broker, exchange->last_bind, waiter) == HF_AGAIN)
        return HF_AGAIN;
    if (if_unused && exchange->outbound.first != NULL) return HF_IN_USE;
    hf_exchange_propose_delete(exchange);
    *ticket = hf_store_last_index(exchange->broker->store);
    return HF_DONE;
}

static void remove_binding(hf_broker *broker, hf_binding *binding) {
    hf_exchange *source = binding->source;
    hf_matcher_remove(&source->matcher, &binding->pattern);
    hf_list_remove(&binding->outbound);
    hf_list_remove(&binding->inbound);
    hf_map_remove(&broker->bindings, &binding->entry);
    free(binding);
    if (source->spec.auto_delete && source->outbound.first == NULL) {
        hf_list_push(&broker->unbound_exchanges, &source->unbound);
    }
}

static void remove_inbound(hf_broker *broker, hf_list *inbound) {
    HF_LIST_EACH (link, inbound) remove_binding(broker, HF_CONTAINER(link, hf_binding, inbound));
}

static void remove_exchange(hf_broker *broker, hf_exchange *exchange) {
    HF_LIST_EACH (link, &exchange->outbound)
        remove_binding(broker, HF_CONTAINER(link, hf_binding, outbound));
    remove_inbound(broker, &exchange->inbound);
    hf_list_remove(&exchange->unbound);
    /* Records that name the holder may still be on their way, so it goes by one of its own. */
    if (exchange->holder != NULL && broker->serving)
        hf_list_push(&broker->orphans, &exchange->holder->owned);
    hf_map_remove(&exchange->vhost->exchanges, &exchange->by_name);
    hf_map_remove(&broker->exchanges, &exchange->by_id);
    free(exchange);
}

/* A list and not recursion: a chain of exchanges can be any length. */
static void remove_unbound(hf_broker *broker) {
    for (hf_link *link; (link = hf_list_pop(&broker->unbound_exchanges)) != NULL;) {
        remove_exchange(broker, HF_CONTAINER(link, hf_exchange, unbound));
    }
}

void hf_bindings_remove(hf_broker *broker, hf_list *inbound) {
    remove_inbound(broker, inbound);
    remove_unbound(broker);
}

void hf_exchanges_free(hf_broker *broker) {
    HF_MAP_EACH (entry, &broker->exchanges)
        remove_exchange(broker, HF_CONTAINER(entry, hf_exchange, by_id));
}

bool hf_apply_exchange_delete(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    uint64_t id = hf_read_u64(&reader);
    if (!hf_reader_finished(&reader) || id < HF_FIRST_FREE_ID) return false;
    hf_exchange *exchange = hf_exchange_by_id(broker, id);
    if (exchange != NULL) remove_exchange(broker, exchange);
    remove_unbound(broker);
    return true;
}

/* Builds the binding's record, which is also its identity, and looks for it. */
static hf_binding *find_binding(const hf_binding_spec *spec) {
    hf_broker *broker = spec->source->broker;
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u64(record, spec->source->id);
    hf_buf_add_u64(record, spec->queue != NULL ? spec->queue->id : spec->exchange->id);
    hf_buf_add_str8(record, spec->key);
    hf_buf_add(record, spec->arguments);
    hf_entry *entry = hf_map_find(&broker->bindings, hf_buf_span(record));
    return entry == NULL ? NULL : HF_CONTAINER(entry, hf_binding, entry);
}

hf_status hf_bind(const hf_binding_spec *spec, hf_waiter *waiter) {
    if (find_binding(spec) != NULL) return HF_DONE;
    hf_exchange *source = spec->source;
    source->last_bind = hf_record_propose(source->broker, HF_RECORD_BIND);
    return hf_broker_await(source->broker, source->last_bind, waiter);
}

hf_ticket hf_unbind(const hf_binding_spec *spec) {
    return find_binding(spec) == NULL ? 0
                                      : hf_record_propose(spec->source->broker, HF_RECORD_UNBIND);
}

bool hf_apply_bind(hf_broker *broker, hf_span payload) {
    hf_binding *binding = hf_alloc(sizeof *binding + payload.size);
    hf_put_span(binding->record, payload);
    binding->record_size = payload.size;
    hf_span record = {binding->record, payload.size};
    hf_reader reader = hf_reader_of(record);
    hf_exchange *source = binding->source = hf_exchange_by_id(broker, hf_read_u64(&reader));
    uint64_t destination = hf_read_u64(&reader);
    binding->queue = hf_queue_by_id(broker, destination);
    if (binding->queue != NULL && binding->queue->is_holder) binding->queue = NULL;
    binding->exchange = hf_exchange_by_id(broker, destination);
    binding->pattern.key = hf_read_str8(&reader);
    binding->pattern.arguments = hf_read_rest(&reader);
    if (reader.failed || source == NULL || (binding->queue == NULL && binding->exchange == NULL) ||
        hf_map_find(&broker->bindings, record) != NULL) {
        free(binding);
        return !reader.failed;
    }
    hf_map_add(&broker->bindings, &binding->entry, record);
    hf_matcher_add(&source->matcher, &binding->pattern);
    broker->topology_version++;
    hf_list_push(&source->outbound, &binding->outbound);
    hf_list_push(binding->queue != NULL ? &binding->queue->inbound : &binding->exchange->inbound,
                 &binding->inbound);
    return true;
}

bool hf_apply_unbind(hf_broker *broker, hf_span payload) {
    hf_entry *entry = hf_map_find(&broker->bindings, payload);
    if (entry != NULL) remove_binding(broker, HF_CONTAINER(entry, hf_binding, entry));
    remove_unbound(broker);
    return true;
}

void hf_exchanges_save(hf_broker *broker, hf_buf *records) {
    HF_MAP_EACH (entry, &broker->exchanges) {
        const hf_exchange *exchange = HF_CONTAINER(entry, hf_exchange, by_id);
        if (exchange->id < HF_FIRST_FREE_ID) continue;
        start_create_record(broker, exchange->id, exchange->vhost, &exchange->spec);
        hf_record_save(broker, HF_RECORD_EXCHANGE_CREATE, records);
    }
    HF_MAP_EACH (entry, &broker->bindings) {
        const hf_binding *binding = HF_CONTAINER(entry, hf_binding, entry);
        hf_record_add(records, HF_RECORD_BIND, (hf_span){binding->record, binding->record_size});
    }
}
