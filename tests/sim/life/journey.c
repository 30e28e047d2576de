#include "sim/life/journey.h"

typedef struct {
    uint64_t counts[SIM_PLACE_COUNT][HF_DEATH_REASON_COUNT];
} death_counts;

static death_counts read_deaths(const sim_line *line, const sim_letter *letter, hf_span notes) {
    death_counts found = {0};
    hf_reader deaths = hf_reader_of(hf_notes_read(notes).deaths);
    for (hf_death death; hf_deaths_next(&deaths, &death);) {
        sim_place place = hf_span_is(death.queue, line->names[SIM_MAIN]) ? SIM_MAIN : SIM_TARGET;
        SIM_LETTER_REQUIRE(letter,
                           hf_span_is(death.queue, line->names[place]) && death.count > 0 &&
                               found.counts[place][death.reason] == 0,
                           "history", "has a death that makes no sense");
        found.counts[place][death.reason] = death.count;
    }
    return found;
}

static bool may_die_of(const sim_letter *letter, hf_death_reason reason) {
    switch (reason) {
    case HF_DEATH_REJECTED:
        return sim_letter_answered(letter, HF_REJECT);
    case HF_DEATH_EXPIRED:
        return sim_letter_may_expire(letter);
    case HF_DEATH_OVERFLOW:
        return letter->place == SIM_MAIN && (letter->crowded || letter->refused);
    default:
        return sim_letter_may_be_poison(letter);
    }
}

/* Moves it to the next place. `parks` when it has been seen in the parked queue. */
static void die(sim_letter *letter, hf_death_reason reason, bool parks) {
    static const sim_mark marks[] = {SIM_MARK_REJECTED, SIM_MARK_EXPIRED, SIM_MARK_OVERFLOWED,
                                     SIM_MARK_POISONED};
    static const char *const reasons[] = {"a reject", "its TTL", "a limit", "its delivery limit"};
    SIM_REQUIRE(may_die_of(letter, reason),
                "P3: " SIM_LETTER " died of %s, for no reason or too early", letter->payload.number,
                reasons[reason]);
    bool asked = reason == HF_DEATH_REJECTED || reason == HF_DEATH_DELIVERY_LIMIT;
    bool rejected = sim_letter_answered(letter, HF_REJECT) && sim_letter_answer_stands(letter);
    SIM_LETTER_REQUIRE(letter, !rejected || reason == HF_DEATH_REJECTED, "history",
                       "was rejected, and died of something else");
    SIM_LETTER_REQUIRE(letter, asked || !letter->came_unasked, "P3",
                       "has come round a cycle with no reject in it");
    bool parked = parks && reason == HF_DEATH_DELIVERY_LIMIT;
    SIM_LETTER_REQUIRE(letter,
                       letter->place != SIM_MAIN || (parked ? letter->must & SIM_DEAD_LETTER
                                                            : ~letter->may & SIM_DEAD_LETTER) == 0,
                       "P3", "has gone against the dead-letter rule");
    if (reason == HF_DEATH_EXPIRED)
        letter->entered_ms += sim_letter_ttl(letter, letter->place, letter->may);
    if (reason == HF_DEATH_REJECTED) letter->entered_ms = letter->answered_at.fast_ms;
    letter->stage->report->marks[parked ? SIM_MARK_PARKED : marks[reason]]++;
    letter->stage->report->marks[SIM_MARK_DIED_AGAIN] +=
        letter->deaths[letter->place][reason]++ > 0;
    letter->place = letter->place != SIM_MAIN ? SIM_MAIN : parked ? SIM_PARKED : SIM_TARGET;
    letter->came_unasked = !asked;
    letter->seen = letter->delivered = letter->refused = false;
    letter->answered = (sim_change){0};
    letter->failure_count = letter->left_in_run = 0;
}

/* A new death in its place, or HF_DEATH_REASON_COUNT. One that a client brought about came first.
 */
static hf_death_reason next_death(const sim_letter *letter, const death_counts *found) {
    static const hf_death_reason reasons[] = {HF_DEATH_REJECTED, HF_DEATH_DELIVERY_LIMIT,
                                              HF_DEATH_EXPIRED, HF_DEATH_OVERFLOW};
    for (size_t i = 0; i < HF_COUNT(reasons); i++) {
        if (found->counts[letter->place][reasons[i]] > letter->deaths[letter->place][reasons[i]])
            return reasons[i];
    }
    return HF_DEATH_REASON_COUNT;
}

