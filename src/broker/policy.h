/* policy.h: policies, as the broker's own files see them: their records, and which one applies. */
#pragma once

#include "broker/state.h"

/* Borrowed until policies next change; both are empty when none applies. */
typedef struct {
    hf_span name, definition;
} hf_policy_choice;

hf_policy_choice hf_policy_choose(const hf_vhost *vhost, hf_subject subject, hf_span name);
void hf_policies_free(hf_broker *broker);

void hf_policies_save(hf_broker *broker, hf_buf *records);
/* The caller then works out the rules of every queue and exchange anew, without using the old. */
bool hf_apply_policy_put(hf_broker *broker, hf_span payload);
bool hf_apply_policy_delete(hf_broker *broker, hf_span payload);
