#include "sim/life/letter.h"

static sim_history *history_of(const sim_letter *letter) {
    return &letter->stage->history;
}

sim_presence sim_letter_durable(const sim_letter *letter) {
    if (sim_fate_of(history_of(letter), letter->published) == SIM_LOST) return SIM_NO;
    sim_fate fate = sim_fate_of(history_of(letter), letter->change);
    if (fate == SIM_UNDECIDED && letter->before != letter->after) return SIM_MAYBE;
    return fate == SIM_KEPT ? letter->after : letter->before;
}

sim_presence sim_letter_presence(const sim_letter *letter) {
    sim_presence durable = sim_letter_durable(letter);
    return durable == SIM_MAYBE && sim_in_this_run(history_of(letter), letter->change)
               ? letter->after
               : durable;
}

void sim_letter_change(sim_letter *letter, sim_presence after, sim_change change) {
    letter->before = sim_letter_durable(letter);
    letter->after = after;
    letter->change = change;
}

void sim_letter_fix(sim_letter *letter, sim_presence presence) {
    letter->before = letter->after = presence;
    letter->change = (sim_change){0};
}

bool sim_letter_is_first_life(const sim_letter *letter) {
    uint64_t count = 0;
    for (size_t reason = 0; reason < HF_DEATH_REASON_COUNT; reason++)
        count += letter->deaths[SIM_MAIN][reason];
    return count == 0;
}

uint64_t sim_letter_ttl(const sim_letter *letter, sim_place place, unsigned features) {
    const sim_design *design = letter->design;
    if (place != SIM_MAIN) {
        return place == SIM_TARGET && design->target == SIM_CYCLIC ? design->target_ttl_ms
                                                                   : HF_NEVER;
    }
    return hf_min(features & SIM_TTL ? design->ttl_ms : HF_NEVER,
                  sim_letter_is_first_life(letter) ? letter->ttl_ms : HF_NEVER);
}

bool sim_letter_answered(const sim_letter *letter, hf_outcome outcome) {
    return sim_fate_of(history_of(letter), letter->answered) != SIM_LOST &&
           letter->outcome == outcome;
}

bool sim_letter_answer_stands(const sim_letter *letter) {
    return letter->answer_counts && (sim_in_this_run(history_of(letter), letter->answered) ||
                                     sim_fate_of(history_of(letter), letter->answered) == SIM_KEPT);
}

static bool may_have_stayed(const sim_letter *letter, uint64_t duration_ms) {
    return duration_ms != HF_NEVER &&
           letter->stage->now(letter->stage).fast_ms >= letter->entered_ms + duration_ms;
}

bool sim_letter_may_expire(const sim_letter *letter) {
    return sim_fate_of(history_of(letter), letter->revived) != SIM_KEPT &&
           may_have_stayed(letter, sim_letter_ttl(letter, letter->place, letter->may));
}

bool sim_letter_may_be_poison(const sim_letter *letter) {
    return letter->place == SIM_MAIN && (letter->may & SIM_LIMIT) != 0 &&
           letter->failure_count + sim_letter_answered(letter, HF_REQUEUE) >
               letter->design->delivery_limit;
}

/* For a reason that drops it where there is no dead-letter exchange. */
static bool may_die(const sim_letter *letter) {
    return sim_letter_answered(letter, HF_REJECT) || sim_letter_may_expire(letter) ||
           letter->refused || (letter->place == SIM_MAIN && letter->crowded);
}

bool sim_letter_may_leave(const sim_letter *letter) {
    return !letter->out && (may_die(letter) || sim_letter_may_be_poison(letter));
}

bool sim_letter_may_vanish(const sim_letter *letter) {
    const sim_design *design = letter->design;
    if (!sim_letter_may_leave(letter)) return false;
    bool held = (letter->must & SIM_DEAD_LETTER) != 0;
    if (letter->place == SIM_MAIN && !held && may_die(letter)) return true;
    if (design->target != SIM_CYCLIC) return false;
    if (letter->came_unasked) return true;
    /* It may have come round, and died unasked. */
    bool mortal = (letter->may & SIM_TTL) != 0 || letter->ttl_ms != HF_NEVER || letter->crowded ||
                  design->overflow == HF_OVERFLOW_REFUSE_AND_DEAD_LETTER;
    return mortal && (may_have_stayed(letter, design->target_ttl_ms) ||
                      (letter->place == SIM_TARGET && !held));
}

