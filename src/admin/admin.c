#include "admin/admin.h"

#include "admin/routes.h"
#include "admin/wire.h"

#define CONNECTIONS_MAX 128U
#define IDLE_TIMEOUT_S 15U

enum {
    /* A waiting request keeps its connection even if the client leaves. This leaves some for /ready
     * and /metrics while the disk hangs. */
    WAITING_MAX = 96,
    /* A body that is too large is read up to this size, since a client that is cut off while it
     * sends never sees the answer. */
    DISCARDED_SIZE_MAX = 16 * 1024 * 1024,
};

struct hf_admin {
    hf_broker *broker;
    hf_listener *listener;
    struct MHD_Daemon *daemon;
    uv_poll_t poll; /* Of the daemon's own epoll descriptor. */
    uv_timer_t timer;
    hf_list waiting; /* Calls, whose connections are suspended. */
    size_t waiting_count;
};

typedef struct {
    hf_admin *admin;
    struct MHD_Connection *connection;
    uint64_t received_size;
    hf_link waiting;
    admin_request request;
} call;

static void run_daemon(uv_timer_t *timer);

/* ---- Waiting for the broker ---- */

static void suspend(call *current) {
    hf_list_push(&current->admin->waiting, &current->waiting);
    current->admin->waiting_count++;
    MHD_suspend_connection(current->connection);
}

/* The daemon then calls on_request once more, which sends the answer. */
static void resume(call *current) {
    admin_leave_broker(&current->request);
    hf_list_remove(&current->waiting);
    current->admin->waiting_count--;
    MHD_resume_connection(current->connection);
    uv_timer_start(&current->admin->timer, run_daemon, 0, 0);
}

static void on_wake(hf_waiter *waiter) {
    call *current = HF_CONTAINER(waiter, call, request.waiter);
    if (admin_proceed(&current->request) == HF_DONE) resume(current);
}

static void end_waits(hf_admin *admin) {
    HF_LIST_EACH (link, &admin->waiting) {
        call *current = HF_CONTAINER(link, call, waiting);
        admin_refuse(&current->request, 503,
                     "The node is stopping: a change may or may not have been made");
        resume(current);
    }
}

/* ---- Requests ---- */

/* Only this callback sees the target before the daemon decodes it, which would lose each %2F. */
static void *on_target(void *context, const char *target, struct MHD_Connection *connection) {
    call *current = hf_alloc(sizeof *current);
    current->admin = context;
    current->connection = connection;
    current->request.waiter.wake = on_wake;
    admin_target_parse(&current->request.target, target == NULL ? "" : target);
    return current;
}

static void on_finished(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode why) {
    (void)context, (void)connection, (void)why;
    call *current = *state;
    if (current == NULL) return;
    admin_request_free(&current->request);
    free(current);
    *state = NULL;
}

static enum MHD_Result refuse_size(call *current) {
    admin_refuse(&current->request, 413, "the body is larger than %d bytes", ADMIN_BODY_SIZE_MAX);
    return admin_send(current->connection, &current->request.response);
}

static enum MHD_Result on_headers(call *current) {
    uint64_t size_max =
        admin_awaits_leave(current->connection) ? ADMIN_BODY_SIZE_MAX : DISCARDED_SIZE_MAX;
    return admin_declared_size(current->connection) > size_max ? refuse_size(current) : MHD_YES;
}

static enum MHD_Result on_content(call *current, hf_span piece) {
    current->received_size += piece.size;
    if (current->received_size <= ADMIN_BODY_SIZE_MAX) hf_buf_add(&current->request.content, piece);
    return current->received_size <= DISCARDED_SIZE_MAX ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_complete(call *current) {
    if (current->received_size > ADMIN_BODY_SIZE_MAX) return refuse_size(current);
    admin_request *request = &current->request;
    request->broker = current->admin->broker;
    admin_read_headers(current->connection, request);
    admin_route(request);
    if (request->session != NULL && current->admin->waiting_count == WAITING_MAX) {
        admin_refuse(request, 503, "Too many requests are waiting for the disk");
    }
    if (admin_proceed(request) == HF_AGAIN) {
        suspend(current);
        return MHD_YES;
    }
    admin_leave_broker(request);
    return admin_send(current->connection, &request->response);
}

/* Called for the headers, for each piece of the body, at the end, and after a wait. An answer
 * before the end costs the client its connection. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state) {
    (void)context, (void)path, (void)version;
    call *current = *state;
    admin_request *request = &current->request;
    if (request->method == NULL) {
        request->method = method;
        return on_headers(current);
    }
    if (*upload_size > 0) {
        const hf_span piece = {(const uint8_t *)upload, *upload_size};
        *upload_size = 0;
        return on_content(current, piece);
    }
    if (request->response.status == 0) return on_complete(current);
    return admin_send(connection, &request->response);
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
    admin->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        on_request, NULL, MHD_OPTION_URI_LOG_CALLBACK, on_target, admin,
        MHD_OPTION_NOTIFY_COMPLETED, on_finished, NULL, MHD_OPTION_CONNECTION_LIMIT,
        CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    HF_ASSERT(admin->daemon != NULL);
    int events = MHD_get_daemon_info(admin->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    HF_UV(uv_timer_init(loop, &admin->timer));
    HF_UV(uv_poll_init(loop, &admin->poll, events));
    HF_UV(uv_poll_start(&admin->poll, UV_READABLE, on_ready));
    hf_listener_start(listener, HF_FOR_CLIENTS, on_accept, admin);
    return admin;
}

void hf_admin_set_broker(hf_admin *admin, hf_broker *broker) {
    admin->broker = broker;
    if (broker == NULL) end_waits(admin);
}

static void on_poll_closed(uv_handle_t *poll) {
    hf_admin *admin = HF_CONTAINER(poll, hf_admin, poll);
    hf_handle_close_and_free(&admin->timer, admin);
}

void hf_admin_close(hf_admin *admin) {
    if (admin == NULL) return;
    hf_listener_close(admin->listener);
    hf_admin_set_broker(admin, NULL);
    MHD_run(admin->daemon); /* Sends the last answers. */
    uv_timer_stop(&admin->timer);
    uv_close((uv_handle_t *)&admin->poll, on_poll_closed);
    MHD_stop_daemon(admin->daemon);
}
