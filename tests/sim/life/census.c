#include "sim/life/census.h"

static hf_status describe(const sim_line *line, sim_place place, hf_queue_info *info) {
    hf_waiter waiter = {0};
    hf_queue *queue = NULL;
    hf_status status =
        hf_queue_find(line->stage->auditor, hf_span_of(line->names[place]), &waiter, &queue);
    hf_waiter_cancel(&waiter);
    *info = status == HF_DONE ? hf_queue_describe(queue) : (hf_queue_info){0};
    return status;
}

static void see_queue_gone(sim_line *line) {
    sim_stage *stage = line->stage;
    const char *name = line->names[SIM_MAIN];
    bool deleted = line->doomed;
    sim_trace(stage->report, "%s is gone", name);
    SIM_REQUIRE(deleted || (line->may_expire && line->consumer_count == 0 &&
                            sim_most_since(stage, line->used) >= line->design.expires_ms),
                "P1 or P3: %s is gone before its time", name);
    stage->report->marks[SIM_MARK_QUEUE_EXPIRED] += !deleted;
    HF_LIST_EACH (link, &line->letters) {
        sim_letter *letter = sim_letter_of(link);
        /* A queue waits for its dead letters before it expires. */
        bool is_dead_letter =
            sim_letter_answered(letter, HF_REJECT) && sim_letter_answer_stands(letter);
        if (letter->place != SIM_MAIN || sim_letter_presence(letter) == SIM_NO ||
            (is_dead_letter && !deleted))
            continue;
        sim_letter_fix(letter, sim_letter_may_leave(letter) ? SIM_MAYBE : SIM_NO);
    }
    line->queue_id = 0;
    line->deleted = (sim_change){0};
    line->doomed = false;
}

static void see_features(sim_line *line, unsigned features) {
    sim_history *history = &line->stage->history;
    sim_fate fate = sim_fate_of(history, line->policy);
    SIM_REQUIRE((fate != SIM_KEPT && features == line->features) ||
                    (fate != SIM_LOST && features == line->next_features),
                "P1: %s has the rules %#x, which its arguments and policy do not give",
                line->names[SIM_MAIN], features);
    if (fate != SIM_KEPT && sim_in_this_run(history, line->policy)) return;
    if (line->features != line->next_features) {
        sim_history_learn(history, line->policy, features == line->features ? SIM_LOST : SIM_KEPT);
        line->stage->report->marks[SIM_MARK_POLICY] += features != line->features;
        line->idle_since = line->stage->now(line->stage);
    }
    line->features = line->next_features = features;
    line->policy = (sim_change){0};
    line->may_expire = (features & SIM_EXPIRES) != 0;
}

void sim_census_audit(sim_line *line) {
    hf_queue_info info;
    hf_status status = describe(line, SIM_MAIN, &info);
    line->may_expire |= (sim_line_may(line) & SIM_EXPIRES) != 0;
    if (status == HF_AGAIN) return;
    if (line->queue_id != 0 && info.id != line->queue_id) see_queue_gone(line);
    line->queue_id = info.id;
    if (status != HF_DONE) return;
    SIM_REQUIRE(!sim_in_this_run(&line->stage->history, line->deleted) &&
                    sim_history_learn(&line->stage->history, line->deleted, SIM_LOST),
                "P1: %s is back after it was deleted", line->names[SIM_MAIN]);
    line->deleted = (sim_change){0};
    line->doomed = false;
    see_features(line, sim_features_of(info.rules));
    if (info.dead_count > 0) line->idle_since = line->stage->now(line->stage);
}

/* ---- At rest ---- */

static void see_forced_out(sim_letter *letter, sim_mark mark) {
    if (letter->place != SIM_MAIN || letter->out || sim_letter_presence(letter) == SIM_NO) return;
    letter->stage->report->marks[mark]++;
    sim_letter_see_left(letter);
}

/* The newest that fit are all that can be left. */
static void apply_limits(sim_line *line) {
    if (line->design.overflow != HF_OVERFLOW_DROP_HEAD || !sim_design_keeps_order(&line->design))
        return;
    sim_load newer = {0};
    for (hf_link *link = line->letters.last; link != NULL; link = link->previous) {
        sim_letter *letter = sim_letter_of(link);
        if (letter->seen || sim_letter_presence(letter) != SIM_YES ||
            sim_letter_may_expire(letter) || sim_happened(letter->replayed))
            continue;
        sim_load_add(&newer, letter);
        if (sim_load_exceeds(newer, &line->design, letter->must))
            see_forced_out(letter, SIM_MARK_PUSHED_OUT);
    }
}

