#include "bench/loop.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define TICK_NS (BENCH_SECOND / 4)

enum {
    EVENTS_MAX = 256,
    PIECES_MAX = 256,
    READS_PER_TURN = 16,
};

uint64_t bench_clock(clockid_t clock) {
    struct timespec time;
    if (clock_gettime(clock, &time) != 0) return 0;
    return (uint64_t)time.tv_sec * BENCH_SECOND + (uint64_t)time.tv_nsec;
}

void bench_loop_fail(bench_loop *loop, const char *format, ...) {
    if (loop->failed) return;
    loop->failed = true;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(loop->error.text, sizeof loop->error.text, format, arguments);
    va_end(arguments);
}

static void fail_call(bench_loop *loop, const char *action) {
    bench_loop_fail(loop, "cannot %s %s:%" PRIu64 ": %s", action, loop->options->host,
                    loop->options->port, strerror(errno));
}

bool bench_loop_init(bench_loop *loop, const bench_options *options) {
    *loop = (bench_loop){.options = options, .epoll = epoll_create1(EPOLL_CLOEXEC)};
    if (loop->epoll < 0) fail_call(loop, "wait for");
    loop->now = loop->progress_at = bench_clock(CLOCK_MONOTONIC);

    /* The default slack of 50 µs would be added to every paced message's latency. */
    (void)prctl(PR_SET_TIMERSLACK, 1UL);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }

    char port[24];
    (void)snprintf(port, sizeof port, "%" PRIu64, options->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(options->host, port, &hints, &loop->addresses);
    if (status != 0)
        bench_loop_fail(loop, "cannot find %s: %s", options->host, gai_strerror(status));
    return !loop->failed;
}

void bench_loop_free(bench_loop *loop) {
    HF_LIST_EACH (node, &loop->links) bench_link_close(HF_CONTAINER(node, bench_link, in_links));
    if (loop->addresses != NULL) freeaddrinfo(loop->addresses);
    if (loop->epoll >= 0) close(loop->epoll);
}

static void watch(bench_link *link, int operation) {
    struct epoll_event event = {EPOLLIN | (link->congested ? EPOLLOUT : 0), {.ptr = link}};
    if (epoll_ctl(link->loop->epoll, operation, link->socket, &event) != 0) {
        fail_call(link->loop, "wait for");
    }
}

static int connect_to(const struct addrinfo *address, uint64_t timeout_ns) {
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -1;
    int on = 1;
    struct timeval limit = {.tv_sec = (time_t)(timeout_ns / BENCH_SECOND + 1)};
    if (setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
        connect(descriptor, address->ai_addr, address->ai_addrlen) == 0) {
        return descriptor;
    }
    int cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
    close(descriptor);
    errno = cause;
    return -1;
}

bool bench_link_open(bench_link *link, bench_loop *loop, const bench_role *role) {
    *link = (bench_link){.loop = loop, .role = role, .socket = -1, .frame_max = BENCH_FRAME_MAX};
    for (struct addrinfo *at = loop->addresses; at != NULL && link->socket < 0; at = at->ai_next) {
        link->socket = connect_to(at, loop->options->timeout_ns);
    }
    if (link->socket < 0) {
        fail_call(loop, "connect to");
        return false;
    }
    hf_list_push(&loop->links, &link->in_links);
    watch(link, EPOLL_CTL_ADD);
    return !loop->failed;
}

void bench_link_close(bench_link *link) {
    hf_list_remove(&link->in_links);
    hf_list_remove(&link->in_unflushed);
    close(link->socket);
    hf_buf_free(&link->in);
    hf_buf_free(&link->out);
    free(link->splices.items);
    *link = (bench_link){.loop = link->loop, .role = link->role, .socket = -1};
}

/* Where the buffer's own bytes stop for splice number `splice`, or for good. */
static size_t stop_before(const bench_link *link, size_t splice) {
    return splice < link->splices.count ? link->splices.items[splice].position : link->out.size;
}

static size_t gather(const bench_link *link, struct iovec *pieces) {
    size_t count = 0;
    size_t from = link->out_done;
    for (size_t splice = link->splices_done; count + 2 <= PIECES_MAX; splice++) {
        size_t to = stop_before(link, splice);
        pieces[count++] = (struct iovec){link->out.data + from, to - from};
        if (splice == link->splices.count) break;
        hf_span bytes = link->splices.items[splice].bytes;
        pieces[count++] = (struct iovec){(void *)bytes.data, bytes.size};
        from = to;
    }
    return count;
}

static void advance(bench_link *link, size_t written) {
    for (;;) {
        size_t step = hf_min(written, stop_before(link, link->splices_done) - link->out_done);
        link->out_done += step;
        written -= step;
        if (written == 0) return;
        hf_span *bytes = &link->splices.items[link->splices_done].bytes;
        step = hf_min(written, bytes->size);
        *bytes = (hf_span){bytes->data + step, bytes->size - step};
        written -= step;
        if (bytes->size == 0) link->splices_done++;
    }
}

