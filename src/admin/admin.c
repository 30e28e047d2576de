#include "admin/admin.h"

#include "admin/relay.h"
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
    hf_node *node;
    hf_broker *broker;
    hf_listener *listener;
    struct MHD_Daemon *daemon;
    uv_poll_t poll; /* Of the daemon's own epoll descriptor. */
    uv_timer_t timer;
    hf_list waiting; /* Calls. Their connections are suspended. */
    size_t waiting_count;
};

typedef struct {
    hf_admin *admin;
    struct MHD_Connection *connection; /* NULL for a follower's request, which has `call_id`. */
    uint64_t call_id;
    hf_call to_leader;
    uint64_t received_size;
    hf_link waiting;
    admin_request request;
} call;

static void run_daemon(uv_timer_t *timer);

static void free_call(call *current) {
    admin_request_free(&current->request);
    free(current);
}

static void answer_follower(call *current) {
    hf_buf answer = {0};
    admin_relay_write_answer(&current->request.response, &answer);
    hf_node_answer(current->admin->node, current->call_id, hf_buf_span(&answer));
    hf_buf_free(&answer);
    free_call(current);
}

/* ---- Waiting for the broker or the leader ---- */

static void suspend(call *current) {
    hf_list_push(&current->admin->waiting, &current->waiting);
    current->admin->waiting_count++;
    if (current->connection != NULL) MHD_suspend_connection(current->connection);
}

static void resume(call *current) {
    admin_leave_broker(&current->request);
    hf_call_cancel(&current->to_leader);
    hf_list_remove(&current->waiting);
    current->admin->waiting_count--;
    if (current->connection == NULL) {
        answer_follower(current);
        return;
    }
    /* The daemon then calls on_request once more, which sends the answer. */
    MHD_resume_connection(current->connection);
    uv_timer_start(&current->admin->timer, run_daemon, 0, 0);
}

static void on_wake(hf_waiter *waiter) {
    call *current = HF_CONTAINER(waiter, call, request.waiter);
    if (admin_proceed(&current->request) == HF_DONE) resume(current);
}

static void on_leader_answer(hf_call *to_leader, const hf_span *answer) {
    call *current = HF_CONTAINER(to_leader, call, to_leader);
    admin_relay_read_answer(answer, &current->request);
    resume(current);
}

static void end_waits(hf_admin *admin) {
    HF_LIST_EACH (link, &admin->waiting) {
        call *current = HF_CONTAINER(link, call, waiting);
        admin_refuse(
            &current->request, 503,
            "The node is stopping or no longer leads: a change may or may not have been made");
        resume(current);
    }
}

static hf_status ask_leader(call *current) {
    hf_buf bytes = {0};
    admin_relay_write_request(&current->request, &bytes);
    /* A request makes one hop, so that it cannot go round while the leader changes. */
    bool asked = current->connection != NULL &&
                 hf_node_call(current->admin->node, &current->to_leader, hf_buf_span(&bytes));
    hf_buf_free(&bytes);
    if (asked) return HF_AGAIN;
    admin_refuse(&current->request, 503, "No leader is serving");
    return HF_DONE;
}

/* HF_DONE when it has its answer already; else it is suspended. */
static hf_status begin(call *current) {
    admin_request *request = &current->request;
    request->broker = current->admin->broker;
    admin_route(request);
    if (request->may_wait && current->admin->waiting_count == WAITING_MAX) {
        admin_refuse(request, 503, "Too many requests are waiting for the disk");
    }
    bool for_leader = request->response.status == 0 && request->handler == NULL;
    hf_status status = for_leader ? ask_leader(current) : admin_proceed(request);
    if (status == HF_AGAIN) {
        suspend(current);
    } else {
        admin_leave_broker(request);
    }
    return status;
}

/* ---- Requests ---- */

static call *create_call(hf_admin *admin) {
    call *current = hf_alloc(sizeof *current);
    current->admin = admin;
    current->to_leader.done = on_leader_answer;
    current->request.node = admin->node;
    current->request.waiter.wake = on_wake;
    return current;
}

void hf_admin_called(hf_admin *admin, uint64_t call_id, hf_span request) {
    call *current = create_call(admin);
    current->call_id = call_id;
    if (!admin_relay_read_request(request, &current->request)) {
        admin_refuse(&current->request, 500, "The leader cannot read what this node passed on");
    } else if (begin(current) == HF_AGAIN) {
        current->request.method = NULL; /* It was borrowed, and only routing needs it. */
        return;
    }
    answer_follower(current);
}

/* Only this callback sees the target before the daemon decodes it, which would lose each %2F. */
static void *on_target(void *context, const char *target, struct MHD_Connection *connection) {
    call *current = create_call(context);
    current->connection = connection;
    admin_target_parse(&current->request.target, hf_span_of(target == NULL ? "" : target));
    return current;
}

static void on_finished(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode why) {
    (void)context, (void)connection, (void)why;
    if (*state != NULL) free_call(*state);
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
    admin_read_headers(current->connection, request);
    if (begin(current) == HF_AGAIN) return MHD_YES;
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

hf_admin *hf_admin_start(uv_loop_t *loop, hf_listener *listener, hf_node *node) {
    hf_admin *admin = hf_alloc(sizeof *admin);
    admin->node = node;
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
    if (listener != NULL) hf_listener_start(listener, HF_FOR_CLIENTS, on_accept, admin);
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
