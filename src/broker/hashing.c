#include "broker/hashing.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static hf_span destination_name(const hf_binding *binding) {
    return binding->queue != NULL ? binding->queue->spec.name : binding->exchange->spec.name;
}

/* Each destination draws an exponential time for the key, at the rate of its weight, and the
 * earliest wins. Bindings to one destination share a draw, so only the heaviest counts. */
static double time_drawn(const hf_binding *binding, uint64_t key_hash, uint64_t weight) {
    hf_span name = destination_name(binding);
    uint64_t name_hash = XXH3_64bits_withSeed(name.data, name.size, binding->queue == NULL);
    double uniform = (double)((hf_mix(key_hash ^ name_hash) >> 11) + 1) * 0x1p-53;
    return -log(uniform) / (double)weight;
}

const hf_binding *hf_hash_choose(const hf_exchange *exchange, hf_span key) {
    uint64_t key_hash = XXH3_64bits(key.data, key.size);
    const hf_binding *winner = NULL;
    double earliest = INFINITY;
    HF_LIST_EACH (link, &exchange->outbound) {
        const hf_binding *binding = HF_CONTAINER(link, hf_binding, outbound);
        uint64_t weight;
        if (!hf_decimal_parse(binding->pattern.key, &weight) || weight == 0) continue;
        double drawn = time_drawn(binding, key_hash, weight);
        if (drawn >= earliest) continue;
        earliest = drawn;
        winner = binding;
    }
    return winner;
}
