/* net.h: hf_stream and hf_dialer in memory, as TCP gives them: ordered bytes, in any pieces and
 * after any delay. Hosts are numbered from 0, and the address of each is its digit. */
#pragma once

#include "io/stream.h"
#include "sim/random.h"
#include "sim/report.h"

enum {
    SIM_HOSTS_MAX = 5
};

typedef struct sim_net sim_net;

typedef struct {
    hf_dialer dialer;
    sim_net *net;
    size_t number;
    hf_protocol *listener; /* NULL while it has no process. */
    bool dark;             /* With no power, it does not even refuse. */
    HF_VEC(struct sim_end *) ends;
} sim_host;

/* Must not move once initialised. */
struct sim_net {
    sim_report *report;
    sim_random random;
    uint64_t now_ms;
    unsigned delay_bits;                    /* Bytes take less than 2^this ms. */
    bool cut[SIM_HOSTS_MAX][SIM_HOSTS_MAX]; /* Bytes from the first to the second wait. */
    sim_host hosts[SIM_HOSTS_MAX];
};

void sim_net_init(sim_net *net, uint64_t seed, sim_report *report);
/* No host may have a process. */
void sim_net_free(sim_net *net);

/* Sends what its streams have flushed, as the end of a turn does. */
void sim_host_send(sim_host *host);
/* Has one stream accepted, given bytes, or closed. False when none is due. */
bool sim_host_receive(sim_host *host);
/* When that is next worth calling. */
uint64_t sim_host_due_ms(const sim_host *host);
/* Its process ends. The other ends hear of it, unless it goes dark. */
void sim_host_hang_up(sim_host *host, bool dark);
/* Resets each connection with one chance in `odds`. The other end may learn it only as it writes.
 */
void sim_host_reset(sim_host *host, uint64_t odds);
