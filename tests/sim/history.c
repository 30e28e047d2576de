#include "sim/history.h"

static sim_run *run_at(const sim_history *history, uint32_t run) {
    return &history->runs.items[run - 1];
}

void sim_history_free(sim_history *history) {
    free(history->runs.items);
    free(history->tickets.items);
}

void sim_history_begin_run(sim_history *history) {
    HF_VEC_PUSH(history->runs, (sim_run){.lost_from = UINT32_MAX});
    history->tickets.count = 0;
    history->polled = 0;
}

void sim_history_end_run(sim_history *history, bool clean) {
    sim_run *run = run_at(history, sim_history_run(history));
    if (clean) {
        run->kept_through = run->barrier = UINT32_MAX;
    } else {
        history->last_crashed_run = sim_history_run(history);
    }
}

sim_change sim_history_add(sim_history *history, hf_ticket ticket) {
    HF_VEC_PUSH(history->tickets, (sim_ticketed){ticket, false});
    return (sim_change){sim_history_run(history), (uint32_t)history->tickets.count, false};
}

sim_change sim_history_add_loose(const sim_history *history) {
    return (sim_change){sim_history_run(history), (uint32_t)history->tickets.count + 1, true};
}

void sim_history_add_barrier(sim_history *history, hf_ticket ticket) {
    HF_VEC_PUSH(history->tickets, (sim_ticketed){ticket, true});
}

hf_ticket sim_history_poll(sim_history *history, const hf_broker *broker) {
    sim_run *run = run_at(history, sim_history_run(history));
    while (history->polled < history->tickets.count) {
        sim_ticketed next = history->tickets.items[history->polled];
        if (!hf_broker_committed(broker, next.ticket)) return next.ticket;
        history->polled++;
        run->kept_through = (uint32_t)hf_max(run->kept_through, history->polled);
        if (next.barrier) run->barrier = history->polled;
    }
    return 0;
}

sim_fate sim_fate_of(const sim_history *history, sim_change change) {
    if (!sim_happened(change)) return SIM_LOST;
    const sim_run *run = run_at(history, change.run);
    if (change.loose) return change.number <= run->barrier ? SIM_KEPT : SIM_UNDECIDED;
    if (change.number <= run->kept_through) return SIM_KEPT;
    return change.number >= run->lost_from ? SIM_LOST : SIM_UNDECIDED;
}

bool sim_history_learn(sim_history *history, sim_change change, sim_fate fate) {
    sim_fate known = sim_fate_of(history, change);
    if (known != SIM_UNDECIDED) return known == fate;
    if (change.loose) return true;
    sim_run *run = run_at(history, change.run);
    *(fate == SIM_KEPT ? &run->kept_through : &run->lost_from) = change.number;
    if (!sim_in_this_run(history, change)) {
        history->report->marks[fate == SIM_KEPT ? SIM_MARK_DOUBT_KEPT : SIM_MARK_DOUBT_LOST]++;
    }
    return true;
}
