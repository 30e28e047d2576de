/* history.h: which changes the broker must have kept. Changes commit in order, so a crash keeps a
 * prefix of a run's changes. Where that prefix ends is learnt from what the broker shows later,
 * and all that it shows must agree: that is the check of order and of atomicity. */
#pragma once

#include "broker/broker.h"
#include "sim/report.h"

/* Zeroed, it is no change. */
typedef struct {
    uint32_t run, number;
    bool loose; /* It has no ticket, and is only sure once a later barrier commits. */
} sim_change;

typedef enum {
    SIM_UNDECIDED,
    SIM_KEPT,
    SIM_LOST,
} sim_fate;

typedef struct {
    uint32_t kept_through, lost_from, barrier;
} sim_run;

typedef struct {
    hf_ticket ticket;
    bool barrier;
} sim_ticketed;

/* Starts zeroed but for `report`. Runs are numbered from 1. */
typedef struct {
    sim_report *report;
    HF_VEC(sim_run) runs;
    HF_VEC(sim_ticketed) tickets; /* Of this run's changes. */
    uint32_t polled;              /* So many of them have committed. */
    uint32_t last_crashed_run;
    /* What is transient, and from before the first of these, must have gone. From before the
     * second, it may have. */
    uint32_t last_cold_run, last_cool_run;
} sim_history;

void sim_history_free(sim_history *history);
void sim_history_begin_run(sim_history *history);
/* A clean stop keeps everything. */
void sim_history_end_run(sim_history *history, bool clean);
static inline uint32_t sim_history_run(const sim_history *history) {
    return (uint32_t)history->runs.count;
}

sim_change sim_history_add(sim_history *history, hf_ticket ticket);
sim_change sim_history_add_loose(const sim_history *history);
void sim_history_add_barrier(sim_history *history, hf_ticket ticket);
/* Takes note of commits. Returns the first ticket that is still open, or 0. */
hf_ticket sim_history_poll(sim_history *history, const hf_broker *broker);

static inline bool sim_happened(sim_change change) {
    return change.run != 0;
}
static inline bool sim_in_this_run(const sim_history *history, sim_change change) {
    return change.run == sim_history_run(history);
}
/* No change counts as a lost one. */
sim_fate sim_fate_of(const sim_history *history, sim_change change);
static inline bool sim_is_open(const sim_history *history, sim_change change) {
    return sim_in_this_run(history, change) && sim_fate_of(history, change) == SIM_UNDECIDED;
}
/* Takes note of what the broker showed. False when that contradicts what is known. */
bool sim_history_learn(sim_history *history, sim_change change, sim_fate fate);
