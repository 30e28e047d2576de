#include "sim/node.h"

/* Far above what any honest work needs, so that a livelock aborts and does not hang. */
enum {
    TURNS_MAX = 100000
};

static uint64_t monotonic_us(hf_clock *clock) {
    return HF_CONTAINER(clock, sim_node, clock)->now_ms * 1000;
}

static uint64_t wall_us(hf_clock *clock) {
    return sim_node_wall_ms(HF_CONTAINER(clock, sim_node, clock)) * 1000;
}

void sim_node_init(sim_node *node, uint64_t seed) {
    *node = (sim_node){
        .sizes = {.segment_size = 64 * HF_KIB,
                  .block_size = 16 * HF_KIB,
                  .unsynced_max = 64 * HF_KIB,
                  .recent_size = 32 * HF_KIB,
                  .checkpoint_bytes = 128 * HF_KIB,
                  .checkpoint_rows = 256,
                  .window_size = 16 * HF_KIB,
                  .windows_size = 64 * HF_KIB,
                  .disk_reserve = HF_MIB},
        .random = sim_random_of(seed),
        .clock = {monotonic_us, wall_us},
        .codec = sim_codec(),
        .wall_offset_ms = SIM_FIRST_WALL_MS,
    };
    sim_disk_init(&node->disk, sim_next(&node->random), 256 * HF_MIB);
    sim_workers_init(&node->workers, sim_next(&node->random));
}

void sim_node_free(sim_node *node) {
    if (node->broker != NULL) sim_node_kill(node);
    sim_workers_free(&node->workers);
    sim_disk_free(&node->disk);
}

bool sim_node_open(sim_node *node, hf_error *error) {
    HF_ASSERT(node->broker == NULL);
    hf_store_options options = {&node->disk.disk, &node->workers.workers, node->sizes,
                                sim_next(&node->random)};
    node->broker = hf_broker_open(&options, &node->clock, error);
    if (node->broker != NULL) hf_broker_set_codec(node->broker, HF_ENCODING_AMQP, &node->codec);
    node->due_ms = node->now_ms;
    HF_ASSERT(node->workers.tasks.count == 0);
    return node->broker != NULL;
}

bool sim_node_start(sim_node *node, hf_error *error) {
    if (!sim_node_open(node, error)) return false;
    sim_node_settle(node);
    return true;
}

void sim_node_turn(sim_node *node) {
    node->due_ms = hf_broker_turn(node->broker, node->now_ms);
}

void sim_node_settle(sim_node *node) {
    size_t turns = 0;
    do {
        turns++;
        HF_ASSERT(turns < TURNS_MAX);
        sim_node_turn(node);
    } while (sim_workers_finish(&node->workers) || node->due_ms <= node->now_ms);
}

void sim_node_pass(sim_node *node, uint64_t duration_ms) {
    uint64_t end_ms = node->now_ms + duration_ms;
    for (sim_node_settle(node); node->due_ms <= end_ms; sim_node_settle(node)) {
        node->now_ms = node->due_ms;
    }
    node->now_ms = end_ms;
    hf_broker_read_clock(node->broker);
}

void sim_node_stop(sim_node *node) {
    hf_broker_stop(node->broker);
    sim_node_settle(node);
    for (size_t turns = 0; !hf_broker_stopped(node->broker); turns++) {
        HF_ASSERT(turns < TURNS_MAX && node->due_ms != HF_NEVER);
        sim_node_pass(node, node->due_ms - node->now_ms);
    }
    sim_node_kill(node);
}

void sim_node_kill(sim_node *node) {
    node->disk.halted = true;
    sim_workers_finish(&node->workers);
    hf_broker_close(node->broker);
    node->broker = NULL;
    node->disk.halted = false;
    HF_ASSERT(node->disk.open_count == 0);
}
