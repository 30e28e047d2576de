#include "broker/policy.h"

#include "base/log.h"
#include "broker/policies.h"
#include "broker/policy_pattern.h"

/* What a new pattern may cost over all the names there are. */
enum {
    TRIAL_STEPS_MAX = 20 * 1000 * 1000
};

/* A virtual host's map holds them in the order of precedence. */
typedef struct {
    hf_policy policy;
    hf_name_pattern *pattern; /* NULL when this PCRE2 refuses what another took. */
    bool warned;
    hf_entry entry;
    uint8_t record[]; /* Its POLICY_PUT, which `policy` points into. */
} stored_policy;

static stored_policy *stored_of(const hf_entry *entry) {
    return entry == NULL ? NULL : HF_CONTAINER(entry, stored_policy, entry);
}

static stored_policy *find(const hf_vhost *vhost, hf_span name) {
    return stored_of(hf_map_find(&vhost->policies, name));
}

static void discard(hf_vhost *vhost, stored_policy *stored) {
    if (stored == NULL) return;
    hf_map_remove(&vhost->policies, &stored->entry);
    hf_name_pattern_free(stored->pattern);
    free(stored);
}

void hf_policies_free(hf_broker *broker) {
    HF_MAP_EACH (entry, &broker->vhost.policies) discard(&broker->vhost, stored_of(entry));
}

/* ---- Which one applies ---- */

static bool matches(stored_policy *stored, hf_span name) {
    if (stored->pattern == NULL) return false;
    hf_name_verdict verdict = hf_name_pattern_try(stored->pattern, name);
    if (verdict == HF_NAME_TOO_COSTLY && !stored->warned) {
        stored->warned = true;
        hf_log(HF_LOG_WARNING,
               "policy '%.*s' does not apply to '%.*s', nor to other names on which its pattern "
               "backtracks too much",
               HF_SPAN_ARG(stored->policy.name), HF_SPAN_ARG(name));
    }
    return verdict == HF_NAME_MATCHES;
}

hf_policy_choice hf_policy_choose(const hf_vhost *vhost, hf_subject subject, hf_span name) {
    HF_MAP_EACH (entry, &vhost->policies) {
        stored_policy *stored = stored_of(entry);
        if ((stored->policy.subjects & subject) != 0 && matches(stored, name)) {
            return (hf_policy_choice){stored->policy.name, stored->policy.definition};
        }
    }
    return (hf_policy_choice){0};
}

static bool precedes(const hf_policy *a, const hf_policy *b) {
    if (a->priority != b->priority) return a->priority > b->priority;
    return hf_span_compare(a->name, b->name) < 0;
}

/* A map keeps the order of insertion, so those that the new one precedes go to the end again. */
static void insert(hf_vhost *vhost, stored_policy *added) {
    hf_map_add(&vhost->policies, &added->entry, added->policy.name);
    HF_MAP_EACH (entry, &vhost->policies) {
        const stored_policy *other = stored_of(entry);
        if (other == added) break;
        if (precedes(&other->policy, &added->policy)) continue;
        hf_map_remove(&vhost->policies, entry);
        hf_map_add(&vhost->policies, entry, other->policy.name);
    }
}

/* ---- Records ---- */

static hf_buf *start_record(hf_broker *broker, const hf_vhost *vhost, hf_span name) {
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u64(record, vhost->id);
    hf_buf_add_str8(record, name);
    return record;
}

static void build_put(hf_broker *broker, const hf_vhost *vhost, const hf_policy *policy) {
    hf_buf *record = start_record(broker, vhost, policy->name);
    hf_buf_add_u8(record, (uint8_t)policy->subjects);
    hf_buf_add_u64(record, (uint64_t)policy->priority);
    hf_buf_add_str32(record, policy->pattern);
    hf_buf_add(record, policy->definition);
}

void hf_policies_save(hf_broker *broker, hf_buf *records) {
    HF_MAP_EACH (entry, &broker->vhost.policies) {
        build_put(broker, &broker->vhost, &stored_of(entry)->policy);
        hf_record_save(broker, HF_RECORD_POLICY_PUT, records);
    }
}

bool hf_apply_policy_put(hf_broker *broker, hf_span payload) {
    stored_policy *stored = hf_alloc(sizeof *stored + payload.size);
    hf_put_span(stored->record, payload);
    hf_reader reader = hf_reader_of((hf_span){stored->record, payload.size});
    hf_vhost *vhost = hf_vhost_by_id(broker, hf_read_u64(&reader));
    hf_policy *policy = &stored->policy;
    policy->name = hf_read_str8(&reader);
    policy->subjects = hf_read_u8(&reader);
    policy->priority = (int64_t)hf_read_u64(&reader);
    policy->pattern = hf_read_str32(&reader);
    policy->definition = hf_read_rest(&reader);
    if (reader.failed || vhost == NULL) {
        free(stored);
        return false;
    }
    hf_error error;
    stored->pattern = hf_name_pattern_compile(policy->pattern, &error);
    if (stored->pattern == NULL) {
        hf_log(HF_LOG_ERROR, "policy '%.*s' applies to nothing: %s", HF_SPAN_ARG(policy->name),
               error.text);
    }
    discard(vhost, find(vhost, policy->name));
    insert(vhost, stored);
    return true;
}

