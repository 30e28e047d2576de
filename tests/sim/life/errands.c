#include "sim/life/errands.h"

#include <stdio.h>

#include "broker/policies.h"
#include "sim/life/building.h"
#include "sim/life/life.h"
#include "sim/life/sending.h"

/* A choice that stays the same when the command is tried again. */
static uint64_t roll(const sim_actor *actor, uint64_t die, uint64_t sides) {
    return hf_mix(actor->errand.dice + die) % sides;
}

static sim_line *line_of(const sim_actor *actor) {
    return &actor->life->lines[actor->errand.line];
}

static hf_queue *find_main(sim_actor *actor) {
    return sim_actor_find(actor, line_of(actor)->names[SIM_MAIN]);
}

/* Notes the change, and has the actor wait for it. */
static sim_change await(sim_actor *actor, hf_ticket ticket) {
    sim_actor_await(actor, ticket);
    return sim_history_add(&actor->stage->history, ticket);
}

static void build(sim_actor *actor) {
    sim_build_line(actor, line_of(actor));
}

static void cut_off_target(sim_actor *actor) {
    hf_binding_spec binding = sim_target_binding(actor, line_of(actor));
    if (binding.source == NULL || binding.queue == NULL) return;
    hf_ticket ticket = 0;
    if (roll(actor, 0, 2) == 0) {
        await(actor, hf_unbind(&binding));
    } else if (hf_exchange_delete(binding.source, false, &actor->waiter, &ticket) == HF_DONE) {
        await(actor, ticket);
    }
}

static void delete_main(sim_actor *actor) {
    sim_line *line = line_of(actor);
    hf_queue *queue = sim_design_allows(&line->design, SIM_EXPIRES) ? find_main(actor) : NULL;
    if (queue == NULL) return;
    hf_removal removal;
    hf_status status = hf_queue_delete(queue, true, false, &actor->waiter, &removal);
    if (status == HF_DONE) line->deleted = await(actor, removal.ticket);
    line->doomed |= status != HF_IN_USE;
}

static void purge(sim_actor *actor) {
    hf_queue *queue = find_main(actor);
    if (queue != NULL) sim_line_purge(line_of(actor), await(actor, hf_queue_purge(queue).ticket));
}

static void change_policy(sim_actor *actor) {
    sim_line *line = line_of(actor);
    if (line->design.switched == 0 || sim_happened(line->policy) || find_main(actor) == NULL)
        return;
    unsigned features = line->design.switched & (unsigned)roll(actor, 0, SIM_FEATURES_END);
    sim_trace(actor->stage->report, "policy %#x", features);
    char pattern[SIM_NAME_SIZE + 2];
    snprintf(pattern, sizeof pattern, "^%s$", line->names[SIM_MAIN]);
    hf_buf *definition = &actor->life->scratch;
    definition->size = 0;
    sim_design_write(&line->design, features, "", line->dead_letter_exchange, definition);
    hf_policy policy = {hf_span_of(line->names[SIM_MAIN]), hf_span_of(pattern), HF_ON_QUEUE, 0,
                        hf_buf_span(definition)};
    hf_ticket ticket = 0;
    hf_error error;
    if (features != 0) {
        SIM_REQUIRE(hf_policy_put(actor->session, &policy, &ticket, &error),
                    "a policy is refused: %s", error.text);
    } else if (!hf_policy_delete(actor->session, policy.name, &ticket)) {
        return;
    }
    sim_line_switch(line, features, await(actor, ticket));
}

