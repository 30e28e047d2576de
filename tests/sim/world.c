#include "sim/world.h"

static size_t draw_size(sim_random *random, size_t most_blocks) {
    return HF_DISK_BLOCK * sim_between(random, 1, most_blocks);
}

static hf_store_sizes draw_sizes(sim_random *random) {
    hf_store_sizes sizes = {.segment_size = 16 * HF_KIB << sim_below(random, 3)};
    sizes.block_size = draw_size(random, 4);
    sizes.unsynced_max = draw_size(random, 16);
    sizes.recent_size = draw_size(random, 12);
    sizes.checkpoint_bytes = draw_size(random, 48);
    sizes.checkpoint_rows = (size_t)16 << sim_below(random, 6);
    sizes.window_size = draw_size(random, 4);
    sizes.windows_size = sizes.window_size * sim_between(random, 1, 6);
    sizes.disk_reserve = 4 * sizes.segment_size + 256 * HF_KIB;
    return sizes;
}

/* While one job is between two disk calls, the loop and the other jobs go on. */
static void interleave(void *context) {
    sim_world *world = context;
    sim_workers *workers = &world->node.workers;
    if (!world->stepping || workers->running_count > 3 || !sim_one_in(&world->random, 12)) return;
    world->report->marks[SIM_MARK_INTERLEAVED]++;
    hf_lane lane = workers->lane;
    workers->lane = HF_LANE_COUNT;
    for (uint64_t steps = sim_magnitude(&world->random, 5); steps > 0; steps--) {
        sim_world_step(world);
    }
    workers->lane = lane;
}

void sim_world_init(sim_world *world, uint64_t seed, sim_skip skip, sim_report *report) {
    *world = (sim_world){
        .report = report,
        .random = sim_random_of(seed),
        .faults = {.node = &world->node,
                   .report = report,
                   .skip = skip,
                   .interleave = interleave,
                   .context = world},
        .history = {.report = report},
        .topology = {.history = &world->history},
    };
    /* Few queues make for races. Many overflow what the store tracks per file, and its readers. */
    world->topology.queue_slots = sim_one_in(&world->random, 5) ? SIM_QUEUE_SLOTS : 6;
    sim_node *node = &world->node;
    sim_node_init(node, sim_next(&world->random));
    node->sizes = draw_sizes(&world->random);
    world->small_disk = sim_one_in(&world->random, 3);
    if (world->small_disk) {
        node->disk.capacity = node->sizes.disk_reserve + 16 * node->sizes.segment_size;
    }
    world->faults.random = sim_random_of(sim_next(&world->random));
    sim_faults_install(&world->faults);
    for (size_t i = 0; i < SIM_CLIENTS; i++) {
        world->clients[i] = (sim_client){.world = world, .number = i};
    }
}

void sim_world_free(sim_world *world) {
    sim_node_free(&world->node);
    sim_faults_free(&world->faults);
    sim_topology_free(&world->topology);
    sim_history_free(&world->history);
    hf_buf_free(&world->scratch);
}

bool sim_world_broken(const sim_world *world) {
    return world->node.disk.halted || hf_broker_failure(world->node.broker) != NULL;
}

void sim_world_observe(sim_world *world) {
    hf_broker *broker = world->node.broker;
    hf_ticket open = sim_history_poll(&world->history, broker);
    const hf_error *failure = hf_broker_failure(broker);
    if (failure != NULL) {
        SIM_REQUIRE(world->node.disk.halted || world->faults.call_failed,
                    "P8: the broker failed on a sound disk: %s", failure->text);
        if (world->stuck == 0) world->stuck = open;
        SIM_REQUIRE(world->stuck == open, "P8: ticket %" PRIu64 " committed after a failure",
                    world->stuck);
    }
    if (world->auditor != NULL) sim_topology_audit(&world->topology, world->auditor);
}

void sim_world_step(sim_world *world) {
    sim_node *node = &world->node;
    if (node->disk.halted) return;
    bool was_stepping = world->stepping;
    world->stepping = true;
    uint64_t choice = sim_below(&world->random, 100);
    if (choice < 40) {
        if (world->auditor != NULL) sim_workload_act(world);
        world->turn_owed = true;
    } else if (choice < 75) {
        if (sim_workers_step(&node->workers)) {
            world->turn_owed = true;
            sim_world_observe(world);
        }
    } else if (choice < 80) {
        node->now_ms += sim_magnitude(&world->random, 9);
    } else if (world->turn_owed || node->due_ms <= node->now_ms) {
        sim_trace(world->report, "turn at %" PRIu64 " ms", node->now_ms);
        world->turn_owed = false;
        sim_node_turn(node);
        sim_world_observe(world);
    }
    world->stepping = was_stepping;
}

void sim_world_idle(sim_world *world, uint64_t duration_ms) {
    sim_trace(world->report, "idle for %" PRIu64 " ms", duration_ms);
    sim_node_pass(&world->node, duration_ms);
    sim_world_observe(world);
    SIM_REQUIRE(!world->faults.sync_failed || sim_world_broken(world),
                "P8: the broker goes on after a failed sync");
}

