#include "sim/scenario.h"

#include "sim/life/life.h"
#include "sim/plain/plain.h"
#include "sim/world.h"
#include "store/files.h"

enum {
    EPISODES = 24,
    STRAGGLER_ODDS = 40,
};

static void flip_somewhere(sim_world *world) {
    sim_faults_flip(&world->faults, sim_one_in(&world->stage.random, 4));
}

/* With the process down: starts it, perhaps with faults on the way up. */
static void start_roughly(sim_world *world) {
    sim_faults_heal(&world->faults);
    if (sim_one_in(&world->stage.random, 6)) flip_somewhere(world);
    if (sim_one_in(&world->stage.random, 12)) sim_world_jump(world);
    while (sim_one_in(&world->stage.random, 3)) {
        sim_faults_set_any_trap(&world->faults, &world->stage.random, SIM_RECOVERY);
        sim_world_start(world);
        sim_world_crash(world);
    }
    if (sim_one_in(&world->stage.random, 4))
        sim_faults_set_any_trap(&world->faults, &world->stage.random, SIM_RECOVERY);
    sim_world_start(world);
}

static void work(sim_world *world, uint64_t steps) {
    sim_workers *workers = &world->node.workers;
    for (; steps > 0 && !sim_world_broken(world); steps--) {
        if (sim_one_in(&world->stage.random, 60)) {
            uint64_t lane = sim_below(&world->stage.random, 3 * HF_LANE_COUNT);
            workers->stalled = lane < HF_LANE_COUNT ? 1U << lane : 0;
        }
        if (sim_one_in(&world->stage.random, 2000)) sim_world_jump(world);
        sim_world_step(world);
    }
    workers->stalled = 0;
}

/* Ends every fault. A broker that has met one starts anew, so that nothing excuses it. */
static void calm_down(sim_world *world) {
    world->faults.trap = (sim_trap){0};
    world->node.disk.taken = 0;
    if (world->faults.call_failed || sim_world_broken(world)) {
        sim_world_crash(world);
        sim_faults_heal(&world->faults);
        sim_world_start(world);
    }
    world->cast->disconnect(world->cast);
    sim_world_idle(world, SIM_UPKEEP_MS);
}

static sim_leftovers drain(sim_world *world, uint64_t straggler_odds) {
    sim_trace(world->stage.report, "== drain");
    return world->cast->drain(world->cast, straggler_odds);
}

static void require_disk_given_back(sim_world *world, sim_leftovers left) {
    sim_world_idle(world, SIM_CLEANUP_MS);
    uint64_t allowed =
        5 * world->largest_segment + 16 * HF_DISK_BLOCK + 4 * (left.bytes + 256 * left.count);
    uint64_t used = sim_folder_used(&world->node.disk.folder);
    SIM_REQUIRE(used <= allowed,
                "P7: %" PRIu64 " bytes stay for %" PRIu64 " messages, where %" PRIu64 " would do",
                used, left.count, allowed);
    SIM_REQUIRE(left.count > 0 || sim_admits(&world->stage),
                "P8: publishers wait though every queue is empty");
    world->stage.report->marks[SIM_MARK_STRAGGLER] += left.count;
}

/* Leaves about `room` bytes free. */
static void let_stranger_in(sim_world *world, uint64_t room) {
    sim_disk *disk = &world->node.disk;
    uint64_t available = sim_disk_available(disk);
    disk->taken += available - hf_min(available, room);
    sim_trace(world->stage.report, "== a stranger leaves %" PRIu64 " bytes",
              sim_disk_available(disk));
}

static void drain_on_a_short_disk(sim_world *world) {
    calm_down(world);
    sim_world_idle(world, sim_below(&world->stage.random, SIM_UPKEEP_MS));
    uint64_t reserve = world->node.sizes.disk_reserve;
    /* Beside a real reserve a checkpoint is small. Beside this one it need not be. */
    const sim_inode *checkpoint = sim_folder_find(&world->node.disk.folder, HF_CHECKPOINT_NAME);
    uint64_t least = checkpoint != NULL ? 3 * checkpoint->file.cached.size : 0;
    let_stranger_in(world,
                    hf_max(world->cast->moves_messages ? reserve * 7 / 8 : reserve / 2, least));
    sim_world_idle(world, SIM_UPKEEP_MS);
    if (sim_disk_available(&world->node.disk) < reserve * 3 / 4) {
        SIM_REQUIRE(hf_broker_disk_short(world->node.broker) && !sim_admits(&world->stage),
                    "P8: publishers are admitted to a nearly full disk");
        world->stage.report->marks[SIM_MARK_SHORT_BY_STRANGER]++;
    }
    sim_leftovers left = drain(world, 0);
    world->node.disk.taken = 0;
    require_disk_given_back(world, left);
}

