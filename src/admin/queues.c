/* queues.c: /api/queues. */
#include "admin/json.h"
#include "admin/resources.h"
#include "broker/operations.h"

#define TIME_FIELD "timestamp_ms"

/* NULL when the request is answered or waits. An operator may reach an exclusive queue. */
static hf_queue *find_queue(admin_request *request) {
    hf_queue *queue = NULL;
    hf_status status =
        hf_queue_find(request->session, request->parameters[0], &request->waiter, &queue);
    if (status == HF_NOT_FOUND) admin_refuse_missing(request);
    return status == HF_DONE || status == HF_LOCKED ? queue : NULL;
}

static const char *type_name(hf_subject type) {
    if (type == HF_ON_STREAM) return "stream";
    return type == HF_ON_QUORUM ? "quorum" : "classic";
}

static json_t *describe(const admin_request *request, const hf_queue_info *info) {
    json_t *object = json_object();
    json_object_set_new(object, "name", admin_json_text(info->spec.name));
    json_object_set_new(object, "vhost", admin_json_text(request->vhost));
    json_object_set_new(object, "type", json_string(type_name(info->rules->subject)));
    json_object_set_new(object, "durable", json_boolean(info->spec.durable));
    json_object_set_new(object, "auto_delete", json_boolean(info->spec.auto_delete));
    json_object_set_new(object, "exclusive", json_boolean(info->spec.exclusive));
    json_object_set_new(object, "arguments", admin_json_from_attributes(info->spec.arguments));
    json_object_set_new(object, "policy", admin_json_text_or_null(info->policy));
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"consumers", info->consumer_count},
        {"messages", info->ready_count + info->out_count + info->retrying_count + info->dead_count},
        {"messages_ready", info->ready_count},
        {"messages_unacknowledged", info->out_count},
        {"messages_retrying", info->retrying_count},
        {"messages_dead", info->dead_count},
        {"messages_kept", info->kept_count},
        {"messages_expired", info->expired_count},
    };
    for (size_t i = 0; i < HF_COUNT(counts); i++) {
        json_object_set_new(object, counts[i].name, admin_json_count(counts[i].value));
    }
    return object;
}

void admin_get_queue(admin_request *request) {
    const hf_queue *queue = find_queue(request);
    if (queue == NULL) return;
    const hf_queue_info info = hf_queue_describe(queue);
    admin_answer_json(request, describe(request, &info));
}

/* ---- Replay ---- */

/* Other fields are refused: with a misspelt time, all that expired would come back. */
static bool read_time(json_t *body, bool required, uint64_t *time_ms, hf_error *error) {
    for (void *at = json_object_iter(body); at != NULL; at = json_object_iter_next(body, at)) {
        if (strcmp(json_object_iter_key(at), TIME_FIELD) == 0) continue;
        return hf_fail(error, HF_ERR_INVALID, "the only field is " TIME_FIELD " (got '%s')",
                       json_object_iter_key(at));
    }
    json_t *time;
    if (!admin_json_field(body, (admin_field){TIME_FIELD, JSON_INTEGER, required}, &time, error)) {
        return false;
    }
    if (json_integer_value(time) < 0) {
        return hf_fail(error, HF_ERR_INVALID, TIME_FIELD " must not be negative");
    }
    *time_ms = (uint64_t)json_integer_value(time);
    return true;
}

static void replay_queue(admin_request *request, hf_replay_kind kind) {
    hf_replay *replay = admin_progress(request, sizeof *replay);
    replay->kind = kind;
    hf_error error;
    if (!read_time(request->body, kind != HF_RESTORE_EXPIRED, &replay->time_ms, &error)) {
        admin_refuse(request, 400, "%s", error.text);
        return;
    }
    hf_queue *queue = find_queue(request);
    if (queue == NULL) return;
    if (hf_queue_describe(queue).rules->subject == HF_ON_STREAM) {
        admin_refuse(request, 400, "this is a stream: its consumers start at x-stream-offset");
        return;
    }
    hf_removal moved;
    hf_status status = hf_queue_replay(queue, replay, &request->waiter, &moved);
    if (status == HF_DONE) {
        admin_answer_json(request, json_pack("{s:o}", "messages", admin_json_count(moved.count)));
        request->response.ticket = moved.ticket;
    } else if (status != HF_AGAIN) {
        admin_refuse(request, 500, "a message cannot be read, so none was moved: see the log");
    }
}

void admin_rewind_queue(admin_request *request) {
    replay_queue(request, HF_REWIND);
}

void admin_skip_queue(admin_request *request) {
    replay_queue(request, HF_SKIP);
}

void admin_restore_expired(admin_request *request) {
    replay_queue(request, HF_RESTORE_EXPIRED);
}
