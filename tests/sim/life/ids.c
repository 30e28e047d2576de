#include "sim/life/ids.h"

#include "sim/life/letter.h"

void sim_ids_free(sim_ids *ids) {
    for (size_t id = 0; id < SIM_ID_COUNT; id++) free(ids->claims[id].items);
}

void sim_ids_release(sim_ids *ids) {
    for (size_t id = 0; id < SIM_ID_COUNT; id++) {
        for (size_t i = 0; i < ids->claims[id].count; i++) ids->claims[id].items[i].binding = false;
    }
}

void sim_ids_see_stored(sim_ids *ids, size_t id, sim_change change, bool binding) {
    sim_stage *stage = ids->stage;
    for (size_t i = 0; i < ids->claims[id].count; i++) {
        const sim_claim *claim = &ids->claims[id].items[i];
        if (!claim->binding || sim_most_since(stage, claim->when) >= ids->window_ms) continue;
        /* A broker that cannot read its ids takes a duplicate rather than lose a message. */
        if (stage->excuses_reads(stage)) continue;
        SIM_REQUIRE(!sim_in_this_run(&stage->history, claim->change) &&
                        sim_history_learn(&stage->history, claim->change, SIM_LOST),
                    "P6: id %zu is stored again after %" PRIu64
                    " ms, within its window of %" PRIu64,
                    id, sim_most_since(stage, claim->when), ids->window_ms);
    }
    stage->report->marks[SIM_MARK_ID_REUSED] += ids->claims[id].count > 0 && binding;
    HF_VEC_PUSH(ids->claims[id], (sim_claim){change, stage->now(stage), binding});
}

void sim_ids_see_duplicate(sim_ids *ids, size_t id) {
    sim_stage *stage = ids->stage;
    sim_change original = {0};
    size_t count = 0;
    for (size_t i = 0; i < ids->claims[id].count; i++) {
        const sim_claim *claim = &ids->claims[id].items[i];
        /* A window that is shorter than a commit lasts until that is over. */
        bool recent = sim_least_since(stage, claim->when) <= ids->window_ms + SIM_ROUNDING_MS ||
                      sim_is_open(&stage->history, claim->change);
        if (recent && sim_fate_of(&stage->history, claim->change) != SIM_LOST) {
            original = claim->change;
            count++;
        }
    }
    SIM_REQUIRE(count > 0, "P3 or P6: id %zu is taken for a duplicate, and is the first", id);
    stage->report->marks[SIM_MARK_DUPLICATE]++;
    if (count > 1 || sim_in_this_run(&stage->history, original)) return;
    /* The id has survived, so its message must have. */
    sim_history_learn(&stage->history, original, SIM_KEPT);
    stage->report->marks[SIM_MARK_DUPLICATE_AFTER_START]++;
}
