#include "sim/life/line.h"

#include <stdio.h>

#define EXPIRED_KEPT_MS (24 * 3600 * 1000)

void sim_line_init(sim_line *line, sim_stage *stage, size_t number) {
    *line = (sim_line){.stage = stage, .design = sim_design_draw(&stage->random)};
    const sim_design *design = &line->design;
    char initial = (char)('a' + number);
    snprintf(line->names[SIM_MAIN], SIM_NAME_SIZE, "%c", initial);
    snprintf(line->names[SIM_TARGET], SIM_NAME_SIZE, "%c.target", initial);
    snprintf(line->names[SIM_PARKED], SIM_NAME_SIZE, "%c.parked", initial);
    snprintf(line->dead_letter_exchange, SIM_NAME_SIZE, "%c.dead", initial);
    if (design->entrance != SIM_DIRECT) snprintf(line->entrance, SIM_NAME_SIZE, "%c.in", initial);
    line->features = line->next_features = sim_design_in_force(design, 0);
    line->ids = (sim_ids){.stage = stage, .window_ms = design->window_ms};
    sim_trace(
        stage->report,
        "line %c: features %#x, by policy %#x, quorum %d, entrance %d, target %d, overflow %d, "
        "TTL %" PRIu64 " ms, length %" PRIu64 ", bytes %" PRIu64,
        initial, design->declared, design->switched, design->quorum, design->entrance,
        design->target, design->overflow, design->ttl_ms, design->length_max, design->bytes_max);
}

void sim_line_free(sim_line *line) {
    for (hf_link *link; (link = hf_list_pop(&line->letters)) != NULL;) free(sim_letter_of(link));
    sim_ids_free(&line->ids);
}

sim_letter *sim_line_find(const sim_line *line, uint64_t number) {
    HF_LIST_EACH (link, &line->letters) {
        if (sim_letter_of(link)->payload.number == number) return sim_letter_of(link);
    }
    return NULL;
}

static bool may_be_kept(const sim_letter *letter, hf_replay_kind kind) {
    if (!sim_design_replays(letter->design) ||
        sim_fate_of(&letter->stage->history, letter->published) == SIM_LOST)
        return false;
    bool known = sim_letter_presence(letter) == SIM_NO;
    if (known && letter->cause == SIM_FOR_GOOD) return false;
    if (kind == HF_REWIND && (letter->may & SIM_REPLAY) != 0) return true;
    return !(known && letter->cause == SIM_SETTLED) &&
           sim_letter_ttl(letter, SIM_MAIN, letter->may) != HF_NEVER;
}

void sim_line_tidy(sim_line *line, bool nothing_kept) {
    hf_list staying = {0};
    for (hf_link *link; (link = hf_list_pop(&line->letters)) != NULL;) {
        sim_letter *letter = sim_letter_of(link);
        if (sim_letter_durable(letter) != SIM_NO ||
            (!nothing_kept && may_be_kept(letter, HF_REWIND))) {
            hf_list_push(&staying, link);
        } else {
            free(letter);
            line->letter_count--;
        }
    }
    hf_list_move(&staying, &line->letters);
}

/* ---- Limits ---- */

static bool may_weigh(const sim_letter *letter) {
    return sim_letter_presence(letter) != SIM_NO &&
           (letter->design->target == SIM_CYCLIC ||
            (letter->place == SIM_MAIN && !letter->refused && !sim_letter_has_left(letter)));
}

static sim_load greatest_load(const sim_line *line) {
    sim_load sum = {0};
    HF_LIST_EACH (link, &line->letters) {
        if (may_weigh(sim_letter_of(link))) sim_load_add(&sum, sim_letter_of(link));
    }
    return sum;
}

static sim_load least_load(const sim_line *line) {
    sim_load sum = {0};
    HF_LIST_EACH (link, &line->letters) {
        const sim_letter *letter = sim_letter_of(link);
        if (sim_letter_waits(letter) && !sim_letter_may_back_off(letter, false) &&
            !sim_is_open(&line->stage->history, letter->replayed))
            sim_load_add(&sum, letter);
    }
    return sum;
}

/* Marks the letters that a limit may now push out. Where the queue's order is that of publication,
 * only what came after a letter can. */
static void mark_crowded(sim_line *line) {
    const sim_design *design = &line->design;
    if (design->overflow != HF_OVERFLOW_DROP_HEAD ||
        !sim_design_allows(design, SIM_LENGTH | SIM_BYTES))
        return;
    bool in_order = sim_design_keeps_order(design);
    sim_load sum = in_order ? (sim_load){0} : greatest_load(line);
    for (hf_link *link = line->letters.last; link != NULL; link = link->previous) {
        sim_letter *letter = sim_letter_of(link);
        if (!may_weigh(letter)) continue;
        if (in_order) sim_load_add(&sum, letter);
        letter->crowded |= sim_load_exceeds(sum, &line->design, sim_line_may(line));
    }
}