void sim_errand_replay(sim_actor *actor) {
    sim_line *line = line_of(actor);
    hf_replay *replay = &actor->errand.replay;
    hf_queue *queue =
        replay->kind == HF_SKIP || sim_design_replays(&line->design) ? find_main(actor) : NULL;
    if (queue == NULL) return;
    hf_removal moved;
    bool begins = replay->queue_id == 0;
    hf_status status = hf_queue_replay(queue, replay, &actor->waiter, &moved);
    /* It must cover all that was settled before it was asked for. */
    if (begins) {
        sim_history_add_barrier(&actor->stage->history, replay->barrier);
        sim_history_poll(&actor->stage->history, actor->stage->broker);
    }
    if (status == HF_UNREADABLE) sim_see_unreadable(actor->stage, line->names[SIM_MAIN]);
    if (status != HF_DONE) return;
    sim_trace(actor->stage->report, "replay of kind %d moves %" PRIu64, replay->kind, moved.count);
    actor->stage->report->marks[SIM_MARK_SKIPPED] += replay->kind == HF_SKIP ? moved.count : 0;
    sim_line_replay(line, replay->kind, actor->errand.cut, await(actor, moved.ticket));
}

void sim_errand_cancel(sim_actor *actor) {
    sim_line *line = line_of(actor);
    if (line->design.entrance != SIM_DELAYED || !line->built) return;
    hf_exchange *exchange = hf_exchange_find(actor->session, hf_span_of(line->entrance));
    hf_delayed delayed;
    hf_status status = hf_delayed_next(exchange, roll(actor, 0, 2) * actor->life->last_delayed,
                                       &actor->waiter, &delayed);
    if (status == HF_UNREADABLE) sim_see_unreadable(actor->stage, line->entrance);
    if (status != HF_DONE) return;
    actor->life->last_delayed = delayed.id + roll(actor, 1, 16);
    uint64_t number = 0;
    hf_decimal_parse(delayed.view.message_id, &number);
    sim_letter *letter = sim_line_find(line, number - SIM_ID_COUNT);
    SIM_REQUIRE(letter != NULL && !letter->seen && sim_letter_is_first_life(letter) &&
                    letter->delay_ms == delayed.view.delay_ms &&
                    letter->payload.size == delayed.body_size,
                "P4: " SIM_LETTER " is listed as delayed, and is not", number - SIM_ID_COUNT);
    sim_trace(actor->stage->report, "cancel " SIM_LETTER, letter->payload.number);
    SIM_LETTER_REQUIRE(
        letter,
        !actor->errand.unfit_only ||
            (line->design.overflow != HF_OVERFLOW_DROP_HEAD &&
             sim_load_exceeds((sim_load){1, letter->payload.size}, &line->design, line->features)),
        "delay", "never fires");
    sim_letter_see_present(letter);
    hf_ticket ticket = 0;
    SIM_LETTER_REQUIRE(letter, hf_delayed_cancel(exchange, delayed.id, &ticket) == HF_DONE, "delay",
                       "is listed, and cannot be cancelled");
    sim_letter_change(letter, SIM_NO, await(actor, ticket));
    actor->stage->report->marks[SIM_MARK_CANCELLED]++;
}

static void attach(sim_actor *actor) {
    sim_taker wanted = {.consumer = {.priority = (int64_t)roll(actor, 0, 3)},
                        .place = actor->errand.place,
                        .prefetch = (size_t)1 << roll(actor, 1, 7),
                        .auto_accept = roll(actor, 2, 8) == 0};
    sim_actor_attach(actor, actor->errand.line, wanted);
}

static void detach(sim_actor *actor) {
    sim_actor_detach(actor, actor->errand.line, actor->errand.place);
    sim_actor_wake(actor);
}

static void get(sim_actor *actor) {
    sim_actor_get(actor, line_of(actor), actor->errand.place);
    sim_actor_wake(actor);
}

static void barrier(sim_actor *actor) {
    hf_ticket ticket = hf_broker_barrier(actor->stage->broker);
    sim_history_add_barrier(&actor->stage->history, ticket);
    sim_actor_await(actor, ticket);
}

