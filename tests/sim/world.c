#include "sim/world.h"

enum {
    CLOCK_RECORD_MS = 12000
};

static size_t draw_size(sim_random *random, size_t most_blocks) {
    return HF_DISK_BLOCK * sim_between(random, 1, most_blocks);
}

hf_store_sizes sim_draw_sizes(sim_random *random) {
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
    if (!world->stepping || workers->running_count > 3 || !sim_one_in(&world->stage.random, 12))
        return;
    world->stage.report->marks[SIM_MARK_INTERLEAVED]++;
    hf_lane lane = workers->lane;
    workers->lane = HF_LANE_COUNT;
    for (uint64_t steps = sim_magnitude(&world->stage.random, 5); steps > 0; steps--) {
        sim_world_step(world);
    }
    workers->lane = lane;
}

static sim_world *self_of(const sim_stage *stage) {
    return HF_CONTAINER(stage, sim_world, stage);
}

static sim_moment now(const sim_stage *stage) {
    const sim_world *world = self_of(stage);
    return (sim_moment){world->zero.slow_ms + world->node.now_ms,
                        world->zero.fast_ms + world->node.now_ms};
}

static uint64_t wall_ms(const sim_stage *stage) {
    return sim_node_wall_ms(&self_of(stage)->node);
}

static bool excuses_reads(const sim_stage *stage) {
    return self_of(stage)->faults.read_failed || sim_world_broken(self_of(stage));
}

static void observe(sim_stage *stage) {
    sim_world *world = self_of(stage);
    hf_ticket open = sim_history_poll(&stage->history, stage->broker);
    const hf_error *failure = hf_broker_failure(stage->broker);
    if (failure != NULL) {
        SIM_REQUIRE(world->node.disk.halted || world->faults.call_failed,
                    "P8: the broker failed on a sound disk: %s", failure->text);
        if (world->stuck == 0) world->stuck = open;
        SIM_REQUIRE(world->stuck == open, "P8: ticket %" PRIu64 " committed after a failure",
                    world->stuck);
    }
    stage->report->marks[SIM_MARK_SHORT_BY_GROWTH] +=
        hf_broker_disk_short(stage->broker) && world->node.disk.taken == 0;
    if (hf_broker_disk_short(stage->broker) ||
        sim_disk_available(&world->node.disk) < 2 * world->node.sizes.disk_reserve) {
        stage->short_ms = now(stage).fast_ms;
    }
    if (stage->auditor != NULL) world->cast->audit(world->cast);
}

static void idle(sim_stage *stage, uint64_t duration_ms) {
    sim_world_idle(self_of(stage), duration_ms);
}

static void leap(sim_stage *stage, uint64_t duration_ms) {
    sim_trace(stage->report, "leap over %" PRIu64 " ms", duration_ms);
    self_of(stage)->node.now_ms += duration_ms;
    idle(stage, 0);
}

void sim_world_init(sim_world *world, uint64_t seed, sim_skip skip, sim_report *report) {
    *world = (sim_world){
        .stage = {.report = report,
                  .random = sim_random_of(seed),
                  .history = {.report = report},
                  .now = now,
                  .wall_ms = wall_ms,
                  .excuses_reads = excuses_reads,
                  .observe = observe,
                  .idle = idle,
                  .leap = leap},
        .faults = {.node = &world->node,
                   .report = report,
                   .skip = skip,
                   .interleave = interleave,
                   .context = world},
    };
    sim_node *node = &world->node;
    sim_node_init(node, sim_next(&world->stage.random));
    world->zero = (sim_moment){sim_node_wall_ms(node), sim_node_wall_ms(node)};
    node->sizes = sim_draw_sizes(&world->stage.random);
    world->jumpy = sim_one_in(&world->stage.random, 2);
    world->small_disk = sim_one_in(&world->stage.random, 3);
    if (world->small_disk) {
        node->disk.capacity = node->sizes.disk_reserve + 16 * node->sizes.segment_size;
    }
    world->faults.random = sim_random_of(sim_next(&world->stage.random));
    sim_faults_install(&world->faults);
}

void sim_world_free(sim_world *world) {
    sim_node_free(&world->node);
    sim_faults_free(&world->faults);
    world->cast->destroy(world->cast);
    sim_history_free(&world->stage.history);
}

bool sim_world_broken(const sim_world *world) {
    return world->node.disk.halted || hf_broker_failure(world->node.broker) != NULL;
}

