/* design.h: the rules of one line, drawn from the seed. A line is all that a message can pass:
 *
 *   [delayed or deduplicating exchange] -> main queue -> exchange -> target [-> main queue again]
 *                                                     -> parked queue */
#pragma once

#include "broker/broker.h"
#include "sim/random.h"

/* Rules of the main queue. Each has one value for a line, and is on or off. */
typedef enum {
    SIM_TTL = 1 << 0,
    SIM_LENGTH = 1 << 1,
    SIM_BYTES = 1 << 2,
    SIM_DEAD_LETTER = 1 << 3,
    SIM_PRIORITY = 1 << 4,
    SIM_SINGLE = 1 << 5,
    SIM_LIMIT = 1 << 6,
    SIM_BACK_OFF = 1 << 7,
    SIM_DEDUPLICATE = 1 << 8,
    SIM_KEYED = 1 << 9,
    SIM_REPLAY = 1 << 10,
    SIM_EXPIRES = 1 << 11,
    SIM_FEATURES_END = 1 << 12,
} sim_feature;

typedef enum {
    SIM_DIRECT,
    SIM_DELAYED,
    SIM_GATED,
} sim_entrance;

typedef enum {
    SIM_OPEN,
    SIM_BOUNDED, /* It refuses what is beyond SIM_TARGET_LENGTH. */
    SIM_CYCLIC,  /* It dead-letters to the main queue, after `target_ttl_ms` or a reject. */
} sim_target;

enum {
    SIM_PRIORITY_MAX = 3,
    SIM_TARGET_LENGTH = 5,
};
#define SIM_KEY_HEADER "key"

typedef struct {
    unsigned declared, switched; /* Features: by arguments, and those that policies may add. */
    bool quorum;
    bool own_ttls; /* Some messages bring a TTL. */
    sim_entrance entrance;
    sim_target target;
    hf_overflow overflow;
    uint64_t ttl_ms, target_ttl_ms, expires_ms, window_ms, replay_ms;
    uint64_t length_max, bytes_max;
    uint64_t delivery_limit, retry_min_ms, retry_max_ms, retry_multiplier;
    uint64_t key_count;
} sim_design;

sim_design sim_design_draw(sim_random *random);
static inline bool sim_design_allows(const sim_design *design, unsigned features) {
    return ((design->declared | design->switched) & features) != 0;
}
/* Replay is asked only where no message moves, since one that did would then be there twice. */
static inline bool sim_design_replays(const sim_design *design) {
    return !sim_design_allows(design, SIM_DEAD_LETTER | SIM_LIMIT | SIM_EXPIRES) &&
           design->entrance != SIM_DELAYED;
}
/* True when the main queue loses its messages in the order of their publication. */
static inline bool sim_design_keeps_order(const sim_design *design) {
    return !sim_design_allows(design, SIM_PRIORITY | SIM_BACK_OFF) && !design->quorum &&
           design->entrance != SIM_DELAYED && design->target != SIM_CYCLIC;
}
/* The features in force under a policy with these. */
unsigned sim_design_in_force(const sim_design *design, unsigned policy);
unsigned sim_features_of(const hf_rules *rules);
uint64_t sim_design_back_off(const sim_design *design, uint32_t failure_count);

/* Adds `features` to `out`: as arguments with the prefix "x-", or as a policy with "". */
void sim_design_write(const sim_design *design, unsigned features, const char *prefix,
                      const char *dead_letter_exchange, hf_buf *out);
/* These keep `out` sorted. */
void sim_add_number(hf_buf *out, const char *prefix, const char *name, uint64_t number);
void sim_add_text(hf_buf *out, const char *prefix, const char *name, const char *text);
