/* matcher.h: finds the bindings of one exchange that a message matches. */
#pragma once

#include "base/map.h"
#include "broker/broker.h"

typedef struct hf_match_node hf_match_node;

/* Embedded in a binding, zeroed but for the first two fields. */
typedef struct {
    hf_span key, arguments;
    hf_match_node *node;
    hf_link link;
    bool any, with_x; /* How headers match. */
} hf_pattern;

/* Zeroed but for `type`. Without patterns it holds no memory. */
typedef struct {
    hf_exchange_type type;
    hf_match_node *root;
    hf_map nodes; /* By parent and word. */
} hf_matcher;

void hf_matcher_add(hf_matcher *matcher, hf_pattern *pattern);
void hf_matcher_remove(hf_matcher *matcher, hf_pattern *pattern);

typedef HF_VEC(hf_match_node *) hf_match_nodes;

/* Working memory that lasts from one message to the next. Starts zeroed. */
typedef struct {
    HF_VEC(hf_pattern *) matched;
    hf_match_nodes reached, next;
    uint64_t step;
} hf_match_scratch;

void hf_match_scratch_free(hf_match_scratch *scratch);

/* Adds to `scratch->matched`. A headers exchange looks at `headers` alone, the others at `key`. */
void hf_matcher_match(const hf_matcher *matcher, hf_span key, hf_span headers,
                      hf_match_scratch *scratch);
