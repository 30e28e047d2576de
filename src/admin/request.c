#include "admin/request.h"

#include <stdarg.h>
#include <stdio.h>

#include "admin/json.h"

void *admin_progress(admin_request *request, size_t size) {
    if (request->progress == NULL) request->progress = hf_alloc(size);
    return request->progress;
}

void admin_leave_broker(admin_request *request) {
    hf_waiter_cancel(&request->waiter);
    if (request->session != NULL) hf_session_close(request->session);
    request->session = NULL;
    request->broker = NULL;
}

void admin_request_free(admin_request *request) {
    admin_leave_broker(request);
    admin_target_free(&request->target);
    hf_buf_free(&request->content);
    json_decref(request->body);
    free(request->progress);
    json_decref(request->draft);
    hf_buf_free(&request->response.body);
}

void admin_answer_empty(admin_request *request, unsigned status) {
    hf_buf_free(&request->response.body);
    request->response = (admin_response){.status = status};
}

hf_buf *admin_answer_text(admin_request *request, const char *content_type) {
    admin_answer_empty(request, 200);
    request->response.content_type = content_type;
    return &request->response.body;
}

void admin_answer_json(admin_request *request, json_t *value) {
    admin_json_write(value, admin_answer_text(request, ADMIN_JSON_TYPE));
    json_decref(value);
}

static void refuse(admin_request *request, unsigned status, const char *error, const char *reason) {
    admin_answer_json(request, json_pack("{s:s, s:o}", "error", error, "reason",
                                         admin_json_text(hf_span_of(reason))));
    request->response.status = status;
}

static const char *error_name(unsigned status) {
    static const struct {
        unsigned status;
        const char *name;
    } names[] = {
        {400, "bad_request"},       {401, "not_authorized"},         {403, "forbidden"},
        {404, "not_found"},         {405, "method_not_allowed"},     {409, "conflict"},
        {413, "content_too_large"}, {415, "unsupported_media_type"}, {503, "service_unavailable"},
    };
    for (size_t i = 0; i < HF_COUNT(names); i++) {
        if (names[i].status == status) return names[i].name;
    }
    return "internal_server_error";
}

void admin_refuse(admin_request *request, unsigned status, const char *format, ...) {
    char reason[sizeof(hf_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    refuse(request, status, error_name(status), reason);
}

void admin_refuse_missing(admin_request *request) {
    refuse(request, 404, "Object Not Found", "Not Found");
}

bool admin_check_ready(admin_request *request) {
    const char *why = NULL;
    if (hf_node_ready(request->node, &why)) return true;
    admin_refuse(request, 503, "%s", why);
    return false;
}
