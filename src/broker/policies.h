/* policies.h: rules for the queues and exchanges whose names match a pattern. At most one policy
 * applies to each: the one of highest priority, and of those the first by name. */
#pragma once

#include "broker/broker.h"

enum {
    HF_POLICY_COUNT_MAX = 1024, /* In one virtual host. */
    HF_POLICY_DEFINITION_SIZE_MAX = 4096,
};

typedef struct {
    hf_span name;
    hf_span pattern;   /* PCRE2, looked for anywhere in a name. */
    unsigned subjects; /* Any of HF_ON_QUEUE's types, and HF_ON_EXCHANGE. */
    int64_t priority;
    hf_span definition; /* Attributes. */
} hf_policy;

/* What these two return holds until the caller returns to the loop. NULL when there is none. */
const hf_policy *hf_policy_find(const hf_session *session, hf_span name);
/* In the order of precedence; `previous` is NULL for the first. */
const hf_policy *hf_policy_next(const hf_session *session, const hf_policy *previous);

/* HF_DONE once no change is on its way to the disk, else HF_AGAIN. Ask before each change: it is
 * judged against the committed policies, and one at a time keeps each turn of the loop short. */
hf_status hf_policies_await(hf_session *session, hf_waiter *waiter);

/* For both, answer once `*ticket` is committed: the rules are in force by then. */

/* Adds or replaces. False when it is invalid or past a limit, and then nothing has happened. */
bool hf_policy_put(hf_session *session, const hf_policy *policy, hf_ticket *ticket,
                   hf_error *error);
/* False when there is none. */
bool hf_policy_delete(hf_session *session, hf_span name, hf_ticket *ticket);
