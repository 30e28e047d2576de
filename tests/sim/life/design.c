#include "sim/life/design.h"

#include <stdio.h>

static void forbid(sim_design *design, unsigned features) {
    design->declared &= ~features;
    design->switched &= ~features;
}

static void draw_features(sim_design *design, sim_random *random) {
    uint64_t odds = sim_between(random, 2, 6);
    uint64_t policy_odds = sim_one_in(random, 3) ? 2 : 0;
    for (unsigned feature = 1; feature < SIM_FEATURES_END; feature <<= 1) {
        if (!sim_one_in(random, feature == SIM_DEAD_LETTER ? 2 : odds)) continue;
        *(sim_one_in(random, policy_odds) ? &design->switched : &design->declared) |= feature;
    }
    /* Chance alone would seldom give a line that can be replayed. */
    if (sim_one_in(random, 5)) {
        forbid(design, SIM_DEAD_LETTER | SIM_LIMIT | SIM_EXPIRES);
        design->declared |= SIM_REPLAY & ~design->switched;
    }
    if (design->declared & SIM_KEYED) design->declared &= ~(unsigned)SIM_PRIORITY;
    if (design->entrance == SIM_GATED) forbid(design, SIM_DEDUPLICATE);
    if (!sim_design_allows(design, SIM_DEAD_LETTER)) design->target = SIM_OPEN;
    /* A queue that goes takes its bindings and its ids along. */
    if (design->entrance != SIM_DIRECT || design->target == SIM_CYCLIC ||
        sim_design_allows(design, SIM_DEDUPLICATE)) {
        forbid(design, SIM_EXPIRES);
    }
    design->quorum = (design->declared & SIM_LIMIT) != 0 && sim_one_in(random, 3);
}

/* Most pass within an episode or two. Some outlast many restarts. */
static uint64_t draw_duration(sim_random *random) {
    uint64_t unit_ms = sim_one_in(random, 4) ? 1000 : 30;
    return unit_ms * sim_magnitude(random, 9);
}

sim_design sim_design_draw(sim_random *random) {
    static const sim_entrance entrances[] = {SIM_DIRECT, SIM_DIRECT,  SIM_DIRECT,  SIM_DIRECT,
                                             SIM_DIRECT, SIM_DELAYED, SIM_DELAYED, SIM_GATED};
    static const hf_overflow overflows[] = {HF_OVERFLOW_DROP_HEAD, HF_OVERFLOW_DROP_HEAD,
                                            HF_OVERFLOW_REFUSE, HF_OVERFLOW_REFUSE_AND_DEAD_LETTER};
    sim_design design = {.entrance = entrances[sim_below(random, HF_COUNT(entrances))]};
    design.target = (sim_target)sim_below(random, SIM_CYCLIC + 1);
    draw_features(&design, random);
    design.own_ttls = sim_one_in(random, 3);
    design.overflow = overflows[sim_below(random, HF_COUNT(overflows))];
    design.ttl_ms = draw_duration(random);
    design.target_ttl_ms = draw_duration(random);
    design.expires_ms = draw_duration(random);
    design.window_ms = draw_duration(random);
    design.replay_ms = 8 * draw_duration(random);
    design.length_max = sim_magnitude(random, 7) - sim_one_in(random, 8);
    /* What comes round a cycle would wait for ever for a queue that takes nothing. */
    if (design.target == SIM_CYCLIC) design.length_max = hf_max(design.length_max, 1);
    design.bytes_max = 64 * sim_magnitude(random, 9);
    design.delivery_limit = sim_below(random, 4);
    design.retry_min_ms = draw_duration(random) / 10;
    design.retry_max_ms = design.retry_min_ms * sim_between(random, 1, 10);
    design.retry_multiplier = sim_between(random, 1, 3);
    design.key_count = sim_magnitude(random, 6);
    return design;
}

unsigned sim_design_in_force(const sim_design *design, unsigned policy) {
    unsigned features = design->declared | policy;
    return features & SIM_KEYED ? features & ~(unsigned)SIM_PRIORITY : features;
}

