/* cluster.c: /api/cluster. */
#include <inttypes.h>
#include <stdio.h>

#include "admin/json.h"
#include "admin/resources.h"
#include "io/address.h"

static json_t *id_or_null(uint16_t id) {
    return id == 0 ? json_null() : json_integer(id);
}

static json_t *describe_member(const hf_member_status *member, uint16_t leader_id) {
    static const char *const roles[] = {
        [HF_MEMBER_AWAITED] = "awaited",
        [HF_MEMBER_JOINING] = "joining",
        [HF_MEMBER_VOTER] = "voter",
    };
    json_t *object = json_object();
    json_object_set_new(object, "id", json_integer(member->at.id));
    json_object_set_new(object, "address", admin_json_text(hf_span_of(member->at.address)));
    json_object_set_new(object, "role", json_string(roles[member->role]));
    json_object_set_new(object, "leader", json_boolean(member->at.id == leader_id));
    json_object_set_new(object, "connected", json_boolean(member->connected));
    json_object_set_new(object, "copying", json_boolean(member->copying));
    json_object_set_new(object, "damaged", json_boolean(member->damaged));
    json_object_set_new(object, "disk_short", json_boolean(member->disk_short));
    json_object_set_new(object, "applied_index", admin_json_count(member->applied_index));
    return object;
}

void admin_get_cluster(admin_request *request) {
    hf_cluster_status status;
    hf_node_describe(request->node, &status);
    json_t *members = json_array();
    for (size_t i = 0; i < status.member_count; i++) {
        json_array_append_new(members, describe_member(&status.members[i], status.leader_id));
    }
    const char *why = NULL;
    bool ready = hf_node_ready(request->node, &why);
    json_t *object = json_object();
    json_object_set_new(object, "node_id", id_or_null(status.id));
    json_object_set_new(object, "leader_id", id_or_null(status.leader_id));
    /* A text, since many readers of JSON round a number of 64 bits. */
    json_object_set_new(object, "cluster_id",
                        status.cluster_id == 0 ? json_null()
                                               : json_sprintf("%016" PRIx64, status.cluster_id));
    json_object_set_new(object, "term", admin_json_count(status.term));
    json_object_set_new(object, "applied_index", admin_json_count(status.applied_index));
    json_object_set_new(object, "ready", json_boolean(ready));
    json_object_set_new(object, "reason", ready ? json_null() : admin_json_text(hf_span_of(why)));
    json_object_set_new(object, "members", members);
    admin_answer_json(request, object);
}

/* ---- Changes ---- */

static void refuse(admin_request *request, const hf_error *error) {
    unsigned status = error->code == HF_ERR_LOCKED    ? 409
                      : error->code == HF_ERR_MISSING ? 404
                                                      : 400;
    admin_refuse(request, status, "%s", error->text);
}

static bool take_id(uint64_t number, uint16_t *id, hf_error *error) {
    *id = (uint16_t)number;
    return (number >= 1 && number <= UINT16_MAX) ||
           hf_fail(error, HF_ERR_INVALID, "a node's id must be a number from 1 to 65535");
}

static bool read_path_id(const admin_request *request, uint16_t *id, hf_error *error) {
    uint64_t number;
    return take_id(hf_decimal_parse(request->parameters[0], &number) ? number : 0, id, error);
}

static bool read_address(const json_t *body, hf_node_address *member, hf_error *error) {
    json_t *given;
    if (!admin_json_field(body, (admin_field){"address", JSON_STRING, true}, &given, error)) {
        return false;
    }
    hf_endpoint endpoint;
    const char *fault = hf_endpoint_parse(admin_json_span(given), &endpoint);
    snprintf(member->address, sizeof member->address, "%s", json_string_value(given));
    return fault == NULL || hf_fail(error, HF_ERR_INVALID, "address %s", fault);
}

void admin_add_member(admin_request *request) {
    hf_node_address member = {0};
    hf_error error;
    admin_answer_empty(request, 201);
    if (!read_path_id(request, &member.id, &error) ||
        !read_address(request->body, &member, &error) ||
        !hf_node_add_member(request->node, &member, &request->response.ticket, &error)) {
        refuse(request, &error);
    }
}

static bool check_member(const hf_node *node, uint16_t id, hf_error *error) {
    hf_cluster_status status;
    hf_node_describe(node, &status);
    bool found = status.id == 0; /* A single node has a better reason to refuse. */
    for (size_t i = 0; i < status.member_count; i++) found |= status.members[i].at.id == id;
    return found || hf_fail(error, HF_ERR_MISSING, "node %u is not a member", id);
}

void admin_remove_member(admin_request *request) {
    uint16_t id;
    hf_error error;
    admin_answer_empty(request, 204);
    if (!read_path_id(request, &id, &error) || !check_member(request->node, id, &error) ||
        !hf_node_remove_member(request->node, id, &request->response.ticket, &error)) {
        refuse(request, &error);
    }
}

/* A misspelt field must not pass for "to any node". */
static bool read_successor(const json_t *body, uint16_t *id, hf_error *error) {
    json_t *given;
    if (!admin_json_field(body, (admin_field){"id", JSON_INTEGER, false}, &given, error)) {
        return false;
    }
    if (json_object_size(body) > (json_object_get(body, "id") != NULL)) {
        return hf_fail(error, HF_ERR_INVALID, "the only field is id");
    }
    *id = 0;
    return given == NULL || take_id((uint64_t)json_integer_value(given), id, error);
}

void admin_transfer_leader(admin_request *request) {
    uint16_t id;
    hf_error error;
    admin_answer_empty(request, 202);
    if (!read_successor(request->body, &id, &error) ||
        !hf_node_transfer_leadership(request->node, id, &error)) {
        refuse(request, &error);
    }
}
