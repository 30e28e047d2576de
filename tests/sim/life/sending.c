#include "sim/life/sending.h"

#include <stdio.h>

#include "sim/life/building.h"
#include "sim/life/life.h"

/* The model's work for each delivery grows with the backlog. */
enum {
    LETTERS_MAX = 400,
    ENTRIES_MAX = 1000,
};

/* Choices that stay the same when the command is tried again. */
static sim_random dice_of(const sim_actor *actor) {
    return sim_random_of(actor->errand.dice + actor->errand.count);
}

static uint64_t duplicate_count(const sim_stage *stage) {
    return hf_broker_stats(stage->broker).dropped[HF_DROP_DUPLICATE];
}

/* NULL when the actor cannot publish to the line now. */
static hf_exchange *find_entrance(sim_actor *actor, sim_line *line, size_t size) {
    if (line->letter_count >= LETTERS_MAX) sim_line_tidy(line, false);
    if (line->letter_count >= LETTERS_MAX || (!line->built && !sim_build_line(actor, line)) ||
        hf_broker_admit(actor->stage->broker, size, &actor->waiter) != HF_DONE ||
        (sim_design_allows(&line->design, SIM_EXPIRES) &&
         sim_actor_find(actor, line->names[SIM_MAIN]) == NULL)) {
        return NULL;
    }
    return hf_exchange_find(actor->session, hf_span_of(line->entrance));
}

static sim_batch start_batch(sim_random *dice) {
    return (sim_batch){.id = sim_magnitude(dice, 8) % SIM_ID_COUNT};
}

/* Adds a letter to the batch. The message holds until the next one, and `key` must too. */
static hf_publication compose(sim_actor *actor, const sim_line *line, sim_random *dice,
                              sim_batch *batch, const hf_span *key) {
    const sim_design *design = &line->design;
    sim_life *life = actor->life;
    sim_letter letter = {.priority = sim_one_in(dice, 2) ? 0 : (uint8_t)sim_below(dice, 7),
                         .ttl_ms = HF_NEVER};
    if (!sim_one_in(dice, 8)) letter.key = sim_between(dice, 1, design->key_count);
    if (design->own_ttls && sim_one_in(dice, 2)) letter.ttl_ms = sim_magnitude(dice, 17);
    if (design->entrance == SIM_DELAYED && !sim_one_in(dice, 8))
        letter.delay_ms = 16 * sim_magnitude(dice, 14);
    /* A delayed message meets its duplicates unseen, so it has none. */
    bool has_id = design->entrance != SIM_DELAYED && !sim_one_in(dice, 4);
    sim_envelope envelope = {++life->last_message,
                             hf_span_of(line->entrance),
                             *key,
                             letter.priority,
                             letter.delay_ms,
                             {0},
                             {0}};
    char id[32];
    /* A delayed message is listed by its id. Any other must keep its own when it is tried again. */
    uint64_t unique = SIM_ID_COUNT + (letter.delay_ms > 0 ? envelope.number : sim_next(dice) / 2);
    snprintf(id, sizeof id, "%" PRIu64, has_id ? batch->id : unique);
    if (has_id || letter.delay_ms > 0 || sim_one_in(dice, 2)) envelope.id = hf_span_of(id);
    life->headers.size = 0;
    if (letter.key != 0) sim_add_number(&life->headers, "", SIM_KEY_HEADER, letter.key);
    envelope.headers = hf_buf_span(&life->headers);
    size_t size = design->target == SIM_CYCLIC ? hf_min(actor->errand.size, design->bytes_max)
                                               : actor->errand.size;
    hf_message message = sim_payload_make(&envelope, size, &life->scratch);
    letter.payload = sim_payload_of(&message);
    sim_trace(actor->stage->report,
              "publish " SIM_LETTER " to %s: %zu bytes, priority %d, key %" PRIu64 ", TTL %" PRId64
              ", delay %" PRIu64 ", id %.*s",
              envelope.number, line->names[SIM_MAIN], letter.payload.size, letter.priority,
              letter.key, (int64_t)letter.ttl_ms, letter.delay_ms, HF_SPAN_ARG(envelope.id));
    batch->has_id[batch->count] = has_id;
    batch->letters[batch->count++] = letter;
    return (hf_publication){
        .message = message, .keys = key, .key_count = 1, .ttl_ms = letter.ttl_ms};
}

