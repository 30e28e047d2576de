/* publish.c: from an exchange and keys to queues, and from there into the journal. */
#include "broker/state.h"

/* Both return whether the destination counts as one, and list it the first time. */
static bool reach_queue(hf_route_scratch *route, hf_queue *queue) {
    if (queue == NULL || queue->deletion != 0) return false;
    if (queue->routed_at != route->message_number) HF_VEC_PUSH(route->queues, queue);
    queue->routed_at = route->message_number;
    return true;
}

static bool reach_exchange(hf_route_scratch *route, hf_exchange *exchange) {
    if (exchange == NULL) return false;
    if (exchange->routed_at != route->message_number) HF_VEC_PUSH(route->exchanges, exchange);
    exchange->routed_at = route->message_number;
    return true;
}

static bool route_by_name(hf_route_scratch *route, const hf_vhost *vhost,
                          const hf_routing *routing) {
    bool routed = false;
    for (size_t i = 0; i < routing->key_count; i++) {
        routed |= reach_queue(route, hf_queue_by_name(vhost, routing->keys[i]));
    }
    return routed;
}

static bool route_by_bindings(hf_route_scratch *route, const hf_exchange *exchange,
                              const hf_routing *routing, hf_span headers) {
    hf_exchange_type type = exchange->spec.type;
    size_t key_count =
        type == HF_EXCHANGE_DIRECT || type == HF_EXCHANGE_TOPIC ? routing->key_count : 1;
    bool routed = false;
    for (size_t k = 0; k < key_count; k++) {
        route->match.matched.count = 0;
        hf_matcher_match(&exchange->matcher, routing->keys[k], headers, &route->match);
        for (size_t i = 0; i < route->match.matched.count; i++) {
            const hf_binding *binding =
                HF_CONTAINER(route->match.matched.items[i], hf_binding, pattern);
            routed |= binding->queue != NULL ? reach_queue(route, binding->queue)
                                             : reach_exchange(route, binding->exchange);
        }
    }
    return routed;
}

hf_targets hf_route(hf_exchange *exchange, hf_routing *routing) {
    hf_route_scratch *route = &exchange->broker->route;
    route->message_number++;
    route->queues.count = route->exchanges.count = 0;
    reach_exchange(route, exchange);
    hf_span headers = {0};
    bool has_headers = false;
    for (size_t i = 0; i < route->exchanges.count; i++) {
        const hf_exchange *next = route->exchanges.items[i];
        if (next->spec.type == HF_EXCHANGE_HEADERS && !has_headers) {
            headers = routing->headers(routing);
            has_headers = true;
        }
        bool routed = next->spec.name.size == 0 ? route_by_name(route, next->vhost, routing)
                                                : route_by_bindings(route, next, routing, headers);
        if (!routed && next->has_alternate) {
            reach_exchange(route, hf_exchange_by_name(next->vhost, next->alternate));
        }
    }
    return (hf_targets){route->queues.items, route->queues.count};
}

hf_ticket hf_publish(hf_broker *broker, hf_targets targets, const hf_message *message) {
    hf_log_list *logs = &broker->route.logs;
    logs->count = 0;
    for (size_t i = 0; i < targets.count; i++) {
        if (targets.queues[i]->deletion == 0) HF_VEC_PUSH(*logs, targets.queues[i]->cursor.log);
    }
    broker->stats.published++;
    if (logs->count > 0)
        return hf_store_add_message(broker->store, message, logs->items, logs->count);
    /* It may be unroutable because of a deletion, which must be certain before anyone hears so. */
    broker->stats.dropped[HF_DROP_UNROUTABLE]++;
    return hf_store_last_index(broker->store);
}
