#include "admin/routes.h"

#include <stdio.h>

#include "admin/guards.h"
#include "admin/json.h"
#include "admin/resources.h"

/* The first two are answered by the node that is asked, and the others by the leader. */
typedef enum {
    ANYONE,
    USER,
    USER_OF_LEADER,
    USER_IN_VHOST, /* The handler gets a session: on the path's virtual host, or else on `/`. */
} audience;

typedef struct {
    const char *method;
    const char *path; /* The segments `{vhost}` and `*` stand for any. */
    audience audience;
    admin_handler *handler;
} route;

static const route routes[] = {
    {"GET", "/ready", ANYONE, admin_get_ready},
    {"GET", "/metrics", USER, admin_get_metrics},
    {"GET", "/api/cluster", USER, admin_get_cluster},
    {"PUT", "/api/cluster/members/*", USER_OF_LEADER, admin_add_member},
    {"DELETE", "/api/cluster/members/*", USER_OF_LEADER, admin_remove_member},
    {"POST", "/api/cluster/transfer-leader", USER_OF_LEADER, admin_transfer_leader},
    {"GET", "/api/policies", USER_IN_VHOST, admin_list_policies},
    {"GET", "/api/policies/{vhost}", USER_IN_VHOST, admin_list_policies},
    {"GET", "/api/policies/{vhost}/*", USER_IN_VHOST, admin_get_policy},
    {"PUT", "/api/policies/{vhost}/*", USER_IN_VHOST, admin_put_policy},
    {"DELETE", "/api/policies/{vhost}/*", USER_IN_VHOST, admin_delete_policy},
    {"GET", "/api/queues/{vhost}/*", USER_IN_VHOST, admin_get_queue},
    {"POST", "/api/queues/{vhost}/*/rewind", USER_IN_VHOST, admin_rewind_queue},
    {"POST", "/api/queues/{vhost}/*/skip", USER_IN_VHOST, admin_skip_queue},
    {"POST", "/api/queues/{vhost}/*/restore-expired", USER_IN_VHOST, admin_restore_expired},
    {"GET", "/api/exchanges/{vhost}/*/delayed", USER_IN_VHOST, admin_list_delayed},
    {"DELETE", "/api/exchanges/{vhost}/*/delayed/*", USER_IN_VHOST, admin_cancel_delayed},
};

/* ---- Finding the route ---- */

/* On the way it sets the request's virtual host and parameters. */
static bool match_path(const char *path, admin_request *request) {
    request->vhost = hf_span_of("/");
    size_t parameter_count = 0;
    for (size_t i = 0; i < request->target.segments.count; i++) {
        if (*path++ != '/') return false;
        const hf_span wanted = {(const uint8_t *)path, strcspn(path, "/")};
        const hf_span segment = request->target.segments.items[i];
        path += wanted.size;
        if (hf_span_is(wanted, "{vhost}")) {
            request->vhost = segment;
        } else if (hf_span_is(wanted, "*")) {
            HF_ASSERT(parameter_count < ADMIN_PARAMETER_COUNT_MAX);
            request->parameters[parameter_count++] = segment;
        } else if (!hf_span_equal(wanted, segment)) {
            return false;
        }
    }
    return *path == '\0';
}

static bool has_method(const route *row, const char *method) {
    return strcmp(row->method, method) == 0;
}

static void add_header(admin_request *request, const char *name, hf_span value) {
    admin_response *response = &request->response;
    response->header_name = name;
    snprintf(response->header_value, sizeof response->header_value, "%.*s", HF_SPAN_ARG(value));
}

/* NULL when the request is answered. */
static const route *find_route(admin_request *request) {
    /* The HTTP library leaves out the body for HEAD. */
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    hf_buf allowed = {0};
    for (size_t i = 0; i < HF_COUNT(routes); i++) {
        if (!match_path(routes[i].path, request)) continue;
        if (has_method(&routes[i], method)) {
            hf_buf_free(&allowed);
            return &routes[i];
        }
        hf_buf_printf(&allowed, "%s%s", allowed.size > 0 ? ", " : "", routes[i].method);
    }
    if (allowed.size == 0) {
        admin_refuse_missing(request);
    } else {
        admin_refuse(request, 405, "Method Not Allowed");
        add_header(request, "Allow", hf_buf_span(&allowed));
    }
    hf_buf_free(&allowed);
    return NULL;
}

/* ---- Checks. Each returns false when it has answered. ---- */

static bool check_caller(const route *found, admin_request *request) {
    if (found->audience >= USER_OF_LEADER && !admin_check_ready(request)) return false;
    if (!has_method(found, "GET") && !admin_from_own_page(request)) {
        admin_refuse(request, 403, "a page from '%s' may not change anything", request->origin);
    } else if (found->audience != ANYONE && !request->logged_in) {
        admin_refuse(request, 401, "Not_Authorized");
        add_header(request, "WWW-Authenticate", hf_span_of("Basic realm=\"holdfast\""));
    }
    return request->response.status == 0;
}

static bool read_body(admin_request *request) {
    if (!admin_sent_as_json(request)) {
        admin_refuse(request, 415, "Content-Type must be " ADMIN_JSON_TYPE);
        return false;
    }
    hf_error error;
    request->body = admin_json_read(hf_buf_span(&request->content), &error);
    if (request->body == NULL) admin_refuse(request, 400, "%s", error.text);
    return request->body != NULL;
}

static bool open_session(const route *found, admin_request *request) {
    request->session = hf_session_open(request->broker, request->vhost);
    if (request->session != NULL) return true;
    if (has_method(found, "PUT")) {
        admin_refuse(request, 404, "vhost_not_found");
    } else {
        admin_refuse_missing(request);
    }
    return false;
}

void admin_route(admin_request *request) {
    if (request->target.malformed) {
        admin_refuse(request, 400, "in a URL, two hexadecimal digits must follow each %%");
        return;
    }
    const route *found = find_route(request);
    if (found == NULL || !check_caller(found, request)) return;
    if ((has_method(found, "PUT") || has_method(found, "POST")) && !read_body(request)) return;
    request->may_wait = found->audience >= USER_OF_LEADER;
    if (request->may_wait && request->broker == NULL) return;
    if (found->audience == USER_IN_VHOST && !open_session(found, request)) return;
    request->handler = found->handler;
}

hf_status admin_proceed(admin_request *request) {
    const admin_response *response = &request->response;
    if (response->status == 0) {
        if (request->broker != NULL) hf_broker_read_clock(request->broker);
        request->handler(request);
    }
    if (response->status == 0) {
        HF_ASSERT(hf_waiter_armed(&request->waiter));
        return HF_AGAIN;
    }
    if (response->ticket == 0) return HF_DONE;
    return hf_broker_await(request->broker, response->ticket, &request->waiter);
}
