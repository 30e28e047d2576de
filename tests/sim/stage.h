/* stage.h: the world as clients and models know it: whichever broker serves now, and the time. */
#pragma once

#include "sim/history.h"
#include "sim/random.h"

enum {
    SIM_UPKEEP_MS = 4000,    /* Enough for the broker to look at the disk and sync its hint. */
    SIM_CLEANUP_MS = 120000, /* Enough for it to give back all the room that it will. */
};

/* A broker that starts must take the wall clock as it is. So the time between two moments is known
 * exactly within a run, and otherwise only between bounds. */
typedef struct {
    uint64_t slow_ms, fast_ms;
} sim_moment;

typedef struct sim_stage sim_stage;
struct sim_stage {
    sim_report *report;
    sim_random random;
    sim_history history;
    size_t segment_size;

    hf_broker *broker;   /* NULL while there is none. */
    hf_session *auditor; /* Owns nothing. NULL until the broker is ready. */
    bool stopping;
    uint64_t jump_count; /* Of the wall clock. */
    uint64_t short_ms;   /* When the disk may last have been nearly full, by the fast clock. */

    sim_moment (*now)(const sim_stage *stage);
    uint64_t (*wall_ms)(const sim_stage *stage);
    /* True when a fault would explain an unreadable message. */
    bool (*excuses_reads)(const sim_stage *stage);
    /* Brings the model up to date, and checks it against the broker. */
    void (*observe)(sim_stage *stage);
    /* Clients keep still while the time passes. */
    void (*idle)(sim_stage *stage, uint64_t duration_ms);
    /* As `idle`, but the broker sleeps through it, which costs the same however long it is. */
    void (*leap)(sim_stage *stage, uint64_t duration_ms);
};

/* The least and the most time that the broker may think has passed. */
static inline uint64_t sim_least_since(const sim_stage *stage, sim_moment then) {
    uint64_t now_ms = stage->now(stage).slow_ms;
    return now_ms - hf_min(now_ms, then.slow_ms);
}
static inline uint64_t sim_most_since(const sim_stage *stage, sim_moment then) {
    return stage->now(stage).fast_ms - then.fast_ms;
}

/* A time that a client names by the wall clock. */
typedef struct {
    uint64_t epoch_ms, jump_count;
    sim_moment moment;
} sim_cut;

static inline sim_cut sim_cut_ago(const sim_stage *stage, uint64_t age_ms) {
    sim_moment now = stage->now(stage);
    return (sim_cut){stage->wall_ms(stage) - age_ms,
                     stage->jump_count,
                     {now.slow_ms - age_ms, now.fast_ms - age_ms}};
}
/* Neither is true where the broker may think either. A moment at the cut is after it. */
static inline bool sim_is_before(const sim_stage *stage, sim_moment moment, sim_cut cut) {
    return cut.jump_count == stage->jump_count && moment.slow_ms < cut.moment.slow_ms;
}
static inline bool sim_is_after(const sim_stage *stage, sim_moment moment, sim_cut cut) {
    return cut.jump_count == stage->jump_count && moment.fast_ms >= cut.moment.fast_ms;
}

static inline void sim_see_unreadable(sim_stage *stage, const char *name) {
    sim_trace(stage->report, "%s is unreadable", name);
    SIM_REQUIRE(stage->excuses_reads(stage), "P1: %s is unreadable on a sound disk", name);
    stage->report->marks[SIM_MARK_UNREADABLE]++;
}

/* For a waiter that has woken. */
static inline void sim_require_committed(const sim_stage *stage, hf_ticket ticket) {
    SIM_REQUIRE(hf_broker_committed(stage->broker, ticket),
                "P1: a waiter woke before ticket %" PRIu64 " committed", ticket);
}

static inline bool sim_admits(const sim_stage *stage) {
    hf_waiter waiter = {0};
    hf_status status = hf_broker_admit(stage->broker, 1, &waiter);
    hf_waiter_cancel(&waiter);
    return status == HF_DONE;
}