static void check_retry(const sim_letter *letter, uint32_t failure_count) {
    const sim_design *design = letter->design;
    const sim_stage *stage = letter->stage;
    bool requeued = sim_letter_answered(letter, HF_REQUEUE);
    bool may_count = letter->place == SIM_MAIN && (letter->may & (SIM_LIMIT | SIM_BACK_OFF)) != 0;
    bool must_count = letter->place == SIM_MAIN && (letter->must & (SIM_LIMIT | SIM_BACK_OFF)) != 0;
    SIM_LETTER_REQUIRE(letter, failure_count <= (may_count ? letter->failure_count + requeued : 0),
                       "retry", "is charged with a failure too many");
    if (!must_count) return;
    SIM_LETTER_REQUIRE(letter,
                       !requeued || !sim_letter_answer_stands(letter) ||
                           sim_happened(letter->replayed) || failure_count > letter->failure_count,
                       "retry", "has a failure that was not counted");
    SIM_LETTER_REQUIRE(letter,
                       (letter->must & SIM_LIMIT) == 0 || failure_count <= design->delivery_limit,
                       "retry", "is delivered past its limit");
    if ((letter->must & SIM_BACK_OFF) == 0 || failure_count <= letter->failure_count) return;
    SIM_LETTER_REQUIRE(letter,
                       sim_most_since(stage, letter->answered_at) >=
                           sim_design_back_off(design, failure_count),
                       "retry", "is back before its back-off is over");
    stage->report->marks[SIM_MARK_BACKED_OFF]++;
    stage->report->marks[SIM_MARK_BACKED_OFF_OVER_START] +=
        !sim_in_this_run(&stage->history, letter->answered);
}

static void check_stay(const sim_letter *letter, const hf_delivery *delivery) {
    const sim_stage *stage = letter->stage;
    SIM_LETTER_REQUIRE(letter, !letter->refused && !sim_letter_has_left(letter), "P3 or P5",
                       "is in a queue that it had left");
    SIM_LETTER_REQUIRE(letter,
                       !sim_letter_answered(letter, HF_REJECT) || !sim_letter_answer_stands(letter),
                       "P1", "came back after a reject");
    SIM_LETTER_REQUIRE(
        letter,
        !letter->seen || (delivery->log_id == letter->log_id && delivery->offset == letter->offset),
        "P2 or P4", "is there twice, or has changed its offset");
    SIM_LETTER_REQUIRE(letter, !letter->delivered || delivery->redelivered, "P6",
                       "is repeated with no mark");
    SIM_LETTER_REQUIRE(letter, stage->now(stage).fast_ms >= letter->entered_ms, "delay",
                       "is early");
    /* However long its commit took, a consumer that waits for a new message gets one offer. */
    bool is_new = !letter->delivered && sim_in_this_run(&stage->history, letter->published);
    SIM_LETTER_REQUIRE(letter, is_new || !sim_letter_is_overdue(letter), "TTL",
                       "is delivered after its time");
    if (letter->delay_ms > 0 && !letter->seen && sim_letter_is_first_life(letter)) {
        SIM_LETTER_REQUIRE(letter, hf_notes_read(delivery->message.notes).was_delayed, "delay",
                           "is not marked as delayed");
        stage->report->marks[SIM_MARK_DELAYED]++;
        stage->report->marks[SIM_MARK_DELAYED_OVER_START] +=
            !sim_in_this_run(&stage->history, letter->published);
    }
}

void sim_journey_follow(const sim_line *line, sim_letter *letter, sim_place place,
                        const hf_delivery *delivery) {
    sim_letter_see_present(letter);
    death_counts found = read_deaths(line, letter, delivery->message.notes);
    for (hf_death_reason reason; (reason = next_death(letter, &found)) != HF_DEATH_REASON_COUNT;) {
        die(letter, reason, place == SIM_PARKED);
    }
    SIM_LETTER_REQUIRE(letter,
                       letter->place == place &&
                           memcmp(found.counts, letter->deaths, sizeof found.counts) == 0,
                       "P4", "is in two places, or its history is wrong");
    check_stay(letter, delivery);
    check_retry(letter, delivery->failure_count);
    letter->seen = true;
    letter->log_id = delivery->log_id;
    letter->offset = delivery->offset;
    letter->failure_count = delivery->failure_count;
    letter->answered = (sim_change){0};
}
