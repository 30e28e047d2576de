#include "sim/cluster/clients.h"

#include "sim/cluster/machine.h"

void sim_clients_leave(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    sim_stage *stage = &cluster->stage;
    if (cluster->server != machine) return;
    SIM_REQUIRE(!cluster->calm, "node %u stops serving, with no fault about", machine->id);
    sim_history_poll(&stage->history, stage->broker);
    sim_history_end_run(&stage->history, false);
    cluster->cast->abandon(cluster->cast);
    hf_session_close(stage->auditor);
    stage->auditor = NULL;
    stage->broker = NULL;
    cluster->server = NULL;
    machine->due_ms = 0;
}

/* A new leader's time may lag, by what its last news took. It is ahead only by a wall's jump. */
static void take_its_time(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    int64_t lead_ms = (int64_t)(hf_broker_time(machine->parts.broker) - SIM_FIRST_WALL_MS -
                                sim_cluster_now(cluster) - cluster->leaped_ms);
    SIM_REQUIRE(lead_ms <= (int64_t)cluster->ahead_ms,
                "the time of node %u is %" PRId64 " ms ahead", machine->id, lead_ms);
    int64_t shift_ms = lead_ms - cluster->lead_ms;
    if (shift_ms != 0)
        sim_trace(cluster->stage.report, "the time shifts by %" PRId64 " ms", shift_ms);
    *(shift_ms < 0 ? &cluster->zero.slow_ms : &cluster->zero.fast_ms) += (uint64_t)shift_ms;
    cluster->lead_ms = lead_ms;
}

static void arrive(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    sim_stage *stage = &cluster->stage;
    sim_history *history = &stage->history;
    sim_trace(stage->report, "== the clients come to node %u", machine->id);
    sim_history_begin_run(history);
    bool restarted = cluster->restarted;
    if (restarted) history->last_cold_run = sim_history_run(history);
    if (restarted || cluster->cooled) history->last_cool_run = sim_history_run(history);
    if (!restarted && history->last_crashed_run > 0) sim_cluster_count(cluster, SIM_MARK_FAIL_OVER);
    cluster->cooled = cluster->restarted = false;
    cluster->server = machine;
    stage->broker = machine->parts.broker;
    stage->jump_count++;
    stage->auditor = hf_session_open(stage->broker, hf_span_of("/"));
    cluster->cast->arrive(cluster->cast);

    machine->due_ms = 0;
}

/* While clients keep still, one audit at the end will do. */
void sim_clients_observe(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    if (cluster->server == machine && cluster->stepping) cluster->stage.observe(&cluster->stage);
}

void sim_clients_follow(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    const hf_node *node = machine->node;

    if (cluster->server == machine) {
        sim_clients_observe(machine);
        return;
    }
    if (node->identity.term < cluster->term || hf_node_failure(node) != NULL ||
        (node->leadership.role != HF_STARTING && !machine->serving)) {
        return;
    }
    /* A newer broker decides now, so nothing that they do at the old one can count. */
    if (cluster->server != NULL) sim_clients_leave(cluster->server);
    cluster->term = node->identity.term;
    /* If no node that it has heard from knew of any service, it cannot tell this from a restart. */
    cluster->cooled |= !node->leadership.has_served;
    take_its_time(machine);
    /* Until it has a lease, its queues cannot be found. */
    if (machine->serving && sim_machine_runs(machine) && hf_broker_has_lease(machine->parts.broker))
        arrive(machine);
}
