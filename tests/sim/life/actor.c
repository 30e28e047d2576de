#include "sim/life/actor.h"

#include "sim/life/life.h"
#include "sim/life/sighting.h"

static void wake(hf_waiter *waiter) {
    sim_actor *actor = HF_CONTAINER(waiter, sim_actor, waiter);
    sim_trace(actor->stage->report, "actor %zu wakes", actor->number);
    actor->stage->observe(actor->stage);
    actor->command(actor);
}

void sim_actor_connect(sim_actor *actor) {
    if (actor->session != NULL) return;
    actor->session = hf_session_open(actor->stage->broker, hf_span_of("/"));
    actor->waiter = (hf_waiter){.wake = wake};
}

static void detach(sim_taker *taker) {
    if (taker->line == NULL) return;
    hf_consumer_detach(&taker->consumer);
    if (taker->place == SIM_MAIN) sim_line_detach(taker->line, &taker->consumer);
    taker->line = NULL;
}

static void detach_all(sim_actor *actor) {
    for (size_t line = 0; line < SIM_LINES; line++) {
        for (sim_place place = 0; place < SIM_PLACE_COUNT; place++)
            detach(&actor->takers[line][place]);
    }
    if (actor->reader.attached) hf_consumer_detach(&actor->reader.consumer);
    actor->reader.attached = false;
}

void sim_actor_abandon(sim_actor *actor) {
    if (actor->session == NULL) return;
    hf_waiter_cancel(&actor->waiter);
    detach_all(actor);
    for (size_t i = 0; i < actor->held.count; i++)
        hf_settle(actor->stage->broker, sim_holding_range(actor->held.items[i]), HF_REQUEUE);
    hf_session_close(actor->session);
    free(actor->held.items);
    *actor = (sim_actor){.life = actor->life, .stage = actor->stage, .number = actor->number};
}

void sim_actor_disconnect(sim_actor *actor) {
    detach_all(actor);
    while (actor->held.count > 0) sim_actor_settle(actor, 0, SIZE_MAX, HF_REQUEUE);
    sim_actor_abandon(actor);
}

hf_queue *sim_actor_find(sim_actor *actor, const char *name) {
    hf_queue *queue = NULL;
    return hf_queue_find(actor->session, hf_span_of(name), &actor->waiter, &queue) == HF_DONE
               ? queue
               : NULL;
}

static void see_commit(sim_actor *actor) {
    sim_require_committed(actor->stage, actor->awaited);
}

void sim_actor_await(sim_actor *actor, hf_ticket ticket) {
    actor->command = see_commit;
    actor->awaited = ticket;
    hf_broker_await(actor->stage->broker, ticket, &actor->waiter);
}

/* ---- Lines ---- */

static bool has_room(const sim_taker *taker) {
    return taker->line != NULL && taker->actor->held.count < taker->prefetch;
}

static bool offer(hf_consumer *consumer, const hf_delivery *delivery) {
    sim_taker *taker = HF_CONTAINER(consumer, sim_taker, consumer);
    sim_actor *actor = taker->actor;
    sim_history_poll(&actor->stage->history, actor->stage->broker);
    bool taken = has_room(taker);
    sim_letter *letter = sim_see_delivery(taker->line, taker->place, consumer, delivery, taken);
    if (!taken) return false;
    HF_VEC_PUSH(actor->held, (sim_holding){taker->line, letter});
    if (taker->auto_accept) sim_actor_settle(actor, actor->held.count - 1, 1, HF_ACCEPT);
    return true;
}

static void requeue_from(sim_actor *actor, const sim_line *line) {
    for (size_t i = actor->held.count; i > 0; i--) {
        if (actor->held.items[i - 1].line == line) sim_actor_settle(actor, i - 1, 1, HF_REQUEUE);
    }
}

/* Nothing stays out of a queue that is free to go, where settling it might come to nothing. */
static void let_go(sim_actor *actor, const sim_line *line) {
    if (sim_design_allows(&line->design, SIM_EXPIRES)) requeue_from(actor, line);
}

static void ended(hf_consumer *consumer, hf_status why) {
    sim_taker *taker = HF_CONTAINER(consumer, sim_taker, consumer);
    sim_line *line = taker->line;
    SIM_REQUIRE(why == HF_UNREADABLE, "a consumer of %s was ended for no reason",
                line->names[taker->place]);
    sim_see_unreadable(line->stage, line->names[taker->place]);
    detach(taker);
    let_go(taker->actor, line);
}

void sim_actor_attach(sim_actor *actor, size_t line, sim_taker wanted) {
    sim_taker *taker = &actor->takers[line][wanted.place];
    wanted.line = &actor->life->lines[line];
    hf_queue *queue =
        taker->line == NULL ? sim_actor_find(actor, wanted.line->names[wanted.place]) : NULL;
    if (queue == NULL) return;
    *taker = wanted;
    taker->actor = actor;
    taker->consumer.offer = offer;
    taker->consumer.ended = ended;
    SIM_REQUIRE(hf_consumer_attach(&taker->consumer, queue) == HF_DONE, "%s is in use by nobody",
                wanted.line->names[wanted.place]);
    if (taker->place == SIM_MAIN) sim_line_attach(taker->line, &taker->consumer);
}