unsigned sim_features_of(const hf_rules *rules) {
    const bool on[] = {
        rules->ttl_ms != HF_NEVER,
        rules->length_max != HF_UNLIMITED,
        rules->bytes_max != HF_UNLIMITED,
        rules->dead_letter_exchange.data != NULL,
        rules->priority_max > 0,
        rules->single_active,
        rules->delivery_limit != HF_UNLIMITED,
        rules->retry_min_ms > 0,
        rules->deduplication_ms > 0,
        rules->ordering_key.data != NULL,
        rules->replay_window_ms > 0,
        rules->expires_ms != HF_NEVER,
    };
    _Static_assert(1 << HF_COUNT(on) == SIM_FEATURES_END, "one for each feature, in order");
    unsigned features = 0;
    for (unsigned i = 0; i < HF_COUNT(on); i++) features |= (unsigned)on[i] << i;
    return features;
}

uint64_t sim_design_back_off(const sim_design *design, uint32_t failure_count) {
    uint64_t wait_ms = design->retry_min_ms;
    for (; failure_count > 1; failure_count--) {
        wait_ms = hf_min(wait_ms * design->retry_multiplier, design->retry_max_ms);
    }
    return wait_ms;
}

static void add(hf_buf *out, const char *prefix, const char *name, hf_kind kind, hf_span value) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    hf_attributes_add(out, &(hf_attribute){hf_span_of(whole), kind, value});
    hf_attributes_sort(out);
}

void sim_add_number(hf_buf *out, const char *prefix, const char *name, uint64_t number) {
    uint8_t value[sizeof number];
    hf_put_u64(value, number);
    add(out, prefix, name, HF_KIND_INTEGER, (hf_span){value, sizeof value});
}

void sim_add_text(hf_buf *out, const char *prefix, const char *name, const char *text) {
    add(out, prefix, name, HF_KIND_TEXT, hf_span_of(text));
}

void sim_design_write(const sim_design *design, unsigned features, const char *prefix,
                      const char *dead_letter_exchange, hf_buf *out) {
    static const char *const overflows[] = {"drop-head", "reject-publish", "reject-publish-dlx"};
    const struct {
        sim_feature feature;
        const char *name;
        uint64_t value;
    } numbers[] = {
        {SIM_TTL, "message-ttl", design->ttl_ms},
        {SIM_LENGTH, "max-length", design->length_max},
        {SIM_BYTES, "max-length-bytes", design->bytes_max},
        {SIM_PRIORITY, "max-priority", SIM_PRIORITY_MAX},
        {SIM_LIMIT, "delivery-limit", design->delivery_limit},
        {SIM_BACK_OFF, "delayed-retry-min", design->retry_min_ms},
        {SIM_BACK_OFF, "delayed-retry-max", design->retry_max_ms},
        {SIM_BACK_OFF, "delayed-retry-multiplier", design->retry_multiplier},
        {SIM_DEDUPLICATE, "cache-ttl", design->window_ms},
        {SIM_REPLAY, "replay-window", design->replay_ms},
        {SIM_EXPIRES, "expires", design->expires_ms},
    };
    for (size_t i = 0; i < HF_COUNT(numbers); i++) {
        if (features & numbers[i].feature)
            sim_add_number(out, prefix, numbers[i].name, numbers[i].value);
    }
    hf_span yes = hf_span_of("\1");
    if (features & SIM_SINGLE) add(out, prefix, "single-active-consumer", HF_KIND_BOOL, yes);
    if (features & SIM_DEDUPLICATE) add(out, prefix, "message-deduplication", HF_KIND_BOOL, yes);
    if (features & SIM_KEYED) sim_add_text(out, prefix, "ordering-key", SIM_KEY_HEADER);
    if (features & SIM_DEAD_LETTER)
        sim_add_text(out, prefix, "dead-letter-exchange", dead_letter_exchange);
    if (features & (SIM_LENGTH | SIM_BYTES))
        sim_add_text(out, prefix, "overflow", overflows[design->overflow]);
}
