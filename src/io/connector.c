#include "io/connector.h"

#include <errno.h>
#include <unistd.h>

#include "io/resolver.h"
#include "io/sockets.h"

#define ATTEMPT_MS 1000

struct hf_connector {
    hf_connected *done;
    void *context;
    hf_addresses addresses;
    size_t tried_count;
    uv_timer_t timer;
    uv_poll_t *poll; /* Of `descriptor`: the lookup's, then each attempt's. NULL between them. */
    int descriptor;
};

static void watch(hf_connector *connector, int descriptor, int events, uv_poll_cb ready) {
    connector->descriptor = descriptor;
    connector->poll = hf_alloc(sizeof *connector->poll);
    HF_UV(uv_poll_init_socket(connector->timer.loop, connector->poll, descriptor));
    connector->poll->data = connector;
    HF_UV(uv_poll_start(connector->poll, events, ready));
}

static int take_descriptor(hf_connector *connector) {
    hf_handle_close_and_free(connector->poll, connector->poll);
    connector->poll = NULL;
    return connector->descriptor;
}

void hf_connect_cancel(hf_connector *connector) {
    if (connector->poll != NULL) close(take_descriptor(connector));
    hf_handle_close_and_free(&connector->timer, connector);
}

static void finish(hf_connector *connector, int descriptor) {
    hf_connect_cancel(connector);
    connector->done(connector->context, descriptor);
}

static void give_up(uv_timer_t *timer) {
    finish(HF_CONTAINER(timer, hf_connector, timer), -1);
}

static void try_next(hf_connector *connector);

static void abandon_attempt(uv_timer_t *timer) {
    hf_connector *connector = HF_CONTAINER(timer, hf_connector, timer);
    close(take_descriptor(connector));
    try_next(connector);
}

/* Dialling a local port that nobody listens on may connect the socket to itself. */
static bool reaches_another(int descriptor) {
    struct sockaddr_storage own, peer;
    socklen_t own_size = sizeof own, peer_size = sizeof peer;
    return getsockname(descriptor, (struct sockaddr *)&own, &own_size) == 0 &&
           getpeername(descriptor, (struct sockaddr *)&peer, &peer_size) == 0 &&
           memcmp(&own, &peer, own_size) != 0;
}

static void on_writable(uv_poll_t *poll, int status, int events) {
    (void)events;
    hf_connector *connector = poll->data;
    if (status == 0 && reaches_another(connector->descriptor)) {
        finish(connector, take_descriptor(connector));
    } else {
        abandon_attempt(&connector->timer);
    }
}

static int begin_attempt(const struct sockaddr *address, socklen_t size) {
    int descriptor = hf_socket_open(address->sa_family);
    if (descriptor < 0) return -1;
    if (descriptor < hf_first_reserved_descriptor(HF_FOR_PEERS) &&
        (connect(descriptor, address, size) == 0 || errno == EINPROGRESS)) {
        return descriptor;
    }
    close(descriptor);
    return -1;
}

static void try_next(hf_connector *connector) {
    const hf_addresses *addresses = &connector->addresses;
    while (connector->tried_count < addresses->count) {
        size_t i = connector->tried_count++;
        int descriptor = begin_attempt((const struct sockaddr *)&addresses->items[i].address,
                                       addresses->items[i].size);
        if (descriptor < 0) continue;
        watch(connector, descriptor, UV_WRITABLE, on_writable);
        uv_timer_start(&connector->timer, abandon_attempt, ATTEMPT_MS, 0);
        return;
    }
    /* With a timer of 0, a caller that dials again at once would keep the loop from turning. */
    uv_timer_start(&connector->timer, give_up, 1, 0);
}

static void on_resolved(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    hf_connector *connector = poll->data;
    hf_resolve_finish(take_descriptor(connector), &connector->addresses);
    try_next(connector);
}

hf_connector *hf_connect(uv_loop_t *loop, const char *address, hf_connected *done, void *context) {
    hf_connector *connector = hf_alloc(sizeof *connector);
    connector->done = done;
    connector->context = context;
    HF_UV(uv_timer_init(loop, &connector->timer));
    hf_endpoint endpoint;
    bool is_name = hf_endpoint_parse(hf_span_of(address), &endpoint) == NULL &&
                   !hf_resolve_at_once(&endpoint, &connector->addresses);
    int lookup = is_name ? hf_resolve_start(&endpoint) : -1;
    if (lookup >= 0) {
        watch(connector, lookup, UV_READABLE, on_resolved);
    } else {
        try_next(connector);
    }
    return connector;
}