bool sim_letter_may_be_delayed(const sim_letter *letter, bool at_rest) {
    const sim_design *design = letter->design;
    /* A full queue keeps it waiting. */
    bool may_wait =
        (letter->may & (SIM_LENGTH | SIM_BYTES)) != 0 && design->overflow != HF_OVERFLOW_DROP_HEAD;
    return letter->delay_ms > 0 && !letter->seen && sim_letter_is_first_life(letter) &&
           (!at_rest || may_wait ||
            sim_least_since(letter->stage, letter->born) <= letter->delay_ms + SIM_ROUNDING_MS);
}

bool sim_letter_may_back_off(const sim_letter *letter, bool at_rest) {
    uint32_t failure_count = letter->failure_count + sim_letter_answered(letter, HF_REQUEUE);
    return letter->place == SIM_MAIN && (letter->may & SIM_BACK_OFF) != 0 && failure_count > 0 &&
           !letter->out &&
           (!at_rest || sim_least_since(letter->stage, letter->answered_at) <=
                            sim_design_back_off(letter->design, failure_count) + SIM_ROUNDING_MS);
}

bool sim_letter_is_overdue(const sim_letter *letter) {
    uint64_t ttl_ms = sim_letter_ttl(letter, SIM_MAIN, letter->must);
    return ttl_ms != HF_NEVER && letter->delay_ms == 0 && !sim_happened(letter->replayed) &&
           sim_letter_is_first_life(letter) &&
           sim_least_since(letter->stage, letter->born) > ttl_ms + SIM_ROUNDING_MS;
}

bool sim_letter_waits(const sim_letter *letter) {
    return letter->place == SIM_MAIN && !letter->out && sim_letter_presence(letter) == SIM_YES &&
           !sim_letter_may_leave(letter) && !sim_letter_may_be_delayed(letter, false);
}

/* Takes note of the fate that its last change must have had, if just one explains `shown`. */
static void learn(sim_letter *letter, sim_presence shown) {
    sim_presence opposite = shown == SIM_YES ? SIM_NO : SIM_YES;
    if (letter->before == opposite) sim_history_learn(history_of(letter), letter->change, SIM_KEPT);
    if (letter->after == opposite) sim_history_learn(history_of(letter), letter->change, SIM_LOST);
}

static bool is_committing(const sim_letter *letter) {
    return sim_is_open(history_of(letter), letter->change);
}

void sim_letter_see_present(sim_letter *letter) {
    SIM_LETTER_REQUIRE(letter, sim_letter_presence(letter) != SIM_NO, "P1 or P4",
                       "is there after it had gone");
    SIM_LETTER_REQUIRE(letter, letter->before != SIM_NO || !is_committing(letter), "P2",
                       "is seen before it is safe");
    sim_history_learn(history_of(letter), letter->published, SIM_KEPT);
    learn(letter, SIM_YES);
    sim_letter_fix(letter, SIM_YES);
}

void sim_letter_see_left(sim_letter *letter) {
    if (letter->out || is_committing(letter) || sim_is_open(history_of(letter), letter->replayed))
        return;
    if (sim_letter_may_leave(letter)) {
        letter->left_in_run = sim_history_run(history_of(letter));
        return;
    }
    SIM_LETTER_REQUIRE(letter, sim_letter_presence(letter) != SIM_YES, "P3 or P5",
                       "was lost or passed over");
    learn(letter, SIM_NO);
    letter->left_in_run = sim_history_run(history_of(letter));
}

void sim_letter_see_gone(sim_letter *letter) {
    if (!sim_letter_may_vanish(letter)) {
        SIM_LETTER_REQUIRE(letter, sim_letter_presence(letter) != SIM_YES, "P1, P3 or P4",
                           "was lost");
        learn(letter, SIM_NO);
    }
    if (sim_letter_presence(letter) == SIM_MAYBE) letter->cause = SIM_UNKNOWN;
    if (sim_letter_presence(letter) == SIM_YES)
        letter->cause = letter->crowded ? SIM_DROPPED : SIM_EXPIRED;
    sim_letter_fix(letter, SIM_NO);
}
