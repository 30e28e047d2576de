#include "sim/cluster/mishaps.h"

#include "sim/cluster/machine.h"

static sim_random *random_of(const sim_machine *machine) {
    return &machine->cluster->stage.random;
}

static void note(const sim_machine *machine, sim_mark mark, const char *what) {
    sim_trace(machine->cluster->stage.report, "== at %" PRIu64 " ms, node %u: %s",
              sim_cluster_now(machine->cluster), machine->id, what);
    sim_cluster_count(machine->cluster, mark);
}

static uint64_t draw_end_ms(const sim_machine *machine) {
    return sim_cluster_now(machine->cluster) + 16 * sim_magnitude(random_of(machine), 9);
}

/* ---- Processes ---- */

static void black_out(sim_machine *machine) {
    note(machine, SIM_MARK_BLACKOUT, "it ends, with all the others");
    SIM_MACHINES_EACH (each, machine->cluster) sim_machine_crash(each);
}

static void pause_process(sim_machine *machine) {
    note(machine, SIM_MARK_PAUSE, "it is paused");
    machine->paused_until_ms = draw_end_ms(machine);
}

static void jump(sim_machine *machine) {
    if (!sim_machine_runs(machine)) return;
    note(machine, SIM_MARK_NODE_JUMP, "its clock jumps");
    uint64_t distance_ms = sim_magnitude(random_of(machine), 28);
    machine->parts.wall_offset_ms +=
        sim_one_in(random_of(machine), 2) ? (int64_t)distance_ms : -(int64_t)distance_ms;
    machine->cluster->ahead_ms += distance_ms;
    machine->cluster->stage.jump_count++;
    sim_machine_turn(machine);
    sim_cluster_audit(machine->cluster);
}

/* ---- Disks ---- */

static void set_trap(sim_machine *machine) {
    hf_lane lane = (hf_lane)sim_below(random_of(machine), SIM_RECOVERY + 1);
    sim_faults_set_any_trap(&machine->faults, random_of(machine), lane);
}

void sim_trap_copy(sim_machine *machine) {
    hf_lane lane = sim_one_in(random_of(machine), 2) ? HF_LANE_COPY : SIM_RECOVERY;
    unsigned calls = lane == HF_LANE_COPY ? SIM_ANY_CALL : 1U << SIM_CALL_RENAME;
    sim_faults_set_trap(&machine->faults, random_of(machine), SIM_HALT, lane, calls);
}

static void hang(sim_machine *machine) {
    note(machine, SIM_MARK_HANG, "its disk hangs");
    machine->hung_until_ms = draw_end_ms(machine);
    machine->parts.workers.stalled = sim_one_in(random_of(machine), 2)
                                         ? ~0U
                                         : 1U << sim_below(random_of(machine), HF_LANE_COUNT);
}

static void fill_disk(sim_machine *machine) {
    sim_disk *disk = &machine->parts.disk;
    if (disk->taken > 0) {
        disk->taken = 0;
        return;
    }
    note(machine, SIM_MARK_CROWDED, "a stranger fills its disk");
    uint64_t available = sim_disk_available(disk);
    disk->taken = available - hf_min(available, sim_magnitude(random_of(machine), 18));
}

/* Whether those that may have lost their data would be a minority of so many voters. */
static bool can_bear(sim_cluster *cluster, const sim_machine *victim, size_t voter_count) {
    size_t count = 0;
    SIM_MACHINES_EACH (machine, cluster) count += machine->harmed || machine == victim;
    return 2 * count < voter_count;
}

static void flip(sim_machine *machine) {
    if (!can_bear(machine->cluster, machine, machine->cluster->voter_floor)) return;
    machine->harmed = true;
    sim_faults_flip(&machine->faults, sim_one_in(random_of(machine), 3));
    if (sim_one_in(random_of(machine), 2)) sim_machine_crash(machine);
}

static void wipe(sim_machine *machine) {
    if (!can_bear(machine->cluster, machine, machine->cluster->voter_floor)) return;
    sim_cluster_count(machine->cluster, SIM_MARK_WIPE);
    machine->harmed = true;
    sim_machine_wipe(machine);
    if (sim_one_in(random_of(machine), 2)) sim_trap_copy(machine);
}

/* ---- The network ---- */

void sim_mishaps_mend_net(sim_cluster *cluster) {
    sim_trace(cluster->stage.report, "== the network is mended");
    memset(cluster->net.cut, 0, sizeof cluster->net.cut);
}

