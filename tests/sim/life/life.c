#include "sim/life/life.h"

#include "sim/life/building.h"
#include "sim/life/census.h"
#include "sim/life/sending.h"

enum {
    PATIENCE_MS = 1000,                    /* Enough for a stuck dead letter to be tried again. */
    LONGEST_TIMER_MS = 600000,             /* Of any delay or back-off. */
    LONGEST_KEEPING_MS = 26 * 3600 * 1000, /* Of anything expired or settled. */
    TRIES_MAX = 1000,
};

static sim_life *self_of(sim_cast *cast) {
    return HF_CONTAINER(cast, sim_life, cast);
}

static void audit(sim_cast *cast) {
    for (size_t i = 0; i < SIM_LINES; i++) sim_census_audit(&self_of(cast)->lines[i]);
}

static void arrive(sim_cast *cast) {
    sim_life *life = self_of(cast);
    life->last_publish = 0;
    life->stream.trimmed = 0;
    for (size_t i = 0; i < SIM_LINES; i++) {
        sim_line_restart(&life->lines[i]);
        sim_census_audit(&life->lines[i]);
        sim_census_count(&life->lines[i], false);
    }
}

static void change_mood(sim_cast *cast) {
    self_of(cast)->temper = sim_temper_draw(&self_of(cast)->stage->random);
}

static void act(sim_cast *cast) {
    sim_errands_act(self_of(cast));
}

static void count_stream(sim_life *life) {
    hf_waiter waiter = {0};
    hf_queue *queue = NULL;
    hf_status status = hf_queue_find(life->stage->auditor, hf_span_of(SIM_STREAM), &waiter, &queue);
    SIM_REQUIRE(status != HF_AGAIN, "the stream cannot be used though the broker is at rest");
    sim_stream_see_count(&life->stream,
                         status == HF_DONE ? hf_queue_describe(queue).ready_count : 0);
}

static void require_served(sim_cast *cast) {
    sim_life *life = self_of(cast);
    for (size_t i = 0; i < SIM_ACTORS; i++) sim_actor_require_served(&life->actors[i]);
    for (size_t i = 0; i < SIM_LINES; i++) sim_census_count(&life->lines[i], true);
    count_stream(life);
}

static void disconnect(sim_cast *cast) {
    for (size_t i = 0; i < SIM_ACTORS; i++) sim_actor_disconnect(&self_of(cast)->actors[i]);
}

static void abandon(sim_cast *cast) {
    sim_life *life = self_of(cast);
    life->stage->report->marks[SIM_MARK_CYCLE] +=
        hf_broker_stats(life->stage->broker).dropped[HF_DROP_CYCLE];
    for (size_t i = 0; i < SIM_ACTORS; i++) sim_actor_abandon(&life->actors[i]);
}

/* Runs a command to its end. */
static void run(sim_actor *actor, void (*command)(sim_actor *actor)) {
    sim_actor_connect(actor);
    actor->command = command;
    command(actor);
    for (size_t tries = 0; hf_waiter_armed(&actor->waiter); tries++) {
        SIM_REQUIRE(tries < TRIES_MAX, "actor %zu waits for ever", actor->number);
        actor->stage->idle(actor->stage, 10);
    }
}

static void take_up_line(sim_actor *actor) {
    if (!sim_build_line(actor, &actor->life->lines[actor->errand.line])) return;
    for (sim_place place = 0; place < SIM_PLACE_COUNT && !hf_waiter_armed(&actor->waiter);
         place++) {
        sim_actor_attach(actor, actor->errand.line,
                         (sim_taker){.place = place, .prefetch = actor->errand.count});
    }
}

/* Accepts all that comes, until nothing has for a while. */
static void take_all(sim_actor *actor) {
    sim_stage *stage = actor->stage;
    for (bool more = true; more;) {
        stage->idle(stage, hf_broker_disk_short(stage->broker) ? SIM_CLEANUP_MS / 8 : PATIENCE_MS);
        /* A parked queue may have been made meanwhile. */
        for (actor->errand.line = 0; actor->errand.line < SIM_LINES; actor->errand.line++)
            run(actor, take_up_line);
        stage->idle(stage, PATIENCE_MS);
        for (more = actor->held.count > 0; actor->held.count > 0; stage->idle(stage, 10)) {
            while (actor->held.count > 0) sim_actor_settle(actor, 0, 8, HF_ACCEPT);
            sim_actor_wake(actor);
        }
    }
}

static void cancel_unfit(sim_actor *actor) {
    sim_life *life = actor->life;
    actor->errand.unfit_only = true;
    for (actor->errand.line = 0; actor->errand.line < SIM_LINES; actor->errand.line++) {
        while (sim_census_delayed(&life->lines[actor->errand.line]) > 0) {
            life->last_delayed = 0;
            run(actor, sim_errand_cancel);
        }
    }
}

static void see_drained(sim_life *life) {
    for (size_t i = 0; i < SIM_LINES; i++) sim_census_see_drained(&life->lines[i]);
}

/* It leaves no stragglers, since one would hold up its key. */
static sim_leftovers drain(sim_cast *cast, uint64_t straggler_odds) {
    (void)straggler_odds;
    sim_life *life = self_of(cast);
    sim_stage *stage = life->stage;
    sim_actor *actor = &life->actors[0];
    actor->errand.count = sim_magnitude(&stage->random, 7);
    take_all(actor);
    /* The broker's clock may have fallen behind, by as much as the model's two have parted. */
    stage->leap(stage, LONGEST_TIMER_MS + stage->now(stage).fast_ms - stage->now(stage).slow_ms);
    take_all(actor);
    cancel_unfit(actor);
    see_drained(life);

    for (actor->errand.line = 0; actor->errand.line < SIM_LINES; actor->errand.line++) {
        actor->errand.cut = sim_cut_ago(stage, stage->wall_ms(stage) / 2);
        actor->errand.replay =
            (hf_replay){.kind = HF_RESTORE_EXPIRED, .time_ms = actor->errand.cut.epoch_ms};
        run(actor, sim_errand_replay);
    }
    take_all(actor);
    see_drained(life);
    stage->leap(stage, LONGEST_KEEPING_MS + stage->now(stage).fast_ms - stage->now(stage).slow_ms);
    stage->idle(stage, SIM_UPKEEP_MS);
    require_served(cast);
    return (sim_leftovers){0};
}

static bool publish_one(sim_cast *cast) {
    sim_actor *actor = &self_of(cast)->actors[0];
    actor->errand = (sim_errand){.size = 100, .count = 1};
    run(actor, sim_send_to_stream);
    return actor->errand.count == 0;
}

static void destroy(sim_cast *cast) {
    sim_life *life = self_of(cast);
    for (size_t i = 0; i < SIM_LINES; i++) sim_line_free(&life->lines[i]);
    sim_stream_free(&life->stream);
    hf_buf_free(&life->scratch);
    hf_buf_free(&life->headers);
    free(life);
}

sim_cast *sim_life_create(sim_stage *stage) {
    sim_life *life = hf_alloc(sizeof *life);
    life->cast = (sim_cast){true,       arrive,  audit, change_mood, act,    require_served,
                            disconnect, abandon, drain, publish_one, destroy};
    life->stage = stage;
    for (size_t i = 0; i < SIM_LINES; i++) sim_line_init(&life->lines[i], stage, i);
    sim_stream_init(&life->stream, stage);
    for (size_t i = 0; i < SIM_ACTORS; i++)
        life->actors[i] = (sim_actor){.life = life, .stage = stage, .number = i};
    return &life->cast;
}
