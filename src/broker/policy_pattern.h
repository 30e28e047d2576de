/* policy_pattern.h: regular expressions over names, at a bounded cost. The bound counts steps and
 * not time, so a name gets the same verdict on every run. */
#pragma once

#include "base/error.h"

enum {
    HF_NAME_PATTERN_SIZE_MAX = 1024,
    HF_NAME_PATTERN_GROUPS_MAX = 32, /* Each step copies what the groups have captured. */
    HF_NAME_PATTERN_STEPS_MAX = 4096,
};

typedef struct hf_name_pattern hf_name_pattern;

typedef enum {
    HF_NAME_DIFFERS = 1,
    HF_NAME_MATCHES,
    HF_NAME_TOO_COSTLY,
} hf_name_verdict;

/* NULL on failure. */
hf_name_pattern *hf_name_pattern_compile(hf_span source, hf_error *error);
/* Accepts NULL. */
void hf_name_pattern_free(hf_name_pattern *pattern);

hf_name_verdict hf_name_pattern_try(hf_name_pattern *pattern, hf_span name);
/* Taken by all tries so far. */
uint64_t hf_name_pattern_steps(const hf_name_pattern *pattern);