/* ---- Publishing and settling ---- */

static sim_letter *add_letter(sim_line *line, const sim_letter *draft, sim_change change) {
    sim_letter *letter = hf_alloc(sizeof *letter);
    *letter = *draft;
    letter->stage = line->stage;
    letter->design = &line->design;
    letter->born = line->stage->now(line->stage);
    letter->entered_ms = letter->born.fast_ms + letter->delay_ms;
    letter->published = letter->change = change;
    letter->after = SIM_YES;
    letter->may = sim_line_may(line);
    letter->must = sim_line_must(line);
    hf_list_push(&line->letters, &letter->link);
    line->letter_count++;
    return letter;
}

/* Returns how many of the letters with the id were stored. */
static size_t see_ids(sim_line *line, const sim_batch *batch, sim_change change) {
    bool gated = line->design.entrance == SIM_GATED;
    bool may = gated || (sim_line_may(line) & SIM_DEDUPLICATE) != 0;
    bool must = gated || (sim_line_must(line) & SIM_DEDUPLICATE) != 0;
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) count += batch->has_id[i];
    SIM_REQUIRE(batch->duplicate_count <= (may ? count : 0), "P6: %s deduplicates unasked",
                line->names[SIM_MAIN]);
    size_t stored = count - batch->duplicate_count;
    for (size_t i = 0; may && i < count; i++) {
        if (i < stored) {
            sim_ids_see_stored(&line->ids, batch->id, change, must);
        } else {
            sim_ids_see_duplicate(&line->ids, batch->id);
            line->stage->report->marks[SIM_MARK_DUPLICATE_IN_TRANSACTION] += batch->count > 1;
        }
    }
    return stored;
}

void sim_line_store(sim_line *line, const sim_batch *batch, sim_change change) {
    size_t with_id = see_ids(line, batch, change);
    bool refuses =
        line->design.overflow != HF_OVERFLOW_DROP_HEAD &&
        sim_load_exceeds((sim_load){UINT64_MAX, UINT64_MAX}, &line->design, sim_line_must(line));
    sim_load sum = refuses ? least_load(line) : (sim_load){0};
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->has_id[i] && with_id == 0) continue;
        with_id -= batch->has_id[i];
        const sim_letter *letter = add_letter(line, &batch->letters[i], change);
        if (letter->delay_ms > 0) continue;
        sim_load_add(&sum, letter);
        SIM_LETTER_REQUIRE(letter,
                           !refuses || !sim_load_exceeds(sum, &line->design, sim_line_must(line)),
                           "limit", "was taken by a full queue");
    }
    mark_crowded(line);
}

void sim_line_refuse(sim_line *line, const sim_batch *batch, sim_change change) {
    bool unmeasured =
        (sim_line_may(line) & SIM_BYTES) != 0 && line->stage->excuses_reads(line->stage);
    sim_load sum = greatest_load(line);
    for (size_t i = 0; i < batch->count; i++) sim_load_add(&sum, &batch->letters[i]);
    SIM_LETTER_REQUIRE(&batch->letters[0],
                       line->design.overflow != HF_OVERFLOW_DROP_HEAD &&
                           (unmeasured || sim_load_exceeds(sum, &line->design, sim_line_may(line))),
                       "limit", "was refused by a queue with room");
    line->stage->report
        ->marks[sim_happened(change) ? SIM_MARK_REFUSED : SIM_MARK_REFUSED_TRANSACTION]++;
    if (sim_happened(change) && line->design.overflow == HF_OVERFLOW_REFUSE_AND_DEAD_LETTER &&
        (sim_line_may(line) & SIM_DEAD_LETTER) != 0) {
        add_letter(line, &batch->letters[0], change)->refused = true;
    }
}

void sim_line_settle(sim_line *line, sim_letter *letter, hf_outcome outcome, sim_change change) {
    HF_ASSERT(letter->out);
    letter->out = false;
    letter->holder = NULL;
    bool moves = letter->place == SIM_MAIN
                     ? sim_design_allows(&line->design, SIM_DEAD_LETTER)
                     : letter->place == SIM_TARGET && line->design.target == SIM_CYCLIC;
    if (outcome == HF_ACCEPT || (outcome == HF_REJECT && !moves)) {
        sim_letter_change(letter, SIM_NO, change);
        letter->cause = SIM_SETTLED;
        return;
    }
    letter->answered = change;
    letter->outcome = outcome;
    letter->answer_counts = !line->stage->stopping;
    letter->answered_at = line->stage->now(line->stage);
}

/* ---- What operators do ---- */

