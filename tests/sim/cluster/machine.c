#include "sim/cluster/machine.h"

#include <stdio.h>

#include "broker/state.h"
#include "sim/cluster/clients.h"
#include "sim/cluster/witness.h"
#include "sim/world.h"

enum {
    STOP_MS_MAX = 60000
};

/* A node's source of chance takes no context. */
static sim_random secrets;

static void fill_randomly(void *data, size_t size) {
    sim_fill(&secrets, data, size);
}

static uint64_t broker_monotonic_us(hf_clock *clock) {
    const sim_machine *self = HF_CONTAINER(clock, sim_machine, broker_clock);
    return (self->parts.now_ms + self->cluster->leaped_ms) * 1000;
}

static uint64_t broker_wall_us(hf_clock *clock) {
    const sim_machine *self = HF_CONTAINER(clock, sim_machine, broker_clock);
    return (sim_node_wall_ms(&self->parts) + self->cluster->leaped_ms) * 1000;
}

static void opened(hf_host *host, hf_broker *broker) {
    sim_machine *self = HF_CONTAINER(host, sim_machine, host);
    self->parts.broker = broker;
    if (broker == NULL) return;
    hf_broker_set_codec(broker, HF_ENCODING_AMQP, &self->parts.codec);
    /* With a clock of its own, it can leap over a day without a day of heartbeats. */
    broker->time.clock = &self->broker_clock;
}

static void serving(hf_host *host, bool serves) {
    sim_machine *self = HF_CONTAINER(host, sim_machine, host);
    sim_trace(self->cluster->stage.report, "== node %u %s", self->id,
              serves ? "serves" : "stops serving");
    self->serving = serves;
    if (!serves) sim_clients_leave(self);
}

/* While one job is between two disk calls, all else goes on. */
static void interleave(void *context) {
    sim_machine *self = context;
    sim_cluster *cluster = self->cluster;
    if (!cluster->stepping || cluster->depth > 2 || !sim_one_in(&cluster->stage.random, 24)) return;
    hf_lane lane = self->parts.workers.lane;
    self->parts.workers.lane = HF_LANE_COUNT;
    cluster->depth++;
    for (uint64_t steps = sim_magnitude(&cluster->stage.random, 5); steps > 0; steps--)
        sim_cluster_step(cluster);
    cluster->depth--;
    self->parts.workers.lane = lane;
}

void sim_machine_init(sim_machine *machine, sim_cluster *cluster, uint16_t id) {
    sim_random *random = &cluster->stage.random;
    *machine = (sim_machine){
        .cluster = cluster,
        .id = id,
        .faults = {.node = &machine->parts,
                   .report = cluster->stage.report,
                   .random = sim_random_of(sim_next(random)),
                   .interleave = interleave,
                   .context = machine},
        .port = &cluster->net.hosts[id - 1],
        .host = {.opened = opened, .serving = serving},
        .broker_clock = {broker_monotonic_us, broker_wall_us},
        .peer_count = cluster->size,
    };
    snprintf(machine->faults.label, sizeof machine->faults.label, "%u ", id);
    secrets = sim_random_of(sim_next(random));
    sim_node_init(&machine->parts, sim_next(random));
    machine->parts.sizes = sim_draw_sizes(random);
    machine->parts.sizes.tail_size = 8 * HF_KIB << sim_below(random, 8);
    sim_faults_install(&machine->faults);
}

void sim_machine_free(sim_machine *machine) {
    sim_node_free(&machine->parts);
    sim_faults_free(&machine->faults);
}

static void start(sim_machine *self) {
    sim_cluster *cluster = self->cluster;
    sim_node *parts = &self->parts;
    sim_trace(cluster->stage.report, "== node %u starts", self->id);
    /* The monotonic clock starts anew, and the wall clock goes on. */
    uint64_t first_ms = sim_between(&parts->random, 1, 100000);
    parts->wall_offset_ms += (int64_t)(parts->now_ms - first_ms);
    parts->now_ms = first_ms;
    sim_faults_forget(&self->faults);
    self->node = hf_node_create(&(hf_node_options){
        .store = {&parts->disk.disk, &parts->workers.workers, parts->sizes,
                  sim_next(&parts->random)},
        .clock = &parts->clock,
        .host = &self->host,
        .random = fill_randomly,
        .id = self->peer_count > 0 ? self->id : 0,
        .peers = cluster->addresses,
        .peer_count = self->peer_count,
        .secret = hf_span_of("the secret of this cluster"),
        .dialer = &self->port->dialer,
    });
    self->port->listener = self->peer_count > 0 ? hf_node_protocol(self->node) : NULL;
    self->port->dark = false;
    self->stop_by_ms = HF_NEVER;
    sim_machine_turn(self);
}

