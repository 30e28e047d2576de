#include "sim/workers.h"

static void submit(hf_workers *base, hf_lane lane, hf_job *job) {
    sim_workers *workers = HF_CONTAINER(base, sim_workers, workers);
    HF_ASSERT(workers->lane == HF_LANE_COUNT && lane < HF_LANE_COUNT);
    for (size_t i = 0; i < workers->tasks.count; i++) HF_ASSERT(workers->tasks.items[i].job != job);
    HF_VEC_PUSH(workers->tasks, (sim_task){job, lane, false});
}

void sim_workers_init(sim_workers *workers, uint64_t seed) {
    *workers = (sim_workers){
        .workers = {submit},
        .random = sim_random_of(seed),
        .lane = HF_LANE_COUNT,
    };
}

void sim_workers_free(sim_workers *workers) {
    HF_ASSERT(workers->tasks.count == 0 && workers->running_count == 0);
    free(workers->tasks.items);
}

static void advance(sim_workers *workers, sim_task task) {
    HF_ASSERT(workers->lane == HF_LANE_COUNT);
    if (task.has_run) {
        task.job->done(task.job);
        return;
    }
    workers->lane = task.lane;
    workers->running_count++;
    task.job->run(task.job);
    workers->running_count--;
    workers->lane = HF_LANE_COUNT;
    task.has_run = true;
    HF_VEC_PUSH(workers->tasks, task);
}

bool sim_workers_step(sim_workers *workers) {
    size_t count = workers->tasks.count;
    size_t start = count > 0 ? sim_below(&workers->random, count) : 0;
    for (size_t i = 0; i < count; i++) {
        sim_task *slot = &workers->tasks.items[(start + i) % count];
        sim_task task = *slot;
        if (workers->stalled & 1U << task.lane) continue;
        *slot = workers->tasks.items[--workers->tasks.count];
        advance(workers, task);
        return true;
    }
    return false;
}

bool sim_workers_finish(sim_workers *workers) {
    bool any = false;
    workers->stalled = 0;
    while (sim_workers_step(workers)) any = true;
    return any;
}
