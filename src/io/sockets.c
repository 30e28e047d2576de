#include "io/sockets.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include "base/log.h"

#define DESCRIPTOR_RESERVE 512
#define WARNING_INTERVAL_MS 10000

static struct rlimit descriptor_limit(void) {
    struct rlimit limit;
    HF_ASSERT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    return limit;
}

void hf_raise_descriptor_limit(void) {
    struct rlimit limit = descriptor_limit();
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) {
        hf_log(HF_LOG_WARNING, "cannot raise the limit on open files: %s", strerror(errno));
    }
}

int hf_first_reserved_descriptor(hf_socket_use use) {
    uint64_t limit = hf_min(descriptor_limit().rlim_cur, INT_MAX);
    uint64_t reserve = hf_min(DESCRIPTOR_RESERVE, limit / 2);
    return (int)(limit - reserve + (use == HF_FOR_PEERS ? reserve / 4 : 0));
}

void hf_warn_of_refusal(uint64_t *quiet_until_ms, uint64_t now_ms, const char *kind,
                        const char *cause) {
    if (now_ms < *quiet_until_ms) return;
    *quiet_until_ms = now_ms + WARNING_INTERVAL_MS;
    hf_log(HF_LOG_WARNING, "not accepting %s clients: %s", kind, cause);
}

static void set_option(int descriptor, int level, int option, int value) {
    setsockopt(descriptor, level, option, &value, sizeof value);
}

int hf_socket_open(int family) {
    int descriptor = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -1;
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (family == AF_INET6) set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
    return descriptor;
}