void sim_line_switch(sim_line *line, unsigned policy, sim_change change) {
    line->next_features = sim_design_in_force(&line->design, policy);
    line->policy = change;
    HF_LIST_EACH (link, &line->letters) {
        sim_letter *letter = sim_letter_of(link);
        letter->may |= sim_line_may(line);
        letter->must &= sim_line_must(line);
        if ((sim_line_must(line) & SIM_SINGLE) == 0) letter->holder = NULL;
    }
    if (line->design.entrance != SIM_GATED && (sim_line_must(line) & SIM_DEDUPLICATE) == 0)
        sim_ids_release(&line->ids);
    mark_crowded(line);
}

static void remove_letter(sim_letter *letter, bool sure, sim_cause cause, sim_change change) {
    bool may_be_in_main = letter->place == SIM_MAIN ||
                          (letter->design->target == SIM_CYCLIC && sim_letter_may_leave(letter));
    if (letter->out || !may_be_in_main || sim_letter_presence(letter) == SIM_NO ||
        letter->stage->now(letter->stage).fast_ms < letter->entered_ms) {
        return;
    }
    sure = sure && sim_letter_waits(letter) && sim_letter_durable(letter) == SIM_YES;
    sim_letter_change(letter, sure ? SIM_NO : SIM_MAYBE, change);
    letter->cause = sure ? cause : SIM_UNKNOWN;
}

void sim_line_purge(sim_line *line, sim_change change) {
    HF_LIST_EACH (link, &line->letters)
        remove_letter(sim_letter_of(link), true, SIM_FOR_GOOD, change);
}

static bool is_kept(const sim_letter *letter, hf_replay_kind kind) {
    const sim_stage *stage = letter->stage;
    if (sim_letter_durable(letter) != SIM_NO || letter->cause == SIM_UNKNOWN) return false;
    uint64_t age_ms = sim_most_since(stage, letter->born);
    if (letter->cause != SIM_SETTLED && stage->short_ms >= letter->born.fast_ms) return false;
    if (kind == HF_RESTORE_EXPIRED) return letter->cause == SIM_EXPIRED && age_ms < EXPIRED_KEPT_MS;
    return (letter->must & SIM_REPLAY) != 0 && age_ms < letter->design->replay_ms;
}

static void revive(sim_letter *letter, hf_replay_kind kind, bool in_range, sim_change change) {
    if (letter->out || !may_be_kept(letter, kind)) return;
    letter->replayed = change;
    letter->left_in_run = 0;
    if (sim_letter_presence(letter) == SIM_YES) return;
    bool sure = in_range && is_kept(letter, kind);
    if (sim_letter_durable(letter) == SIM_NO) letter->revived = change;
    sim_letter_change(letter, sure ? SIM_YES : SIM_MAYBE, change);
    letter->stage->report->marks[kind == HF_REWIND ? SIM_MARK_REWOUND : SIM_MARK_RESTORED] += sure;
}

void sim_line_replay(sim_line *line, hf_replay_kind kind, sim_cut cut, sim_change change) {
    HF_LIST_EACH (link, &line->letters) {
        sim_letter *letter = sim_letter_of(link);
        bool is_later = sim_is_after(line->stage, letter->born, cut);
        bool is_earlier = letter->delay_ms == 0 && sim_letter_is_first_life(letter) &&
                          sim_is_before(line->stage, letter->born, cut);
        if (kind == HF_SKIP && !is_later) remove_letter(letter, is_earlier, SIM_SETTLED, change);
        if (kind != HF_SKIP && !is_earlier) revive(letter, kind, is_later, change);
    }
    mark_crowded(line);
}

/* ---- Use of the main queue ---- */

void sim_line_use(sim_line *line) {
    line->used = line->idle_since = line->stage->now(line->stage);
}

void sim_line_attach(sim_line *line, const hf_consumer *consumer) {
    HF_ASSERT(line->consumer_count < SIM_ACTORS);
    line->consumers[line->consumer_count++] = consumer;
}

void sim_line_detach(sim_line *line, const hf_consumer *consumer) {
    size_t count = 0;
    for (size_t i = 0; i < line->consumer_count; i++) {
        if (line->consumers[i] != consumer) line->consumers[count++] = line->consumers[i];
    }
    line->consumer_count = count;
    HF_LIST_EACH (link, &line->letters) {
        if (sim_letter_of(link)->holder == consumer) sim_letter_of(link)->holder = NULL;
    }
    sim_line_use(line);
}

void sim_line_restart(sim_line *line) {
    HF_LIST_EACH (link, &line->letters) sim_letter_of(link)->out = false;
    line->idle_since = line->stage->now(line->stage);
    sim_line_tidy(line, false);
    mark_crowded(line);
}