void sim_world_jump(sim_world *world) {
    if (!world->jumpy) return;
    uint64_t distance_ms = sim_magnitude(&world->stage.random, 28);
    bool ahead = sim_one_in(&world->stage.random, 2);
    sim_trace(world->stage.report, "== the clock jumps %" PRIu64 " ms %s", distance_ms,
              ahead ? "ahead" : "back");
    world->node.wall_offset_ms += ahead ? (int64_t)distance_ms : -(int64_t)distance_ms;
    *(ahead ? &world->ahead_ms : &world->back_ms) += distance_ms;
    world->stage.jump_count++;
    world->stage.report->marks[ahead ? SIM_MARK_JUMP_AHEAD : SIM_MARK_JUMP_BACK]++;
    if (world->stage.broker == NULL) return;
    sim_node_turn(&world->node);
    observe(&world->stage);
}

void sim_world_vouch(sim_world *world) {
    /* A timer may have made it write at the very end of a rest. */
    if (world->stage.stopping ||
        world->node.now_ms >= world->faults.written_ms + SIM_UPKEEP_MS / 2) {
        sim_faults_vouch_for_tail(&world->faults);
    }
    world->recorded_back_ms += world->back_ms;
    world->ahead_ms = world->back_ms = 0;
    world->vouched_ms = now(&world->stage).fast_ms;
}

void sim_world_step(sim_world *world) {
    sim_node *node = &world->node;
    if (node->disk.halted) return;
    bool was_stepping = world->stepping;
    world->stepping = true;
    uint64_t choice = sim_below(&world->stage.random, 100);
    if (choice < 40) {
        if (world->stage.auditor != NULL) world->cast->act(world->cast);
        world->turn_owed = true;
    } else if (choice < 75) {
        if (sim_workers_step(&node->workers)) {
            world->turn_owed = true;
            observe(&world->stage);
        }
    } else if (choice < 80) {
        node->now_ms += sim_magnitude(&world->stage.random, 9);
        hf_broker_read_clock(node->broker);
    } else if (world->turn_owed || node->due_ms <= node->now_ms) {
        sim_trace(world->stage.report, "turn at %" PRIu64 " ms", node->now_ms);
        world->turn_owed = false;
        sim_node_turn(node);
        observe(&world->stage);
    }
    world->stepping = was_stepping;
}

void sim_world_idle(sim_world *world, uint64_t duration_ms) {
    sim_trace(world->stage.report, "idle for %" PRIu64 " ms", duration_ms);
    sim_node_pass(&world->node, duration_ms);
    observe(&world->stage);
    SIM_REQUIRE(!world->faults.sync_failed || sim_world_broken(world),
                "P8: the broker goes on after a failed sync");
}

static void close_sessions(sim_world *world, void (*leave)(sim_cast *cast)) {
    leave(world->cast);
    if (world->stage.auditor != NULL) hf_session_close(world->stage.auditor);
    world->stage.auditor = NULL;
}

static void end_process(sim_world *world, bool halted) {
    uint64_t *marks = world->stage.report->marks;
    if (sim_one_in(&world->stage.random, 4)) {
        sim_trace(world->stage.report, "== the process ends, and the cache stays");
        world->node.disk.halted = false;
        marks[SIM_MARK_KILL]++;
    } else {
        sim_trace(world->stage.report, "== power cut");
        sim_disk_cut_power(&world->node.disk);
        marks[halted ? sim_faults_cut_mark(&world->faults) : SIM_MARK_CUT_BETWEEN]++;
    }
}

static void close_broker(sim_world *world, bool clean) {
    sim_node *node = &world->node;
    bool halted = node->disk.halted;
    sim_history_poll(&world->stage.history, node->broker);
    sim_history_end_run(&world->stage.history, clean);
    hf_stats stats = hf_broker_stats(node->broker);
    world->stage.report->marks[SIM_MARK_CHECKPOINT] += stats.checkpoint_count;
    world->stage.report->marks[SIM_MARK_COMPACTION] += stats.compaction_count;
    world->stage.report->marks[SIM_MARK_COLD_READ] += stats.cold_read_count;
    world->stage.report->marks[SIM_MARK_NO_ROOM] += node->disk.full_count;
    node->disk.full_count = 0;
    node->disk.halted = true;
    sim_workers_finish(&node->workers);
    close_sessions(world, world->cast->abandon);
    sim_node_kill(node);
    world->stage.broker = NULL;
    end_process(world, halted);
}