bool hf_apply_policy_delete(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    hf_vhost *vhost = hf_vhost_by_id(broker, hf_read_u64(&reader));
    hf_span name = hf_read_str8(&reader);
    if (!hf_reader_finished(&reader) || vhost == NULL) return false;
    discard(vhost, find(vhost, name));
    return true;
}

/* ---- Checks ---- */

static bool try_names(hf_name_pattern *pattern, const hf_map *by_name, hf_error *error) {
    HF_MAP_EACH (entry, by_name) {
        const hf_span name = {entry->hh.key, entry->hh.keylen};
        if (hf_name_pattern_try(pattern, name) == HF_NAME_TOO_COSTLY) {
            return hf_fail(error, HF_ERR_INVALID, "pattern backtracks too much on the name '%.*s'",
                           HF_SPAN_ARG(name));
        }
        if (hf_name_pattern_steps(pattern) > TRIAL_STEPS_MAX) {
            return hf_fail(error, HF_ERR_INVALID,
                           "pattern backtracks too much for this many names: start it with ^");
        }
    }
    return true;
}

static bool check_pattern(const hf_vhost *vhost, const hf_policy *policy, hf_error *error) {
    hf_name_pattern *pattern = hf_name_pattern_compile(policy->pattern, error);
    bool usable =
        pattern != NULL &&
        ((policy->subjects & HF_ON_QUEUE) == 0 || try_names(pattern, &vhost->queues, error)) &&
        ((policy->subjects & HF_ON_EXCHANGE) == 0 || try_names(pattern, &vhost->exchanges, error));
    hf_name_pattern_free(pattern);
    return usable;
}

static bool check(const hf_session *session, const hf_policy *policy, hf_error *error) {
    const hf_vhost *vhost = session->vhost;
    if (policy->name.size == 0 || policy->name.size > UINT8_MAX) {
        return hf_fail(error, HF_ERR_INVALID, "a policy's name must have 1 to %d bytes", UINT8_MAX);
    }
    if (policy->definition.size > HF_POLICY_DEFINITION_SIZE_MAX) {
        return hf_fail(error, HF_ERR_INVALID, "definition is larger than %d bytes",
                       HF_POLICY_DEFINITION_SIZE_MAX);
    }
    if (hf_map_count(&vhost->policies) >= HF_POLICY_COUNT_MAX &&
        find(vhost, policy->name) == NULL) {
        return hf_fail(error, HF_ERR_INVALID, "a virtual host can have at most %d policies",
                       HF_POLICY_COUNT_MAX);
    }
    return hf_rules_check_policy(policy->definition, hf_broker_member_count(session->broker),
                                 error) &&
           check_pattern(vhost, policy, error);
}

/* ---- Calls ---- */

const hf_policy *hf_policy_find(const hf_session *session, hf_span name) {
    const stored_policy *stored = find(session->vhost, name);
    return stored == NULL ? NULL : &stored->policy;
}

const hf_policy *hf_policy_next(const hf_session *session, const hf_policy *previous) {
    const hf_entry *next = previous == NULL
                               ? session->vhost->policies.first
                               : HF_CONTAINER(previous, stored_policy, policy)->entry.hh.next;
    return next == NULL ? NULL : &stored_of(next)->policy;
}

hf_status hf_policies_await(hf_session *session, hf_waiter *waiter) {
    return hf_broker_await(session->broker, session->vhost->last_policy_change, waiter);
}

static hf_ticket propose(hf_session *session, hf_broker_record type) {
    session->vhost->last_policy_change = hf_record_propose(session->broker, type);
    return session->vhost->last_policy_change;
}

/* Some clients put their policies at each start, which need not cost a pass over every queue. */
static bool is_in_force(const hf_session *session, const hf_policy *policy) {
    const hf_policy *current = hf_policy_find(session, policy->name);
    return current != NULL &&
           hf_broker_committed(session->broker, session->vhost->last_policy_change) &&
           current->subjects == policy->subjects && current->priority == policy->priority &&
           hf_span_equal(current->pattern, policy->pattern) &&
           hf_span_equal(current->definition, policy->definition);
}

bool hf_policy_put(hf_session *session, const hf_policy *policy, hf_ticket *ticket,
                   hf_error *error) {
    *ticket = 0;
    if (is_in_force(session, policy)) return true;
    if (!check(session, policy, error)) return false;
    build_put(session->broker, session->vhost, policy);
    *ticket = propose(session, HF_RECORD_POLICY_PUT);
    return true;
}

bool hf_policy_delete(hf_session *session, hf_span name, hf_ticket *ticket) {
    if (find(session->vhost, name) == NULL) return false;
    start_record(session->broker, session->vhost, name);
    *ticket = propose(session, HF_RECORD_POLICY_DELETE);
    return true;
}