static sim_change note_ticket(sim_actor *actor, hf_ticket ticket) {
    SIM_REQUIRE(ticket >= actor->life->last_publish,
                "P5: a publish got an earlier ticket than the last");
    actor->life->last_publish = ticket;
    return sim_history_add(&actor->stage->history, ticket);
}

void sim_send(sim_actor *actor) {
    sim_stage *stage = actor->stage;
    sim_line *line = &actor->life->lines[actor->errand.line];
    hf_span key = hf_span_of(line->names[SIM_MAIN]);
    for (; actor->errand.count > 0; actor->errand.count--) {
        hf_exchange *entrance = find_entrance(actor, line, actor->errand.size);
        if (entrance == NULL) return;
        sim_random dice = dice_of(actor);
        sim_batch batch = start_batch(&dice);
        hf_publication publication = compose(actor, line, &dice, &batch, &key);
        uint64_t before = duplicate_count(stage);
        hf_ticket ticket = 0;
        hf_status status = hf_publish(stage->broker, hf_route(entrance, &publication), &publication,
                                      &actor->waiter, &ticket);
        batch.duplicate_count = duplicate_count(stage) - before;
        sim_trace(stage->report, "  status %d, %" PRIu64 " duplicates", status,
                  batch.duplicate_count);
        if (status == HF_AGAIN) return;
        (status == HF_FULL ? sim_line_refuse : sim_line_store)(line, &batch,
                                                               note_ticket(actor, ticket));
    }
}

void sim_send_transaction(sim_actor *actor) {
    sim_stage *stage = actor->stage;
    sim_line *line = &actor->life->lines[actor->errand.line];
    sim_random dice = dice_of(actor);
    sim_batch batch = start_batch(&dice);
    size_t count = sim_between(&dice, 1, HF_COUNT(batch.letters));
    hf_exchange *entrance = find_entrance(actor, line, count * actor->errand.size);
    if (entrance == NULL) return;
    hf_transaction *transaction = hf_transaction_create(stage->broker);
    hf_span key = hf_span_of(line->names[SIM_MAIN]);
    while (batch.count < count) {
        hf_publication publication = compose(actor, line, &dice, &batch, &key);
        hf_transaction_publish(transaction, hf_route(entrance, &publication), &publication);
    }
    hf_outcome outcome = (hf_outcome)sim_below(&dice, HF_REQUEUE + 1);
    bool settles = actor->held.count > 0;
    if (settles)
        hf_transaction_settle(transaction, sim_holding_range(actor->held.items[0]), outcome);
    uint64_t before = duplicate_count(stage);
    hf_ticket ticket = 0;
    hf_status status = hf_transaction_commit(transaction, &actor->waiter, &ticket);
    batch.duplicate_count = duplicate_count(stage) - before;
    sim_trace(stage->report, "  status %d, %" PRIu64 " duplicates", status, batch.duplicate_count);
    hf_transaction_destroy(transaction);
    if (status == HF_FULL) sim_line_refuse(line, &batch, (sim_change){0});
    if (status != HF_DONE) return;
    sim_change change = sim_history_add(&stage->history, ticket);
    sim_line_store(line, &batch, change);
    if (settles) sim_actor_release(actor, 0, outcome, change);
    sim_actor_wake(actor);
    sim_actor_await(actor, ticket);
}

void sim_send_to_stream(sim_actor *actor) {
    sim_life *life = actor->life;
    hf_broker *broker = actor->stage->broker;
    hf_span key = hf_span_of(SIM_STREAM);
    if (life->stream.entries.count >= ENTRIES_MAX || !sim_build_stream(actor)) return;
    for (; actor->errand.count > 0 &&
           hf_broker_admit(broker, actor->errand.size, &actor->waiter) == HF_DONE;
         actor->errand.count--) {
        sim_envelope envelope = {.number = ++life->last_message, .key = key};
        hf_publication publication = {
            sim_payload_make(&envelope, actor->errand.size, &life->scratch), &key, 1, 0, HF_NEVER};
        sim_trace(actor->stage->report, "publish " SIM_LETTER " to the stream: %zu bytes",
                  envelope.number, actor->errand.size);
        hf_ticket ticket = 0;
        hf_status status = hf_publish(
            broker, hf_route(hf_exchange_find(actor->session, hf_span_of("")), &publication),
            &publication, &actor->waiter, &ticket);
        if (status == HF_AGAIN) return;
        SIM_REQUIRE(status == HF_DONE, "the stream refused a message");
        sim_stream_publish(&life->stream, sim_payload_of(&publication.message),
                           note_ticket(actor, ticket));
    }
}