void bench_link_flush(bench_link *link) {
    hf_list_remove(&link->in_unflushed);
    while (link->out_done < link->out.size) {
        struct iovec pieces[PIECES_MAX];
        struct msghdr message = {.msg_iov = pieces, .msg_iovlen = gather(link, pieces)};
        ssize_t written = sendmsg(link->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        /* A broken socket is left to the next read, which may find the broker's reason first. */
        if (written < 0 && errno != EAGAIN && errno != EPIPE && errno != ECONNRESET) {
            fail_call(link->loop, "write to");
        }
        if (written < 0) break;
        advance(link, (size_t)written);
        link->written_at = link->loop->now;
    }
    bool congested = link->out_done < link->out.size;
    if (!congested) link->out.size = link->out_done = link->splices.count = link->splices_done = 0;
    if (congested == link->congested) return;
    link->congested = congested;
    watch(link, EPOLL_CTL_MOD);
}

static void handle_frames(bench_link *link) {
    bench_loop *loop = link->loop;
    hf_span rest = hf_buf_span(&link->in);
    amqp_frame frame;
    amqp_parse_result result;
    while ((result = amqp_frame_parse(rest, BENCH_FRAME_MAX, &frame)) == AMQP_PARSE_OK) {
        size_t size = frame.payload.size + AMQP_FRAME_OVERHEAD;
        rest = (hf_span){rest.data + size, rest.size - size};
        if (frame.type == AMQP_FRAME_HEARTBEAT) continue;
        loop->progress_at = loop->now;
        link->role->on_frame(link, &frame);
        if (link->socket < 0 || loop->failed) return;
    }
    if (result != AMQP_PARSE_SHORT) bench_loop_fail(loop, "the broker sent no AMQP 0-9-1 frame");
    hf_buf_consume(&link->in, link->in.size - rest.size);
    if (link->role->after_read != NULL) link->role->after_read(link);
}

/* Returns true if more may be waiting. */
static bool receive(bench_link *link) {
    bench_loop *loop = link->loop;
    size_t wanted = link->role->read_size;
    ssize_t size = recv(link->socket, hf_buf_reserve(&link->in, wanted), wanted, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno == ECONNRESET)) {
        bench_loop_fail(loop, "the broker dropped the connection");
    } else if (size < 0 && errno != EAGAIN) {
        fail_call(loop, "read from");
    }
    if (size <= 0) return false;
    link->in.size += (size_t)size;
    link->read_at = loop->now = bench_clock(CLOCK_MONOTONIC);
    handle_frames(link);
    if (link->in_unflushed.list != NULL) bench_link_flush(link);
    return (size_t)size == wanted && link->socket >= 0 && !loop->failed;
}

static void keep_alive(bench_link *link) {
    bench_loop *loop = link->loop;
    uint64_t interval = loop->options->heartbeat * BENCH_SECOND;
    if (!link->tuned || interval == 0) return;
    if (loop->now - link->read_at > 3 * interval) {
        bench_loop_fail(loop, "the broker missed three heartbeats");
    } else if (loop->now - link->written_at >= interval / 2 && link->out.size == 0) {
        uint8_t *at = hf_buf_extend(bench_link_out(link), AMQP_FRAME_OVERHEAD);
        hf_put_u8(amqp_put_frame_head(at, AMQP_FRAME_HEARTBEAT, 0, 0), AMQP_FRAME_END);
    }
}

static void tick(bench_loop *loop) {
    loop->tick_at = loop->now + TICK_NS;
    HF_LIST_EACH (node, &loop->links) keep_alive(HF_CONTAINER(node, bench_link, in_links));
    if (loop->failed || loop->now - loop->progress_at < loop->options->timeout_ns) return;
    loop->stalled = true;
    bench_loop_fail(loop, "stalled: nothing came for %g s%s%s",
                    (double)loop->options->timeout_ns / (double)BENCH_SECOND,
                    loop->blocked_by[0] != '\0' ? "; the broker blocks publishers: " : "",
                    loop->blocked_by);
}

bool bench_loop_turn(bench_loop *loop, uint64_t wake_at) {
    HF_LIST_EACH (node, &loop->unflushed) {
        bench_link_flush(HF_CONTAINER(node, bench_link, in_unflushed));
    }
    if (loop->failed) return false;

    uint64_t now = bench_clock(CLOCK_MONOTONIC);
    struct timespec wait = {.tv_nsec = (long)(hf_max(hf_min(wake_at, loop->tick_at), now) - now)};
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_pwait2(loop->epoll, events, EVENTS_MAX, &wait, NULL);
    if (count < 0 && errno != EINTR) fail_call(loop, "wait for");
    for (int i = 0; i < count && !loop->failed; i++) {
        bench_link *link = events[i].data.ptr;
        if (events[i].events & EPOLLOUT) bench_link_flush(link);
        if (events[i].events == EPOLLOUT) continue;
        for (int reads = 0; reads < READS_PER_TURN && receive(link);) reads++;
    }
    loop->now = bench_clock(CLOCK_MONOTONIC);
    if (loop->now >= loop->tick_at) tick(loop);
    return !loop->failed;
}