void sim_actor_detach(sim_actor *actor, size_t line, sim_place place) {
    detach(&actor->takers[line][place]);
    let_go(actor, &actor->life->lines[line]);
}

void sim_actor_get(sim_actor *actor, sim_line *line, sim_place place) {
    hf_queue *queue = sim_actor_find(actor, line->names[place]);
    if (queue == NULL) return;
    hf_delivery delivery;
    hf_status status = hf_queue_get(queue, &actor->waiter, &delivery);
    if (place == SIM_MAIN) sim_line_use(line);
    if (status == HF_EMPTY) sim_see_nothing(line, place, false);
    if (status == HF_UNREADABLE) sim_see_unreadable(actor->stage, line->names[place]);
    if (status != HF_DONE) return;
    sim_letter *letter = sim_see_delivery(line, place, NULL, &delivery, true);
    HF_VEC_PUSH(actor->held, (sim_holding){line, letter});
    let_go(actor, line);
}

void sim_actor_wake(sim_actor *actor) {
    for (size_t line = 0; line < SIM_LINES; line++) {
        for (sim_place place = 0; place < SIM_PLACE_COUNT; place++) {
            if (has_room(&actor->takers[line][place]))
                hf_consumer_wake(&actor->takers[line][place].consumer);
        }
    }
    if (actor->reader.attached) hf_consumer_wake(&actor->reader.consumer);
}

void sim_actor_release(sim_actor *actor, size_t index, hf_outcome outcome, sim_change change) {
    static const char *const verbs[] = {"accept", "reject", "requeue"};
    sim_holding *holding = &actor->held.items[index];
    sim_trace(actor->stage->report, "%s " SIM_LETTER, verbs[outcome],
              holding->letter->payload.number);
    sim_line_settle(holding->line, holding->letter, outcome, change);
    memmove(holding, holding + 1, (--actor->held.count - index) * sizeof *holding);
}

void sim_actor_settle(sim_actor *actor, size_t index, size_t most, hf_outcome outcome) {
    hf_held range = sim_holding_range(actor->held.items[index]);
    for (; range.count < hf_min(most, actor->held.count - index); range.count++) {
        hf_held next = sim_holding_range(actor->held.items[index + range.count]);
        if (next.log_id != range.log_id || next.offset != range.offset + range.count) break;
    }
    hf_settle(actor->stage->broker, range, outcome);
    for (; range.count > 0; range.count--)
        sim_actor_release(actor, index, outcome, sim_history_add_loose(&actor->stage->history));
}

/* ---- The stream ---- */

static bool offer_entry(hf_consumer *consumer, const hf_delivery *delivery) {
    sim_actor *actor = HF_CONTAINER(consumer, sim_actor, reader.consumer);
    bool taken = actor->reader.credit > 0;
    sim_history_poll(&actor->stage->history, actor->stage->broker);
    sim_stream_see_delivery(&actor->life->stream, &actor->reader.reading, delivery, taken);
    if (taken)
        hf_settle(actor->stage->broker, (hf_held){delivery->log_id, delivery->offset, 1},
                  HF_ACCEPT);
    actor->reader.credit -= taken;
    return taken;
}

static void reader_ended(hf_consumer *consumer, hf_status why) {
    sim_actor *actor = HF_CONTAINER(consumer, sim_actor, reader.consumer);
    SIM_REQUIRE(why == HF_UNREADABLE, "a reader of the stream was ended for no reason");
    sim_see_unreadable(actor->stage, SIM_STREAM);
    actor->reader.attached = false;
}

void sim_actor_read(sim_actor *actor) {
    sim_reader *reader = &actor->reader;
    hf_queue *queue = sim_actor_find(actor, SIM_STREAM);
    if (queue == NULL) return;
    if (reader->attached) hf_consumer_detach(&reader->consumer);
    *reader =
        (sim_reader){.consumer = {.offer = offer_entry, .ended = reader_ended}, .attached = true};
    reader->credit = sim_magnitude(&actor->stage->random, 7);
    reader->reading = sim_stream_start(&actor->life->stream, &reader->consumer);
    sim_trace(actor->stage->report, "read from %d: %" PRIu64, reader->consumer.start_kind,
              reader->consumer.start);
    SIM_REQUIRE(hf_consumer_attach(&reader->consumer, queue) == HF_DONE,
                "the stream is in use by nobody");
}

static bool all_have_room(const sim_line *line) {
    for (size_t i = 0; i < line->consumer_count; i++) {
        if (!has_room(HF_CONTAINER(line->consumers[i], sim_taker, consumer))) return false;
    }
    return true;
}

void sim_actor_require_served(sim_actor *actor) {
    SIM_REQUIRE(!hf_waiter_armed(&actor->waiter), "actor %zu waits for ever", actor->number);
    for (size_t line = 0; line < SIM_LINES; line++) {
        for (sim_place place = 0; place < SIM_PLACE_COUNT; place++) {
            const sim_taker *taker = &actor->takers[line][place];
            if (has_room(taker) &&
                (place != SIM_MAIN || (sim_line_may(taker->line) & SIM_SINGLE) == 0 ||
                 all_have_room(taker->line))) {
                sim_see_nothing(taker->line, place, true);
            }
        }
    }
    if (actor->reader.attached && actor->reader.credit > 0)
        sim_stream_see_end(&actor->life->stream, &actor->reader.reading);
}
