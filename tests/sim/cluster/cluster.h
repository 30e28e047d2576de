/* cluster.h: several machines on one network, as the stage for a cast. */
#pragma once

#include "cluster/state.h"
#include "sim/cast.h"
#include "sim/cluster/net.h"
#include "sim/faults.h"

typedef struct sim_cluster sim_cluster;

typedef struct {
    uint64_t raft_ids[HF_MEMBERS_MAX + 1];
    size_t count;
} sim_voters;

/* Where one node runs. */
typedef struct {
    sim_cluster *cluster;
    uint16_t id;
    sim_node parts; /* The disk, the workers and the node's clock. Its `broker` is borrowed. */
    sim_faults faults;
    sim_host *port;
    hf_host host;
    hf_clock broker_clock;

    /* For its next start: the first so many machines are its --peers. With 0, it is alone. */
    size_t peer_count;
    uint64_t start_at_ms, paused_until_ms, hung_until_ms;
    bool harmed; /* It may have lost its data, since the cluster was last whole. */

    hf_node *node; /* NULL while it is down. */
    uint64_t due_ms, stop_by_ms;
    bool serving;

    /* As the witness last saw it. */
    struct {
        hf_phase phase;
        uint64_t raft_id, commit_index, led_term, applied_index, segment_base;
        sim_voters voters;
        bool was_cut, reading, has_parts;
    } seen;
} sim_machine;

typedef struct {
    uint64_t raft_id;
    hf_journal_mark synced;   /* The furthest that it ever had. */
    uint64_t term, voted_for; /* The last that it took for durable, and so may have told. */
    bool lost;                /* With its folder. */
} sim_incarnation;

typedef struct {
    HF_VEC(hf_journal_mark) applied; /* By index, as far as each was seen. */
    HF_VEC(uint64_t) leaders;        /* By term. */
    HF_VEC(sim_incarnation) incarnations;
} sim_witness;

/* Must not move once initialised. */
struct sim_cluster {
    sim_stage stage;
    sim_cast *cast; /* Owned. */
    sim_net net;    /* It has the true time. */
    sim_witness witness;
    size_t size;
    sim_machine machines[SIM_HOSTS_MAX];
    hf_node_address addresses[SIM_HOSTS_MAX];

    sim_machine *server; /* Where the clients are, or NULL. */

    uint64_t term;      /* Of the newest broker that has led. */
    bool restarted;     /* Every node has been down at once, since the last run. */
    bool cooled;        /* One has led since the last run that knew of no service before it. */
    bool calm;          /* No fault is about, so the server must stay. */
    size_t voter_floor; /* There are at least so many voters. 0 until it was first whole. */
    bool stepping;      /* Inside sim_cluster_step, where a job may be overtaken. */
    size_t depth;       /* Of jobs that are being overtaken. */

    uint64_t leaped_ms; /* What the brokers' clocks have passed, and the nodes' have not. */
    int64_t lead_ms;    /* Of the newest broker's time over the true one. */
    uint64_t ahead_ms;  /* The most that jumps could have put it ahead. */
    sim_moment zero;
};

#define SIM_MACHINES_EACH(machine, cluster)                                                        \
    for (sim_machine *machine = (cluster)->machines;                                               \
         (machine) < (cluster)->machines + (cluster)->size; (machine)++)

static inline uint64_t sim_cluster_now(const sim_cluster *cluster) {
    return cluster->net.now_ms;
}
static inline void sim_cluster_count(const sim_cluster *cluster, sim_mark mark) {
    cluster->stage.report->marks[mark]++;
}

/* Every machine is down, and starts with the first step. Set `cast` next. */
void sim_cluster_init(sim_cluster *cluster, uint64_t seed, sim_report *report);
void sim_cluster_free(sim_cluster *cluster);

/* Brings the model up to date, if a node serves. */
void sim_cluster_audit(sim_cluster *cluster);
/* One thing happens: a command, a job, some bytes, a turn, or time. */
void sim_cluster_step(sim_cluster *cluster);
/* Clients keep still while the time passes. */
void sim_cluster_pass(sim_cluster *cluster, uint64_t duration_ms);
