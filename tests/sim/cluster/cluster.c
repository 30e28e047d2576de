#include "sim/cluster/cluster.h"

#include "sim/cluster/machine.h"
#include "sim/cluster/witness.h"

enum {
    /* Far above what any honest work needs, so that a livelock is reported and does not hang. */
    STIRS_MAX = 200000,
};

static sim_cluster *self_of(const sim_stage *stage) {
    return HF_CONTAINER(stage, sim_cluster, stage);
}

static sim_moment now(const sim_stage *stage) {
    const sim_cluster *self = self_of(stage);
    uint64_t now_ms = sim_cluster_now(self) + self->leaped_ms;
    return (sim_moment){self->zero.slow_ms + now_ms, self->zero.fast_ms + now_ms};
}

static uint64_t wall_ms(const sim_stage *stage) {
    return sim_node_wall_ms(&self_of(stage)->server->parts) + self_of(stage)->leaped_ms;
}

static bool excuses_reads(const sim_stage *stage) {
    const sim_machine *server = self_of(stage)->server;
    return server->faults.read_failed || server->parts.disk.halted ||
           hf_node_failure(server->node) != NULL;
}

static void observe(sim_stage *stage) {
    sim_cluster *self = self_of(stage);
    sim_history_poll(&stage->history, stage->broker);
    self->cast->audit(self->cast);
}

void sim_cluster_audit(sim_cluster *cluster) {
    if (cluster->server != NULL) observe(&cluster->stage);
}

static void set_time(sim_cluster *self, uint64_t now_ms) {
    SIM_MACHINES_EACH (machine, self) {
        machine->parts.now_ms += now_ms - sim_cluster_now(self);
        if (machine->parts.disk.taken > 0 ||
            (machine->parts.broker != NULL && hf_broker_disk_short(machine->parts.broker))) {
            self->stage.short_ms = now(&self->stage).fast_ms + now_ms - sim_cluster_now(self);
        }
    }
    self->net.now_ms = now_ms;
    if (self->server != NULL) hf_broker_read_clock(self->stage.broker);
}

static bool stir(sim_cluster *self) {
    size_t start = sim_below(&self->stage.random, self->size);
    for (size_t i = 0; i < self->size; i++) {
        if (sim_machine_stir(&self->machines[(start + i) % self->size])) return true;
    }
    return false;
}

static uint64_t due_ms(sim_cluster *self) {
    uint64_t first_ms = HF_NEVER;
    SIM_MACHINES_EACH (machine, self) first_ms = hf_min(first_ms, sim_machine_due_ms(machine));
    return hf_max(first_ms, sim_cluster_now(self) + 1);
}

/* With no fault about, an entry never waits for a heartbeat to take it to a follower with room. */
static void require_all_sent(const sim_cluster *cluster) {
    if (!cluster->calm || cluster->server == NULL) return;
    const hf_node *node = cluster->server->node;
    hf_journal_ends ends = hf_store_ends(node->store);
    HF_PEERS_EACH (peer, node) {
        const hf_sender *sender = &peer->sender;
        SIM_REQUIRE(!sender->matched || sender->term != node->identity.term ||
                        hf_members_find(&node->members, peer->id) == NULL ||
                        sender->window_end <= ends.synced.address ||
                        sender->next != ends.accepted_index,
                    "entry %" PRIu64 " waits to be sent to node %u", sender->next, peer->id);
    }
}

void sim_cluster_pass(sim_cluster *cluster, uint64_t duration_ms) {
    uint64_t end_ms = sim_cluster_now(cluster) + duration_ms;
    sim_trace(cluster->stage.report, "idle from %" PRIu64 " to %" PRIu64 " ms",
              sim_cluster_now(cluster), end_ms);
    if (cluster->server != NULL) cluster->server->due_ms = 0;
    for (;;) {
        for (size_t stirs = 0; stir(cluster); stirs++)
            SIM_REQUIRE(stirs < STIRS_MAX, "the cluster is busy for ever, while no time passes");
        require_all_sent(cluster);
        if (sim_cluster_now(cluster) >= end_ms) break;
        set_time(cluster, hf_min(due_ms(cluster), end_ms));
    }
    sim_cluster_audit(cluster);
}

void sim_cluster_step(sim_cluster *cluster) {
    sim_random *random = &cluster->stage.random;
    uint64_t choice = sim_below(random, 100);
    sim_machine *server = cluster->server;
    cluster->stepping = true;
    if (choice < 20 && server != NULL && sim_machine_runs(server)) {
        cluster->cast->act(cluster->cast);
        server->due_ms = 0;
    } else if (choice >= 97) {
        set_time(cluster, sim_cluster_now(cluster) + sim_magnitude(random, 5));
    } else if (!stir(cluster) && cluster->depth == 0) {
        uint64_t most_ms = sim_magnitude(random, server != NULL ? 4 : 8);
        set_time(cluster, hf_min(due_ms(cluster), sim_cluster_now(cluster) + most_ms));
    }
    cluster->stepping = cluster->depth > 0;
}

static void leap(sim_stage *stage, uint64_t duration_ms) {
    sim_trace(stage->report, "leap over %" PRIu64 " ms", duration_ms);
    self_of(stage)->leaped_ms += duration_ms;
    sim_cluster_pass(self_of(stage), HF_HEARTBEAT_MS);
}

/* Heartbeats make time dear, and only a short disk needs long for its upkeep. */
static void idle(sim_stage *stage, uint64_t duration_ms) {
    uint64_t passed_ms = hf_min(duration_ms, SIM_UPKEEP_MS / 2);
    if (passed_ms < duration_ms) leap(stage, duration_ms - passed_ms);
    sim_cluster_pass(self_of(stage), passed_ms);
}

void sim_cluster_init(sim_cluster *cluster, uint64_t seed, sim_report *report) {
    *cluster = (sim_cluster){
        .stage = {.report = report,
                  .random = sim_random_of(seed),
                  .history = {.report = report},
                  .now = now,
                  .wall_ms = wall_ms,
                  .excuses_reads = excuses_reads,
                  .observe = observe,
                  .idle = idle,
                  .leap = leap},
        .zero = {SIM_FIRST_WALL_MS, SIM_FIRST_WALL_MS},
    };
    sim_random *random = &cluster->stage.random;
    sim_net_init(&cluster->net, sim_next(random), report);
    cluster->size = sim_one_in(random, 4) ? 5 : 3;
    for (size_t i = 0; i < cluster->size; i++) {
        cluster->addresses[i] = (hf_node_address){(uint16_t)(i + 1), {(char)('0' + i)}};
        sim_machine_init(&cluster->machines[i], cluster, cluster->addresses[i].id);
    }
    cluster->stage.segment_size = cluster->machines[0].parts.sizes.segment_size;
}

void sim_cluster_free(sim_cluster *cluster) {
    cluster->calm = false;
    SIM_MACHINES_EACH (machine, cluster) sim_machine_crash(machine);
    sim_net_free(&cluster->net);
    SIM_MACHINES_EACH (machine, cluster) sim_machine_free(machine);
    sim_witness_free(&cluster->witness);
    cluster->cast->destroy(cluster->cast);
    sim_history_free(&cluster->stage.history);
}