static void leave_stragglers(sim_world *world) {
    calm_down(world);
    require_disk_given_back(world, drain(world, STRAGGLER_ODDS));
}

/* With room on the disk and no fault, no client is left waiting. */
static void rest(sim_world *world) {
    uint64_t full_count = world->node.disk.full_count;
    sim_world_idle(world, SIM_UPKEEP_MS);
    if (sim_world_broken(world) || world->faults.call_failed || world->node.disk.taken > 0 ||
        world->node.disk.full_count != full_count || hf_broker_disk_short(world->node.broker)) {
        return;
    }
    sim_world_vouch(world);
    world->cast->require_served(world->cast);
}

/* No later entry shows that the last write was synced, so only the broker's hint can. */
static void damage_the_last_write(sim_world *world) {
    calm_down(world);
    sim_world_crash(world);
    sim_world_start(world);
    /* The first message opens a segment, which brings on a checkpoint. The second follows it. */
    for (int i = 0; i < 2; i++) {
        sim_world_idle(world, SIM_UPKEEP_MS);
        if (!sim_admits(&world->stage) || !world->cast->publish_one(world->cast)) return;
    }
    sim_world_idle(world, 0);
    if (sim_one_in(&world->stage.random, 2)) {
        sim_world_crash(world);
        sim_world_start(world);
    }
    rest(world);
    sim_world_crash(world);
    sim_faults_flip(&world->faults, true);
    if (sim_one_in(&world->stage.random, 2))
        sim_faults_set_trap(&world->faults, &world->stage.random, SIM_FAIL, SIM_RECOVERY,
                            1U << SIM_CALL_READ);
    sim_world_start(world);
}

static void choose_fault(sim_world *world) {
    sim_random *random = &world->stage.random;
    uint64_t choice = sim_below(random, 10);
    if (choice < 6) {
        sim_faults_set_any_trap(&world->faults, &world->stage.random,
                                (hf_lane)sim_below(random, HF_LANE_COPY));
    } else if (choice == 6) {
        flip_somewhere(world);
    } else if (choice == 7) {
        let_stranger_in(world, sim_magnitude(random, 18));
    }
}

static void run_episode(sim_world *world) {
    sim_random *random = &world->stage.random;
    world->cast->change_mood(world->cast);
    work(world, sim_below(random, 400));
    choose_fault(world);
    work(world, sim_below(random, 1200));
    if (sim_one_in(random, 2)) world->node.disk.taken = 0;
    if (sim_one_in(random, 3) || world->faults.sync_failed) rest(world);

    uint64_t ending = sim_below(random, 16);
    if (sim_world_broken(world)) {
        /* Clients go on for a moment, to see that a failed broker confirms nothing. */
        for (int steps = 0; steps < 50; steps++) sim_world_step(world);
        ending = sim_below(random, 4);
    }
    if (ending < 5) {
        (ending == 0 || ending == 4 ? sim_world_stop : sim_world_crash)(world);
        start_roughly(world);
    } else if (ending < 7) {
        static void (*const specials[])(sim_world *) = {leave_stragglers, drain_on_a_short_disk,
                                                        damage_the_last_write};
        specials[sim_below(random, HF_COUNT(specials))](world);
    }
}

void sim_scenario_run(uint64_t seed, sim_skip skip, sim_report *report) {
    sim_world world;
    sim_world_init(&world, seed, skip, report);
    world.cast = seed % 2 == 1 ? sim_plain_create(&world.stage) : sim_life_create(&world.stage);
    start_roughly(&world);
    for (int episode = 0; episode < EPISODES; episode++) {
        run_episode(&world);
        /* Nothing else depends on the hint, so chance would take many seeds to show this one. */
        if (skip == SIM_SKIP_HINT) damage_the_last_write(&world);
    }

    leave_stragglers(&world);
    calm_down(&world);
    require_disk_given_back(&world, drain(&world, 0));
    sim_world_stop(&world);
    sim_world_start(&world);
    sim_world_stop(&world);
    sim_world_free(&world);
}
