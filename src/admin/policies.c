/* policies.c: /api/policies. */
#include "broker/policies.h"
#include "admin/json.h"
#include "admin/resources.h"

static const struct {
    const char *name;
    unsigned subjects;
} scopes[] = {
    {"all", HF_ON_QUEUE | HF_ON_EXCHANGE},
    {"queues", HF_ON_QUEUE},
    {"classic_queues", HF_ON_CLASSIC},
    {"quorum_queues", HF_ON_QUORUM},
    {"streams", HF_ON_STREAM},
    {"exchanges", HF_ON_EXCHANGE},
};

static const char *scope_name(unsigned subjects) {
    for (size_t i = 0; i < HF_COUNT(scopes); i++) {
        if (scopes[i].subjects == subjects) return scopes[i].name;
    }
    return NULL;
}

/* The first is the default. */
static bool read_scope(const json_t *name, unsigned *subjects, hf_error *error) {
    for (size_t i = 0; i < HF_COUNT(scopes); i++) {
        if (name != NULL && !hf_span_is(admin_json_span(name), scopes[i].name)) continue;
        *subjects = scopes[i].subjects;
        return true;
    }
    return hf_fail(error, HF_ERR_INVALID,
                   "apply-to must be all, queues, classic_queues, quorum_queues, streams or "
                   "exchanges (got '%s')",
                   json_string_value(name));
}

static json_t *describe(const admin_request *request, const hf_policy *policy) {
    json_t *object = json_object();
    json_object_set_new(object, "vhost", admin_json_text(request->vhost));
    json_object_set_new(object, "name", admin_json_text(policy->name));
    json_object_set_new(object, "pattern", admin_json_text(policy->pattern));
    json_object_set_new(object, "apply-to", json_string(scope_name(policy->subjects)));
    json_object_set_new(object, "definition", admin_json_from_attributes(policy->definition));
    json_object_set_new(object, "priority", json_integer(policy->priority));
    return object;
}

/* By ascending priority, as RabbitMQ lists them. */
void admin_list_policies(admin_request *request) {
    json_t *list = json_array();
    for (const hf_policy *policy = NULL; (policy = hf_policy_next(request->session, policy));) {
        json_array_insert_new(list, 0, describe(request, policy));
    }
    admin_answer_json(request, list);
}

void admin_get_policy(admin_request *request) {
    const hf_policy *policy = hf_policy_find(request->session, request->parameters[0]);
    if (policy == NULL) {
        admin_refuse_missing(request);
    } else {
        admin_answer_json(request, describe(request, policy));
    }
}

/* Other fields are ignored: tools send back the `vhost` and `name` that they were given. */
static bool read_policy(const json_t *body, hf_policy *policy, hf_buf *attributes,
                        hf_error *error) {
    if (!admin_is_utf8(policy->name)) {
        return hf_fail(error, HF_ERR_INVALID, "a policy's name must be UTF-8");
    }
    json_t *pattern, *definition, *priority, *scope;
    if (!admin_json_field(body, (admin_field){"pattern", JSON_STRING, true}, &pattern, error) ||
        !admin_json_field(body, (admin_field){"definition", JSON_OBJECT, true}, &definition,
                          error) ||
        !admin_json_field(body, (admin_field){"priority", JSON_INTEGER, false}, &priority, error) ||
        !admin_json_field(body, (admin_field){"apply-to", JSON_STRING, false}, &scope, error) ||
        !admin_json_to_attributes(definition, attributes, error)) {
        return false;
    }
    policy->pattern = admin_json_span(pattern);
    policy->definition = hf_buf_span(attributes);
    policy->priority = json_integer_value(priority);
    return read_scope(scope, &policy->subjects, error);
}

void admin_put_policy(admin_request *request) {
    if (hf_policies_await(request->session, &request->waiter) == HF_AGAIN) return;
    hf_policy policy = {.name = request->parameters[0]};
    hf_buf definition = {0};
    hf_error error;
    admin_answer_empty(request, hf_policy_find(request->session, policy.name) == NULL ? 201 : 204);
    if (!read_policy(request->body, &policy, &definition, &error) ||
        !hf_policy_put(request->session, &policy, &request->response.ticket, &error)) {
        admin_refuse(request, 400, "%s", error.text);
    }
    hf_buf_free(&definition);
}

void admin_delete_policy(admin_request *request) {
    if (hf_policies_await(request->session, &request->waiter) == HF_AGAIN) return;
    admin_answer_empty(request, 204);
    if (!hf_policy_delete(request->session, request->parameters[0], &request->response.ticket)) {
        admin_refuse_missing(request);
    }
}
