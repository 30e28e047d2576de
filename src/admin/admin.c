#include "admin/admin.h"

#include <microhttpd.h>

#include "admin/routes.h"

#define CONNECTIONS_MAX 128U
#define IDLE_TIMEOUT_S 15U

struct hf_admin {
    hf_broker *broker;
    hf_listener *listener;
    struct MHD_Daemon *daemon;
    uv_poll_t poll; /* Of the daemon's own epoll descriptor. */
    uv_timer_t timer;
};

/* ---- Requests ---- */

static bool logged_in(const hf_broker *broker, struct MHD_Connection *connection) {
    const struct sockaddr *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    char *password = NULL;
    char *user = MHD_basic_auth_get_username_password(connection, &password);
    bool known = user != NULL && password != NULL &&
                 hf_broker_authenticate(broker, hf_span_of(user), hf_span_of(password),
                                        hf_address_is_loopback(peer));
    MHD_free(user);
    MHD_free(password);
    return known;
}

static enum MHD_Result send_response(struct MHD_Connection *connection, admin_response *response) {
    struct MHD_Response *sent = MHD_create_response_from_buffer(
        response->body.size, response->body.data, MHD_RESPMEM_MUST_COPY);
    hf_buf_free(&response->body);
    if (sent == NULL) return MHD_NO;
    MHD_add_response_header(sent, MHD_HTTP_HEADER_CONTENT_TYPE, response->content_type);
    MHD_add_response_header(sent, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    if (response->header_name != NULL) {
        MHD_add_response_header(sent, response->header_name, response->header_value);
    }
    enum MHD_Result result = MHD_queue_response(connection, response->status, sent);
    MHD_destroy_response(sent);
    return result;
}

/* Called once for the headers, once per piece of the body, and once more at the end. An answer
 * before the end would cost the client its connection. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **started) {
    (void)version, (void)upload;
    hf_admin *admin = context;
    if (*started == NULL || *upload_size > 0) {
        *started = admin;
        *upload_size = 0; /* No route takes a body. */
        return MHD_YES;
    }
    const admin_request request = {
        .method = method,
        .path = path,
        .broker = admin->broker,
        .logged_in = admin->broker != NULL && logged_in(admin->broker, connection),
    };
    admin_response response = {0};
    admin_route(&request, &response);
    return send_response(connection, &response);
}

/* ---- Driving the daemon ---- */

static void run_daemon(uv_timer_t *timer) {
    hf_admin *admin = HF_CONTAINER(timer, hf_admin, timer);
    MHD_run(admin->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (MHD_get_timeout(admin->daemon, &wait_ms) == MHD_YES) {
        /* libuv would run a timer of 0 again at once, without turning the loop. */
        uv_timer_start(timer, run_daemon, hf_max(wait_ms, 1), 0);
    } else {
        uv_timer_stop(timer);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    run_daemon(&HF_CONTAINER(poll, hf_admin, poll)->timer);
}

static void on_accept(void *context, int descriptor, const struct sockaddr *peer,
                      socklen_t peer_size) {
    hf_admin *admin = context;
    MHD_add_connection(admin->daemon, descriptor, peer, peer_size); /* Closes it when over limit. */
    run_daemon(&admin->timer);
}

hf_admin *hf_admin_start(uv_loop_t *loop, hf_listener *listener) {
    hf_admin *admin = hf_alloc(sizeof *admin);
    admin->listener = listener;
    admin->daemon =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, admin,
                         MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    HF_ASSERT(admin->daemon != NULL);
    int events = MHD_get_daemon_info(admin->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    HF_UV(uv_timer_init(loop, &admin->timer));
    HF_UV(uv_poll_init(loop, &admin->poll, events));
    HF_UV(uv_poll_start(&admin->poll, UV_READABLE, on_ready));
    hf_listener_start(listener, on_accept, admin);
    return admin;
}

void hf_admin_set_broker(hf_admin *admin, hf_broker *broker) {
    admin->broker = broker;
}

static void on_poll_closed(uv_handle_t *poll) {
    hf_admin *admin = HF_CONTAINER(poll, hf_admin, poll);
    hf_handle_close_and_free(&admin->timer, admin);
}

void hf_admin_close(hf_admin *admin) {
    if (admin == NULL) return;
    hf_listener_close(admin->listener);
    uv_timer_stop(&admin->timer);
    uv_close((uv_handle_t *)&admin->poll, on_poll_closed);
    MHD_stop_daemon(admin->daemon);
}