void sim_world_crash(sim_world *world) {
    close_broker(world, false);
}

void sim_world_stop(sim_world *world) {
    sim_node *node = &world->node;
    sim_trace(world->stage.report, "== stop");
    world->stage.stopping = true;
    hf_broker_stop(node->broker);
    close_sessions(world, world->cast->disconnect);
    uint64_t full_count = node->disk.full_count;
    uint64_t end_ms = node->now_ms + 60000;
    for (sim_world_idle(world, 0); !hf_broker_stopped(node->broker); sim_world_idle(world, 10)) {
        SIM_REQUIRE(node->now_ms < end_ms, "the broker does not stop");
    }
    SIM_REQUIRE(node->workers.tasks.count == 0, "a job runs after the broker has stopped");
    bool clean =
        !sim_world_broken(world) && node->disk.full_count == full_count && node->disk.taken == 0;
    if (clean) {
        world->stage.report->marks[SIM_MARK_CLEAN_STOP]++;
        sim_world_vouch(world);
    }
    close_broker(world, clean);
}

static void see_open_fail(sim_world *world, const hf_error *error) {
    sim_faults *faults = &world->faults;
    sim_disk *disk = &world->node.disk;
    sim_trace(world->stage.report, "recovery fails: %s", error->text);
    SIM_REQUIRE(disk->open_count == 0, "a failed recovery leaves a file open");
    if (disk->halted) return;
    if (error->code == HF_ERR_DAMAGED && faults->flip.mask != 0) {
        const sim_inode *inode = sim_folder_inode(&disk->folder, faults->flip.inode);
        SIM_REQUIRE(inode != NULL && strstr(error->text, inode->name.text) != NULL,
                    "P8: the damage is in %s, and the report says: %s", faults->flip.name.text,
                    error->text);
        world->stage.report->marks[SIM_MARK_DAMAGE_AT_OPEN]++;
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
    sim_history *history = &world->stage.history;
    sim_history_begin_run(history);
    history->last_cold_run = history->last_cool_run = sim_history_run(history);
    world->stage.stopping = false;
    world->stage.broker = node->broker;
    world->stuck = 0;
    for (size_t steps = 0; !hf_broker_ready(node->broker); steps++) {
        if (sim_world_broken(world)) {
            sim_world_crash(world);
            return false;
        }
        if (steps == 1000) node->disk.taken = 0;
        SIM_REQUIRE(steps < 10000, "the broker does not become ready");
        sim_world_step(world);
    }
    /* Each queue acts on its rules before it can be found. */
    sim_node_turn(node);
    world->stage.auditor = hf_session_open(node->broker, hf_span_of("/"));
    world->cast->arrive(world->cast);
    return true;
}

/* The monotonic clock starts anew, and the wall clock goes on. */
static void pass_downtime(sim_world *world) {
    sim_node *node = &world->node;
    uint64_t down_ms = sim_magnitude(&world->stage.random, 14) - 1;
    uint64_t first_ms = sim_below(&world->stage.random, 100000);
    uint64_t shift_ms = node->now_ms + down_ms - first_ms;
    sim_trace(world->stage.report, "down for %" PRIu64 " ms", down_ms);
    /* With the wall clock behind its own, the broker goes on from the last time it recorded. */
    uint64_t unrecorded_ms =
        now(&world->stage).fast_ms - world->vouched_ms + CLOCK_RECORD_MS + down_ms;
    node->now_ms = first_ms;
    node->wall_offset_ms += (int64_t)shift_ms;
    world->zero.slow_ms +=
        shift_ms - world->back_ms - hf_min(world->recorded_back_ms, unrecorded_ms);
    world->zero.fast_ms += shift_ms + world->ahead_ms;
}

void sim_world_start(sim_world *world) {
    sim_node *node = &world->node;
    for (;;) {
        sim_trace(world->stage.report, "== start");
        sim_faults_forget(&world->faults);
        /* The sizes follow the disk's, which its owner may change. */
        if (!world->small_disk && sim_one_in(&world->stage.random, 16))
            node->sizes = sim_draw_sizes(&world->stage.random);
        world->largest_segment = hf_max(world->largest_segment, node->sizes.segment_size);
        world->stage.segment_size = node->sizes.segment_size;
        pass_downtime(world);
        hf_error error;
        if (sim_node_open(node, &error)) {
            if (become_ready(world)) return;
        } else {
            see_open_fail(world, &error);
            end_process(world, node->disk.halted);
        }
    }
}