static void apply_rules(sim_line *line) {
    apply_limits(line);
    HF_LIST_EACH (link, &line->letters) {
        sim_letter *letter = sim_letter_of(link);
        if (sim_letter_is_overdue(letter)) see_forced_out(letter, SIM_MARK_OUTLIVED);
        if (sim_design_replays(&line->design) && sim_letter_has_left(letter))
            sim_letter_see_gone(letter);
    }
}

/* ---- Counting ---- */

typedef struct {
    uint64_t least, most;
} bounds;

static void require_within(const sim_line *line, const char *what, uint64_t count,
                           bounds expected) {
    SIM_REQUIRE(expected.least <= count && count <= expected.most,
                "P1, P3 or P4: line %s has %" PRIu64 " messages %s, not %" PRIu64 " to %" PRIu64,
                line->names[SIM_MAIN], count, what, expected.least, expected.most);
}

uint64_t sim_census_delayed(const sim_line *line) {
    const hf_exchange *exchange =
        line->design.entrance != SIM_DELAYED
            ? NULL
            : hf_exchange_find(line->stage->auditor, hf_span_of(line->entrance));
    return exchange == NULL ? 0 : hf_delayed_count(exchange);
}

static void check_main_at_rest(sim_line *line, const hf_queue_info *info) {
    const sim_design *design = &line->design;
    const char *name = line->names[SIM_MAIN];
    SIM_REQUIRE(
        design->overflow != HF_OVERFLOW_DROP_HEAD ||
            !sim_load_exceeds((sim_load){info->ready_count, 0}, design, sim_line_must(line)),
        "limit: %s is longer than it may be", name);
    SIM_REQUIRE(
        info->id == 0 || (sim_line_must(line) & SIM_EXPIRES) == 0 || line->consumer_count > 0 ||
            sim_least_since(line->stage, line->idle_since) <= design->expires_ms + SIM_UPKEEP_MS,
        "%s should have expired by now", name);
    line->stage->report->marks[SIM_MARK_STUCK] += info->dead_count > 0;
    sim_line_tidy(line, info->kept_count == 0);
}

void sim_census_count(sim_line *line, bool at_rest) {
    hf_queue_info infos[SIM_PLACE_COUNT];
    uint64_t delayed = sim_census_delayed(line);
    uint64_t total = delayed;
    for (sim_place place = 0; place < SIM_PLACE_COUNT; place++) {
        const hf_queue_info *info = &infos[place];
        if (describe(line, place, &infos[place]) == HF_AGAIN) {
            SIM_REQUIRE(!at_rest, "%s cannot be used though the broker is at rest",
                        line->names[place]);
            return;
        }
        total += info->ready_count + info->out_count + info->retrying_count + info->dead_count;
    }
    if (at_rest) apply_rules(line);
    bounds in_line = {0};
    bounds in_main = {0};
    bounds pending = {0};
    HF_LIST_EACH (link, &line->letters) {
        const sim_letter *letter = sim_letter_of(link);
        sim_presence presence = sim_letter_presence(letter);
        if (presence == SIM_NO) continue;
        in_line.least += presence == SIM_YES && !sim_letter_may_vanish(letter);
        in_line.most++;
        in_main.least += sim_letter_waits(letter);
        in_main.most += line->design.target == SIM_CYCLIC ||
                        (letter->place == SIM_MAIN && !letter->out && !sim_letter_has_left(letter));
        pending.least +=
            presence == SIM_YES && line->stage->now(line->stage).fast_ms < letter->entered_ms;
        pending.most += sim_letter_may_be_delayed(letter, at_rest);
    }
    /* Until the broker is at rest, what is on its way may be counted nowhere. */
    if (!at_rest && (sim_design_allows(&line->design, SIM_DEAD_LETTER | SIM_LIMIT) ||
                     line->design.entrance == SIM_DELAYED))
        in_line.least = in_main.least + pending.least;
    require_within(line, "in all", total, in_line);
    require_within(line, "waiting", infos[SIM_MAIN].ready_count + infos[SIM_MAIN].retrying_count,
                   in_main);
    require_within(line, "delayed", delayed, pending);
    if (at_rest) {
        check_main_at_rest(line, &infos[SIM_MAIN]);
    } else {
        line->stage->report->marks[SIM_MARK_STUCK_AT_START] += infos[SIM_MAIN].dead_count;
    }
}

void sim_census_see_drained(sim_line *line) {
    HF_LIST_EACH (link, &line->letters) {
        sim_letter *letter = sim_letter_of(link);
        if (sim_letter_presence(letter) != SIM_NO) sim_letter_see_gone(letter);
    }
    sim_census_count(line, true);
}