void sim_machine_crash(sim_machine *machine) {
    if (machine->node == NULL) return;
    sim_cluster *cluster = machine->cluster;
    sim_node *parts = &machine->parts;
    bool cuts_power = !sim_one_in(&cluster->stage.random, 3);
    sim_trace(cluster->stage.report, "== node %u %s", machine->id,
              cuts_power ? "loses power" : "ends");
    if (parts->disk.halted && cuts_power)
        sim_cluster_count(cluster, sim_faults_cut_mark(&machine->faults));
    parts->disk.halted = true;
    sim_clients_leave(machine);
    sim_workers_finish(&parts->workers);
    sim_host_hang_up(machine->port, cuts_power);
    hf_node_destroy(machine->node);
    SIM_REQUIRE(parts->disk.open_count == 0, "node %u leaves a file open", machine->id);
    machine->node = NULL;
    machine->serving = parts->disk.halted = false;
    machine->paused_until_ms = machine->hung_until_ms = 0;
    machine->start_at_ms = sim_cluster_now(cluster) + sim_magnitude(&cluster->stage.random, 12);
    bool all_down = true;
    SIM_MACHINES_EACH (other, cluster) all_down &= other->node == NULL;
    cluster->restarted |= all_down;
    if (cuts_power) sim_disk_cut_power(&parts->disk);
    if (sim_folder_find(&parts->disk.folder, "in.commit") != NULL ||
        sim_folder_find(&parts->disk.folder, "in.cleared") != NULL) {
        sim_cluster_count(cluster, SIM_MARK_CUT_INSTALL);
    }
}

void sim_machine_stop(sim_machine *machine) {
    if (machine->node == NULL) return;
    sim_trace(machine->cluster->stage.report, "== node %u is told to stop", machine->id);
    hf_node_stop(machine->node);
    machine->due_ms = 0;
    machine->stop_by_ms = sim_cluster_now(machine->cluster) + STOP_MS_MAX;
}

void sim_machine_wipe(sim_machine *machine) {
    sim_machine_crash(machine);
    sim_trace(machine->cluster->stage.report, "== node %u is wiped", machine->id);
    sim_faults_heal(&machine->faults);
    sim_folder *folder = &machine->parts.disk.folder;
    for (size_t i = 0; i < folder->inodes.count; i++)
        sim_folder_rename(folder, folder->inodes.items[i], "");
    sim_folder_sync(folder);
    sim_witness_see_loss(machine);
}

static bool must_end(const sim_machine *self) {
    return self->parts.disk.halted || hf_node_failure(self->node) != NULL ||
           hf_node_stopped(self->node);
}

bool sim_machine_runs(const sim_machine *machine) {
    return machine->node != NULL && !must_end(machine) &&
           sim_cluster_now(machine->cluster) >= machine->paused_until_ms;
}

static void end(sim_machine *self) {
    const hf_error *failure = hf_node_failure(self->node);
    if (failure != NULL) {
        sim_trace(self->cluster->stage.report, "node %u fails: %s", self->id, failure->text);
        SIM_REQUIRE(self->parts.disk.halted ||
                        (failure->code == HF_ERR_IO && self->faults.call_failed) ||
                        (failure->code == HF_ERR_FULL && self->parts.disk.full_count > 0),
                    "P8: node %u fails on a sound disk: %s", self->id, failure->text);
    } else if (!self->parts.disk.halted) {
        SIM_REQUIRE(self->parts.workers.tasks.count == 0, "a job runs after node %u has stopped",
                    self->id);
        sim_cluster_count(self->cluster, SIM_MARK_NODE_STOP);
    }
    sim_machine_crash(self);
}

void sim_machine_turn(sim_machine *machine) {
    uint64_t now_ms = sim_cluster_now(machine->cluster);
    SIM_REQUIRE(now_ms < machine->stop_by_ms, "node %u does not stop", machine->id);
    uint64_t wait_ms = hf_node_turn(machine->node);
    machine->due_ms = wait_ms == HF_NEVER ? HF_NEVER : now_ms + wait_ms;
    sim_host_send(machine->port);
    sim_witness_see(machine);
    sim_clients_follow(machine);
}

static bool take_event(sim_machine *self, bool job_first) {
    sim_workers *workers = &self->parts.workers;
    if (sim_cluster_now(self->cluster) >= self->hung_until_ms) workers->stalled = 0;
    if (!(job_first && sim_workers_step(workers)) && !sim_host_receive(self->port) &&
        !sim_workers_step(workers)) {
        return false;
    }
    self->due_ms = 0;
    sim_witness_see(self);
    sim_clients_observe(self);
    return true;
}

bool sim_machine_stir(sim_machine *machine) {
    sim_cluster *cluster = machine->cluster;
    uint64_t now_ms = sim_cluster_now(cluster);
    if (machine->node == NULL) {
        if (now_ms < machine->start_at_ms) return sim_host_receive(machine->port);
        start(machine);
        return true;
    }
    if (must_end(machine)) {
        /* One of its jobs may be under way. */
        if (cluster->depth == 0) end(machine);
        return cluster->depth == 0;
    }
    if (now_ms < machine->paused_until_ms) return false;
    uint64_t choice = sim_below(&machine->parts.random, 5);
    bool due = now_ms >= machine->due_ms;
    if ((choice > 1 || !due) && take_event(machine, choice % 2 == 0)) return true;
    if (due) sim_machine_turn(machine);
    return due;
}

uint64_t sim_machine_due_ms(const sim_machine *machine) {
    uint64_t now_ms = sim_cluster_now(machine->cluster);
    uint64_t input_ms = sim_host_due_ms(machine->port);
    if (machine->node == NULL) return hf_min(input_ms, machine->start_at_ms);
    if (now_ms < machine->paused_until_ms) return machine->paused_until_ms;
    return hf_min(hf_min(input_ms, machine->due_ms),
                  now_ms < machine->hung_until_ms ? machine->hung_until_ms : HF_NEVER);
}
