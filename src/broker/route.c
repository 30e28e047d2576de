/* route.c: from an exchange and keys to queues. */
#include "broker/hashing.h"

typedef struct {
    hf_route_scratch *scratch;
    const hf_publication *publication;
    hf_codec *codec;
    hf_exchange *gate; /* For what the exchange at hand leads to. */
    hf_span headers;
    bool has_headers;
} journey;

/* Both return whether the destination counts as one, and list it the first time. */
static bool reach_queue(journey *way, hf_queue *queue) {
    hf_route_scratch *scratch = way->scratch;
    if (queue == NULL || hf_queue_going(queue)) return false;
    if (queue->routed_at != scratch->message_number)
        HF_VEC_PUSH(scratch->targets, (hf_target){queue, way->gate});
    queue->routed_at = scratch->message_number;
    return true;
}

static bool reach_exchange(journey *way, hf_exchange *exchange) {
    hf_route_scratch *scratch = way->scratch;
    if (exchange == NULL) return false;
    if (exchange->routed_at == scratch->message_number) return true;
    HF_VEC_PUSH(scratch->exchanges, exchange);
    exchange->routed_at = scratch->message_number;
    exchange->gate = way->gate;
    return true;
}

static bool follow(journey *way, const hf_binding *binding) {
    return binding->queue != NULL ? reach_queue(way, binding->queue)
                                  : reach_exchange(way, binding->exchange);
}

static bool route_by_name(journey *way, const hf_vhost *vhost) {
    bool routed = false;
    for (size_t i = 0; i < way->publication->key_count; i++) {
        routed |= reach_queue(way, hf_queue_by_name(vhost, way->publication->keys[i]));
    }
    return routed;
}

static bool route_by_hash(journey *way, const hf_exchange *exchange) {
    const hf_rules *rules = &exchange->rules;
    hf_span key = way->publication->keys[0];
    /* All that lack the field go one way. */
    if (rules->hash_field.data != NULL &&
        !way->codec->field(way->codec, &way->publication->message, rules->hash_place,
                           rules->hash_field, &key)) {
        key = (hf_span){0};
    }
    const hf_binding *binding = hf_hash_choose(exchange, key);
    return binding != NULL && follow(way, binding);
}

static bool route_by_patterns(journey *way, const hf_exchange *exchange) {
    const hf_publication *publication = way->publication;
    hf_match_scratch *match = &way->scratch->match;
    hf_exchange_type type = exchange->spec.type;
    if (type == HF_EXCHANGE_HEADERS && !way->has_headers) {
        way->headers = way->codec->headers(way->codec, &publication->message);
        way->has_headers = true;
    }
    size_t key_count =
        type == HF_EXCHANGE_DIRECT || type == HF_EXCHANGE_TOPIC ? publication->key_count : 1;
    bool routed = false;
    for (size_t k = 0; k < key_count; k++) {
        match->matched.count = 0;
        hf_matcher_match(&exchange->matcher, publication->keys[k], way->headers, match);
        for (size_t i = 0; i < match->matched.count; i++) {
            routed |= follow(way, HF_CONTAINER(match->matched.items[i], hf_binding, pattern));
        }
    }
    return routed;
}

static bool asks_for_delay(journey *way) {
    const hf_message *message = &way->publication->message;
    hf_view view;
    way->codec->view(way->codec, message, &view);
    return view.delay_ms > 0 && !hf_notes_read(message->notes).was_delayed;
}

static bool route_through(journey *way, hf_exchange *exchange) {
    way->gate = exchange->gate;
    if (exchange->holder != NULL && asks_for_delay(way)) return reach_queue(way, exchange->holder);
    if (exchange->spec.type == HF_EXCHANGE_DEDUPLICATING && way->gate == NULL) way->gate = exchange;
    if (exchange->spec.name.size == 0) return route_by_name(way, exchange->vhost);
    return exchange->spec.type == HF_EXCHANGE_HASH ? route_by_hash(way, exchange)
                                                   : route_by_patterns(way, exchange);
}

hf_targets hf_route(hf_exchange *exchange, const hf_publication *publication) {
    hf_route_scratch *scratch = &exchange->broker->route;
    journey way = {scratch, publication,
                   .codec = hf_codec_of(exchange->broker, &publication->message)};
    scratch->message_number++;
    scratch->targets.count = scratch->exchanges.count = 0;
    reach_exchange(&way, exchange);
    for (size_t i = 0; i < scratch->exchanges.count; i++) {
        hf_exchange *next = scratch->exchanges.items[i];
        hf_span alternate = next->rules.alternate_exchange;
        if (!route_through(&way, next) && alternate.data != NULL) {
            reach_exchange(&way, hf_exchange_by_name(next->vhost, alternate));
        }
    }
    return (hf_targets){scratch->targets.items, scratch->targets.count};
}