static void settle(sim_actor *actor) {
    static const hf_outcome failures[] = {HF_REQUEUE, HF_REQUEUE, HF_REJECT};
    sim_random *random = &actor->stage->random;
    const sim_temper *temper = &actor->life->temper;
    for (uint64_t times = sim_magnitude(random, temper->burst_bits);
         times > 0 && actor->held.count > temper->hoarded; times--) {
        size_t index = sim_one_in(random, 2)
                           ? temper->hoarded
                           : sim_between(random, temper->hoarded, actor->held.count - 1);
        hf_outcome outcome = sim_one_in(random, temper->failure_odds)
                                 ? failures[sim_below(random, HF_COUNT(failures))]
                                 : HF_ACCEPT;
        sim_actor_settle(actor, index, sim_magnitude(random, 4), outcome);
    }
    actor->reader.credit += sim_below(random, 8);
    sim_actor_wake(actor);
}

static const struct {
    const char *name;
    void (*run)(sim_actor *actor);
    uint64_t weight;
    bool while_waiting;
} commands[SIM_ERRAND_COUNT] = {
    {"build", build, 15, false},
    {"cut off the target", cut_off_target, 4, false},
    {"delete", delete_main, 2, false},
    {"purge", purge, 1, false},
    {"change the policy", change_policy, 6, false},
    {"replay", sim_errand_replay, 8, false},
    {"cancel", sim_errand_cancel, 10, false},
    {"publish", sim_send, 120, false},
    {"transaction", sim_send_transaction, 25, false},
    {"publish to the stream", sim_send_to_stream, 20, false},
    {"read the stream", sim_actor_read, 8, false},
    {"attach", attach, 30, false},
    {"detach", detach, 20, false},
    {"get", get, 30, false},
    {"barrier", barrier, 15, false},
    {"settle", settle, 150, true},
    {"disconnect", sim_actor_disconnect, 4, true},
};

sim_temper sim_temper_draw(sim_random *random) {
    sim_temper temper = {0};
    for (size_t i = 0; i < SIM_ERRAND_COUNT; i++)
        temper.weights[i] = sim_vary(random, commands[i].weight);
    temper.weights[0]++;
    temper.size_bits = (unsigned)sim_between(random, 4, 12);
    temper.burst_bits = (unsigned)sim_between(random, 0, 5);
    temper.failure_odds = sim_between(random, 1, 4);
    temper.hoarded = sim_one_in(random, 2) ? sim_below(random, 4) : 0;
    return temper;
}

static void draw_errand(sim_actor *actor) {
    static const sim_place places[] = {SIM_MAIN,   SIM_MAIN,   SIM_MAIN,  SIM_MAIN,
                                       SIM_TARGET, SIM_TARGET, SIM_PARKED};
    static const hf_replay_kind kinds[] = {HF_REWIND, HF_REWIND, HF_RESTORE_EXPIRED, HF_SKIP};
    sim_random *random = &actor->stage->random;
    sim_errand *errand = &actor->errand;
    *errand = (sim_errand){.dice = sim_next(random)};
    errand->line = sim_below(random, SIM_LINES);
    errand->place = places[sim_below(random, HF_COUNT(places))];
    errand->size = sim_magnitude(random, actor->life->temper.size_bits) - 1;
    errand->count = sim_magnitude(random, actor->life->temper.burst_bits);
    errand->cut = sim_cut_ago(actor->stage, 16 * sim_magnitude(random, 13));
    errand->replay = (hf_replay){.kind = kinds[sim_below(random, HF_COUNT(kinds))],
                                 .time_ms = errand->cut.epoch_ms};
}

void sim_errands_act(sim_life *life) {
    sim_stage *stage = life->stage;
    sim_actor *actor = &life->actors[sim_below(&stage->random, SIM_ACTORS)];
    size_t index = sim_weighted(&stage->random, life->temper.weights, SIM_ERRAND_COUNT);
    sim_actor_connect(actor);
    if (!commands[index].while_waiting) {
        if (hf_waiter_armed(&actor->waiter)) return;
        actor->command = commands[index].run;
        draw_errand(actor);
    }
    sim_trace(stage->report, "actor %zu: %s (%s)", actor->number, commands[index].name,
              line_of(actor)->names[actor->errand.place]);
    commands[index].run(actor);
}
