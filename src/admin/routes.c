#include "admin/routes.h"

#include "admin/metrics.h"

#define JSON "application/json"

/* In the form of RabbitMQ's management API. The texts are ours, and need no escaping. */
static void refuse(admin_response *response, unsigned status, const char *error,
                   const char *reason) {
    response->status = status;
    response->content_type = JSON;
    hf_buf_printf(&response->body, "{\"error\":\"%s\",\"reason\":\"%s\"}", error, reason);
}

static void get_ready(const admin_request *request, admin_response *response) {
    (void)request;
    hf_buf_add(&response->body, hf_span_of("{\"status\":\"ok\"}"));
}

static void get_metrics(const admin_request *request, admin_response *response) {
    const hf_stats stats = hf_broker_stats(request->broker);
    admin_write_metrics(&stats, &response->body);
}

typedef struct {
    const char *method, *path;
    bool needs_login;
    const char *content_type;
    /* Runs only while the broker serves. The status is 200 unless it sets another. */
    void (*handle)(const admin_request *request, admin_response *response);
} route;

static const route routes[] = {
    {"GET", "/ready", false, JSON, get_ready},
    {"GET", "/metrics", true, ADMIN_METRICS_TYPE, get_metrics},
};

static void follow(const route *found, const admin_request *request, admin_response *response) {
    if (request->broker == NULL) {
        refuse(response, 503, "service_unavailable", "The node is recovering or stopping");
    } else if (found->needs_login && !request->logged_in) {
        refuse(response, 401, "not_authorized", "Not_Authorized");
        response->header_name = "WWW-Authenticate";
        response->header_value = "Basic realm=\"holdfast\"";
    } else {
        response->status = 200;
        response->content_type = found->content_type;
        found->handle(request, response);
    }
}

void admin_route(const admin_request *request, admin_response *response) {
    /* The HTTP library leaves out the body for HEAD. */
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    const route *same_path = NULL;
    for (size_t i = 0; i < HF_COUNT(routes); i++) {
        if (strcmp(routes[i].path, request->path) != 0) continue;
        same_path = &routes[i];
        if (strcmp(same_path->method, method) == 0) {
            follow(same_path, request, response);
            return;
        }
    }
    if (same_path == NULL) {
        refuse(response, 404, "Object Not Found", "Not Found");
        return;
    }
    refuse(response, 405, "method_not_allowed", "Method Not Allowed");
    response->header_name = "Allow";
    response->header_value = same_path->method;
}
