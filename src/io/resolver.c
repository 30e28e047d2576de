/* Each lookup has a thread that nobody waits for. In libuv's pool, lookups that hang on a dead
 * peer's name would hold up those of the living, and the end of the process. */
#include "io/resolver.h"

#include <pthread.h>
#include <unistd.h>

typedef struct {
    hf_endpoint endpoint;
    int descriptor;
} lookup;

static bool resolve(const hf_endpoint *endpoint, int flags, hf_addresses *found) {
    memset(found, 0, sizeof *found);
    struct addrinfo *list = NULL;
    if (hf_address_resolve(endpoint->host, endpoint->port, flags, &list) != 0) return false;
    for (struct addrinfo *at = list; at != NULL && found->count < HF_ADDRESSES_MAX;
         at = at->ai_next) {
        memcpy(&found->items[found->count].address, at->ai_addr, at->ai_addrlen);
        found->items[found->count++].size = at->ai_addrlen;
    }
    freeaddrinfo(list);
    return true;
}

bool hf_resolve_at_once(const hf_endpoint *endpoint, hf_addresses *found) {
    return resolve(endpoint, AI_NUMERICHOST, found);
}

static void *look_up(void *argument) {
    lookup *job = argument;
    hf_addresses found;
    if (resolve(&job->endpoint, 0, &found)) {
        send(job->descriptor, &found, sizeof found, MSG_NOSIGNAL);
    }
    close(job->descriptor);
    free(job);
    return NULL;
}

int hf_resolve_start(const hf_endpoint *endpoint) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return -1;
    lookup *job = hf_alloc(sizeof *job);
    *job = (lookup){*endpoint, ends[1]};
    pthread_t thread;
    if (pthread_create(&thread, NULL, look_up, job) == 0) {
        pthread_detach(thread);
        return ends[0];
    }
    close(ends[0]);
    close(ends[1]);
    free(job);
    return -1;
}

void hf_resolve_finish(int descriptor, hf_addresses *found) {
    if (recv(descriptor, found, sizeof *found, 0) != sizeof *found) found->count = 0;
    close(descriptor);
}
