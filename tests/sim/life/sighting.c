#include "sim/life/sighting.h"

#include "base/ranges.h"
#include "sim/life/journey.h"

static bool both_must(const sim_letter *a, const sim_letter *b, unsigned feature) {
    return (a->must & b->must & feature) != 0;
}

static bool either_may(const sim_letter *a, const sim_letter *b, unsigned feature) {
    return ((a->may | b->may) & feature) != 0;
}

static bool share_key(const sim_letter *a, const sim_letter *b) {
    return a->key != 0 && a->key == b->key;
}

/* Only then is its place in the main queue that of its publication. */
static bool came_straight(const sim_letter *letter) {
    return letter->place == SIM_MAIN && letter->delay_ms == 0 && sim_letter_is_first_life(letter);
}

/* True when the main queue must hand out `a` before `b`. */
static bool precedes(const sim_letter *a, const sim_letter *b) {
    if (!came_straight(a) || !came_straight(b)) return false;
    bool earlier = a->payload.number < b->payload.number;
    if (either_may(a, b, SIM_KEYED) && !share_key(a, b)) return false;
    if (both_must(a, b, SIM_PRIORITY)) {
        uint64_t first = hf_min(a->priority, SIM_PRIORITY_MAX);
        uint64_t second = hf_min(b->priority, SIM_PRIORITY_MAX);
        return first > second || (first == second && earlier);
    }
    /* Of the ways that priorities can be counted, a policy may have changed one for another. */
    bool ranked =
        either_may(a, b, SIM_PRIORITY) || (a->design->quorum && !both_must(a, b, SIM_KEYED));
    return earlier && (!ranked || (a->priority == 0 && b->priority == 0));
}

static void check_order(const sim_line *line, const sim_letter *letter) {
    bool overtook = false;
    bool passed_key = false;
    HF_LIST_EACH (link, &line->letters) {
        sim_letter *other = sim_letter_of(link);
        if (other == letter || other->place != SIM_MAIN) continue;
        bool keyed = both_must(letter, other, SIM_KEYED);
        SIM_LETTER_REQUIRE(letter, !(keyed && other->out && share_key(letter, other)), "order",
                           "goes out while another of its key is out");
        passed_key |= keyed && other->out && other->key != 0;
        overtook |= !either_may(letter, other, SIM_KEYED) &&
                    other->payload.number < letter->payload.number && precedes(letter, other) &&
                    sim_letter_waits(other);
        if (sim_letter_has_left(other) || !precedes(other, letter)) continue;
        bool holds_back = keyed || (both_must(letter, other, SIM_SINGLE) &&
                                    !either_may(letter, other, SIM_KEYED) &&
                                    other->payload.number < letter->payload.number);
        if (holds_back || !sim_letter_may_back_off(other, false)) sim_letter_see_left(other);
    }
    line->stage->report->marks[SIM_MARK_OVERTOOK] += overtook;
    line->stage->report->marks[SIM_MARK_PAST_STUCK_KEY] += passed_key;
}

static void check_single(sim_line *line, const sim_letter *letter, const hf_consumer *consumer) {
    bool any_out = false;
    HF_LIST_EACH (link, &line->letters) {
        const sim_letter *other = sim_letter_of(link);
        any_out |= other->out && other->place == SIM_MAIN;
        SIM_LETTER_REQUIRE(letter, other->holder == NULL || other->holder == consumer,
                           "single consumer", "goes to a second active consumer");
    }
    const hf_consumer *best = line->consumers[0];
    for (size_t i = 1; i < line->consumer_count; i++) {
        if (line->consumers[i]->priority > best->priority) best = line->consumers[i];
    }
    SIM_LETTER_REQUIRE(letter, any_out || consumer == best, "single consumer",
                       "goes to a consumer out of turn");
    line->stage->report->marks[SIM_MARK_HANDOVER] +=
        line->last_single != NULL && line->last_single != consumer;
    line->last_single = consumer;
}

sim_letter *sim_see_delivery(sim_line *line, sim_place place, const hf_consumer *consumer,
                             const hf_delivery *delivery, bool taken) {
    uint64_t number = sim_envelope_read(delivery->message.envelope).number;
    sim_trace(line->stage->report,
              "%s " SIM_LETTER " in %s at %#" PRIx64 ":%" PRIu64 ", %" PRIu32 " failures",
              taken ? "take" : "refuse", number, line->names[place], delivery->log_id,
              delivery->offset, delivery->failure_count);
    sim_letter *letter = sim_line_find(line, number);
    SIM_REQUIRE(letter != NULL, "P1, P2 or P4: " SIM_LETTER " in %s was gone, or never stored",
                number, line->names[place]);
    SIM_LETTER_REQUIRE(letter, !letter->out, "P4 or P6", "is out twice");
    SIM_LETTER_REQUIRE(letter, sim_payload_matches(letter->payload, &delivery->message), "P8",
                       "has wrong bytes");
    sim_journey_follow(line, letter, place, delivery);
    bool single = place == SIM_MAIN && consumer != NULL && (sim_line_must(line) & SIM_SINGLE) != 0;
    if (place == SIM_MAIN) check_order(line, letter);
    if (single) check_single(line, letter, consumer);
    if (taken) {
        letter->out = letter->delivered = true;
        letter->holder = single ? consumer : NULL;
    }
    return letter;
}

static bool may_hold_back(const sim_letter *letter, bool at_rest) {
    return letter->place == SIM_MAIN && sim_letter_presence(letter) != SIM_NO &&
           !sim_letter_has_left(letter) &&
           (letter->out || sim_letter_may_back_off(letter, at_rest));
}

void sim_see_nothing(sim_line *line, sim_place place, bool at_rest) {
    sim_trace(line->stage->report, "%s has nothing", line->names[place]);
    unsigned features = place == SIM_MAIN ? sim_line_may(line) : 0;
    hf_ranges stuck_keys = {0};
    bool stuck = false;
    HF_LIST_EACH (link, &line->letters) {
        const sim_letter *letter = sim_letter_of(link);
        if (!may_hold_back(letter, at_rest)) continue;
        if ((features & SIM_KEYED) != 0 && letter->key != 0)
            hf_ranges_add(&stuck_keys, hf_range_at(letter->key));
        stuck |= (features & SIM_SINGLE) != 0 && (!letter->out || line->consumer_count > 1);
    }
    HF_LIST_EACH (link, &line->letters) {
        sim_letter *letter = sim_letter_of(link);
        if (!stuck && letter->place == place && !hf_ranges_has(&stuck_keys, letter->key) &&
            !sim_letter_may_back_off(letter, at_rest) &&
            !sim_letter_may_be_delayed(letter, at_rest)) {
            sim_letter_see_left(letter);
        }
    }
    hf_ranges_clear(&stuck_keys);
}
