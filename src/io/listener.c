#include "io/listener.h"

#include <errno.h>
#include <unistd.h>

#include "base/list.h"
#include "base/log.h"

#define ACCEPTS_PER_TURN 64
#define RETRY_MS 250

struct hf_listener {
    const char *purpose;
    hf_list sockets;
    hf_accept *take;
    void *context;
    int first_reserved;
    uv_timer_t retry;
    uint64_t quiet_until_ms;
};

typedef struct {
    uv_poll_t poll;
    int descriptor;
    hf_listener *listener;
    hf_link link;
} bound_socket;

/* ---- Accepting ---- */

static void warn(hf_listener *listener, const char *cause) {
    hf_warn_of_refusal(&listener->quiet_until_ms, uv_now(listener->retry.loop), listener->purpose,
                       cause);
}

static void accept_clients(uv_poll_t *poll, int status, int events);

static void watch_sockets(uv_timer_t *retry) {
    HF_LIST_EACH (link, &HF_CONTAINER(retry, hf_listener, retry)->sockets) {
        uv_poll_start(&HF_CONTAINER(link, bound_socket, link)->poll, UV_READABLE, accept_clients);
    }
}

/* The client stays in the backlog, so without a rest the loop would spin on it. */
static void rest(bound_socket *bound) {
    warn(bound->listener, strerror(errno));
    uv_poll_stop(&bound->poll);
    uv_timer_start(&bound->listener->retry, watch_sockets, RETRY_MS, 0);
}

static void accept_clients(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    bound_socket *bound = HF_CONTAINER(poll, bound_socket, poll);
    hf_listener *listener = bound->listener;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage peer;
        socklen_t size = sizeof peer;
        int client = accept4(bound->descriptor, (struct sockaddr *)&peer, &size,
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client < 0) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) rest(bound);
            return;
        }
        if (client < listener->first_reserved) {
            listener->take(listener->context, client, (struct sockaddr *)&peer, size);
        } else {
            close(client);
            warn(listener, HF_NO_DESCRIPTORS);
        }
    }
}

void hf_listener_start(hf_listener *listener, hf_socket_use use, hf_accept *take, void *context) {
    listener->first_reserved = hf_first_reserved_descriptor(use);
    listener->take = take;
    listener->context = context;
    watch_sockets(&listener->retry);
}

/* ---- Binding ---- */

/* Returns 0 or an errno. */
static int add_socket(hf_listener *listener, const struct addrinfo *address) {
    int descriptor = hf_socket_open(address->ai_family);
    if (descriptor < 0) return errno;
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(descriptor, SOMAXCONN) != 0) {
        int number = errno;
        close(descriptor);
        return number;
    }
    bound_socket *bound = hf_alloc(sizeof *bound);
    bound->descriptor = descriptor;
    bound->listener = listener;
    HF_UV(uv_poll_init_socket(listener->retry.loop, &bound->poll, descriptor));
    hf_list_push(&listener->sockets, &bound->link);
    return 0;
}

static bool add_sockets(hf_listener *listener, const struct addrinfo *addresses, hf_error *error) {
    for (const struct addrinfo *address = addresses; address != NULL; address = address->ai_next) {
        char text[HF_ADDRESS_TEXT_SIZE];
        hf_address_format(address->ai_addr, text, sizeof text);
        int number = add_socket(listener, address);
        if (number == 0) {
            hf_log(HF_LOG_INFO, "listening for %s on %s", listener->purpose, text);
            continue;
        }
        hf_error_set(error, HF_ERR_IO, "cannot listen for %s on %s: %s", listener->purpose, text,
                     strerror(number));
        /* A name may have addresses that this machine lacks, such as ::1 with IPv6 off. */
        if (number != EADDRNOTAVAIL && number != EAFNOSUPPORT) return false;
    }
    return listener->sockets.first != NULL;
}

hf_listener *hf_listener_open(uv_loop_t *loop, const char *purpose, const char *host, uint16_t port,
                              hf_error *error) {
    struct addrinfo *addresses = NULL;
    int status = hf_address_resolve(host, port, 0, &addresses);
    if (status != 0) {
        hf_error_set(error, HF_ERR_INVALID, "cannot listen for %s on '%s': %s", purpose, host,
                     gai_strerror(status));
        return NULL;
    }

    hf_listener *listener = hf_alloc(sizeof *listener);
    listener->purpose = purpose;
    HF_UV(uv_timer_init(loop, &listener->retry));
    bool listening = add_sockets(listener, addresses, error);
    freeaddrinfo(addresses);
    if (listening) return listener;
    hf_listener_close(listener);
    return NULL;
}

void hf_listener_close(hf_listener *listener) {
    if (listener == NULL) return;
    HF_LIST_EACH (link, &listener->sockets) {
        bound_socket *bound = HF_CONTAINER(link, bound_socket, link);
        hf_handle_close_and_free(&bound->poll, bound);
        close(bound->descriptor);
    }
    hf_handle_close_and_free(&listener->retry, listener);
}