static void close_sessions(sim_world *world, void (*leave)(sim_client *client)) {
    for (size_t i = 0; i < SIM_CLIENTS; i++) leave(&world->clients[i]);
    if (world->auditor != NULL) hf_session_close(world->auditor);
    world->auditor = NULL;
}

static void end_process(sim_world *world, bool halted) {
    uint64_t *marks = world->report->marks;
    if (sim_one_in(&world->random, 4)) {
        sim_trace(world->report, "== the process ends, and the cache stays");
        world->node.disk.halted = false;
        marks[SIM_MARK_KILL]++;
    } else {
        sim_trace(world->report, "== power cut");
        sim_disk_cut_power(&world->node.disk);
        marks[halted ? SIM_MARK_CUT_JOURNAL + world->faults.halted_in : SIM_MARK_CUT_BETWEEN]++;
    }
}

static void close_broker(sim_world *world, bool clean) {
    sim_node *node = &world->node;
    bool halted = node->disk.halted;
    sim_history_poll(&world->history, node->broker);
    sim_history_end_run(&world->history, clean);
    hf_stats stats = hf_broker_stats(node->broker);
    world->report->marks[SIM_MARK_CHECKPOINT] += stats.checkpoint_count;
    world->report->marks[SIM_MARK_COMPACTION] += stats.compaction_count;
    world->report->marks[SIM_MARK_COLD_READ] += stats.cold_read_count;
    world->report->marks[SIM_MARK_NO_ROOM] += node->disk.full_count;
    node->disk.full_count = 0;
    node->disk.halted = true;
    sim_workers_finish(&node->workers);
    close_sessions(world, sim_client_abandon);
    sim_node_kill(node);
    end_process(world, halted);
}

void sim_world_crash(sim_world *world) {
    close_broker(world, false);
}

void sim_world_stop(sim_world *world) {
    sim_node *node = &world->node;
    sim_trace(world->report, "== stop");
    world->stopping = true;
    hf_broker_stop(node->broker);
    close_sessions(world, sim_client_disconnect);
    uint64_t full_count = node->disk.full_count;
    uint64_t end_ms = node->now_ms + 60000;
    for (sim_world_idle(world, 0); !hf_broker_stopped(node->broker); sim_world_idle(world, 10)) {
        SIM_REQUIRE(node->now_ms < end_ms, "the broker does not stop");
    }
    SIM_REQUIRE(node->workers.tasks.count == 0, "a job runs after the broker has stopped");
    bool clean =
        !sim_world_broken(world) && node->disk.full_count == full_count && node->disk.taken == 0;
    if (clean) {
        world->report->marks[SIM_MARK_CLEAN_STOP]++;
        sim_faults_vouch_for_tail(&world->faults);
    }
    close_broker(world, clean);
}

static void see_open_fail(sim_world *world, const hf_error *error) {
    sim_faults *faults = &world->faults;
    sim_disk *disk = &world->node.disk;
    sim_trace(world->report, "recovery fails: %s", error->text);
    SIM_REQUIRE(disk->open_count == 0, "a failed recovery leaves a file open");
    if (disk->halted) return;
    if (error->code == HF_ERR_DAMAGED && faults->flip.mask != 0) {
        const sim_inode *inode = sim_folder_inode(&disk->folder, faults->flip.inode);
        SIM_REQUIRE(inode != NULL && strstr(error->text, inode->name.text) != NULL,
                    "P8: the damage is in %s, and the report says: %s", faults->flip.name.text,
                    error->text);
        world->report->marks[SIM_MARK_DAMAGE_AT_OPEN]++;
        sim_faults_heal(faults);
    } else if (error->code == HF_ERR_FULL && disk->taken > 0) {
        disk->taken = 0;
    } else {
        SIM_REQUIRE(error->code == HF_ERR_IO && faults->call_failed,
                    "P1 or P8: recovery fails on a sound disk: %s", error->text);
    }
}

/* False when the process ended first. */
static bool become_ready(sim_world *world) {
    sim_node *node = &world->node;
    sim_history_begin_run(&world->history);
    world->stopping = false;
    world->stuck = world->last_publish = 0;
    for (size_t steps = 0; !hf_broker_ready(node->broker); steps++) {
        if (sim_world_broken(world)) {
            sim_world_crash(world);
            return false;
        }
        if (steps == 1000) node->disk.taken = 0;
        SIM_REQUIRE(steps < 10000, "the broker does not become ready");
        sim_world_step(world);
    }
    world->auditor = hf_session_open(node->broker, hf_span_of("/"));
    sim_topology_audit_recovery(&world->topology, world->auditor);
    return true;
}

void sim_world_start(sim_world *world) {
    sim_node *node = &world->node;
    for (;;) {
        sim_trace(world->report, "== start");
        sim_faults_forget(&world->faults);
        /* The sizes follow the disk's, which its owner may change. */
        if (!world->small_disk && sim_one_in(&world->random, 16))
            node->sizes = draw_sizes(&world->random);
        world->largest_segment = hf_max(world->largest_segment, node->sizes.segment_size);
        node->now_ms = sim_below(&world->random, 100000);
        hf_error error;
        if (sim_node_open(node, &error)) {
            if (become_ready(world)) return;
        } else {
            see_open_fail(world, &error);
            end_process(world, node->disk.halted);
        }
    }
}