static void partition(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    uint64_t kind = sim_below(random_of(machine), 6);
    uint64_t spared_odds = sim_one_in(random_of(machine), 3) ? 2 : 0;
    note(machine, kind < 2 ? SIM_MARK_ONE_WAY : SIM_MARK_PARTITION, "it is cut off");
    SIM_MACHINES_EACH (other, cluster) {
        if (sim_one_in(random_of(machine), spared_odds)) continue;
        cluster->net.cut[machine->id - 1][other->id - 1] |= kind != 0;
        cluster->net.cut[other->id - 1][machine->id - 1] |= kind != 1;
    }
}

/* The leader writes what nobody gets, over several segments, and must later cut it. */
static void strand_server(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    sim_machine *server = cluster->server;
    if (server == NULL) return;
    note(server, SIM_MARK_ONE_WAY, "it is stranded");
    SIM_MACHINES_EACH (other, cluster) cluster->net.cut[server->id - 1][other->id - 1] = true;
    for (int steps = 0; steps < 400; steps++) sim_cluster_step(cluster);
    sim_cluster_pass(cluster, 3 * HF_ELECTION_MS);
    sim_mishaps_mend_net(cluster);
}

static void reset(sim_machine *machine) {
    sim_trace(machine->cluster->stage.report, "== connections of node %u are reset", machine->id);
    sim_host_reset(machine->port, sim_between(random_of(machine), 1, 2));
}

/* ---- The operator ---- */

static hf_node *operated_node(const sim_cluster *cluster) {
    sim_machine *server = cluster->server;
    if (server == NULL || !sim_machine_runs(server)) return NULL;
    server->due_ms = 0;
    return server->node;
}

static void transfer(sim_machine *machine) {
    hf_node *node = operated_node(machine->cluster);
    hf_error error;
    uint16_t id = machine == machine->cluster->server ? 0 : machine->id;
    if (node != NULL && hf_node_transfer_leadership(node, id, &error))
        note(machine, SIM_MARK_TRANSFER, "the lead is to go to it, or from it");
}

void sim_add_member(sim_machine *machine) {
    hf_node *node = operated_node(machine->cluster);
    hf_ticket ticket = 0;
    hf_error error;
    if (node != NULL && hf_members_find(&node->members, machine->id) == NULL &&
        hf_node_add_member(node, &machine->cluster->addresses[machine->id - 1], &ticket, &error)) {
        note(machine, SIM_MARK_ADDED, "it is added");
    }
}

static void remove_member(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    hf_node *node = operated_node(cluster);
    hf_ticket ticket = 0;
    hf_error error;
    if (node != NULL && cluster->voter_floor > 1 &&
        can_bear(cluster, NULL, cluster->voter_floor - 1) &&
        hf_node_remove_member(node, machine->id, &ticket, &error)) {
        note(machine, SIM_MARK_REMOVED, "it is removed");
        cluster->voter_floor--;
    }
}

void sim_mishap_strike(sim_cluster *cluster) {
    static const struct {
        void (*strike)(sim_machine *machine);
        uint64_t weight;
    } mishaps[] = {
        {sim_machine_crash, 5},
        {black_out, 1},
        {sim_machine_stop, 3},
        {pause_process, 3},
        {jump, 1},
        {set_trap, 6},
        {sim_trap_copy, 2},
        {hang, 3},
        {fill_disk, 1},
        {flip, 4},
        {wipe, 3},
        {partition, 7},
        {strand_server, 4},
        {reset, 4},
        {transfer, 3},
        {sim_add_member, 4},
        {remove_member, 3},
    };
    sim_random *random = &cluster->stage.random;
    uint64_t weights[HF_COUNT(mishaps)];
    for (size_t i = 0; i < HF_COUNT(mishaps); i++) weights[i] = mishaps[i].weight;
    sim_machine *victim = &cluster->machines[sim_below(random, cluster->size)];
    if (cluster->server != NULL && sim_one_in(random, 3)) victim = cluster->server;
    mishaps[sim_weighted(random, weights, HF_COUNT(weights))].strike(victim);
}

void sim_mishaps_end(sim_cluster *cluster) {
    sim_mishaps_mend_net(cluster);
    cluster->net.delay_bits = 0;
    SIM_MACHINES_EACH (machine, cluster) {
        machine->faults.trap = (sim_trap){0};
        machine->parts.disk.taken = 0;
        machine->start_at_ms = machine->paused_until_ms = machine->hung_until_ms = 0;
    }
}
