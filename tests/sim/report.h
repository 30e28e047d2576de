/* report.h: what a run tells: its trace, its first violation, and what it reached. */
#pragma once

#include <inttypes.h>

#include "base/base.h"

/* The cuts are in the order of hf_lane, with recovery last. */
#define SIM_MARKS(X)                                                                               \
    X(CUT_JOURNAL, "power cuts in a journal job")                                                  \
    X(CUT_READ, "power cuts in a cold read")                                                       \
    X(CUT_CHECKPOINT, "power cuts in a checkpoint")                                                \
    X(CUT_COMPACTION, "power cuts in a compaction")                                                \
    X(CUT_RECOVERY, "power cuts in recovery")                                                      \
    X(CUT_BETWEEN, "power cuts between calls")                                                     \
    X(KILL, "kills that kept the cache")                                                           \
    X(CLEAN_STOP, "clean stops")                                                                   \
    X(FAILED_SYNC, "failed syncs")                                                                 \
    X(FAILED_WRITE, "failed writes")                                                               \
    X(FAILED_READ, "failed reads")                                                                 \
    X(FAILED_OTHER, "other failed calls")                                                          \
    X(NO_ROOM, "calls refused for want of room")                                                   \
    X(SHORT_BY_GROWTH, "publishers held by the broker's own growth")                               \
    X(SHORT_BY_STRANGER, "drains while a stranger held the room")                                  \
    X(FLIP, "bit flips")                                                                           \
    X(DAMAGE_AT_OPEN, "damage reported by recovery")                                               \
    X(UNREADABLE, "messages reported unreadable")                                                  \
    X(INTERLEAVED, "jobs overtaken between two calls")                                             \
    X(SEGMENT, "segments created")                                                                 \
    X(RECYCLED, "segments recycled")                                                               \
    X(CHECKPOINT, "checkpoints")                                                                   \
    X(INDEX_MERGE, "reads by an index merge")                                                      \
    X(COMPACTION, "compactions")                                                                   \
    X(COLD_READ, "cold reads")                                                                     \
    X(PACK_READ, "cold reads from a pack")                                                         \
    X(PUBLISH, "messages published")                                                               \
    X(HUGE_PUBLISH, "messages larger than a segment")                                              \
    X(FAN_OUT, "fan-outs")                                                                         \
    X(TRANSACTION, "transactions")                                                                 \
    X(DELIVERY, "deliveries")                                                                      \
    X(REDELIVERY, "repeated deliveries")                                                           \
    X(FRESH_AFTER_STOP, "first deliveries after a clean stop")                                     \
    X(DOUBT_KEPT, "unconfirmed changes found kept")                                                \
    X(DOUBT_LOST, "unconfirmed changes found lost")                                                \
    X(PURGE, "purges")                                                                             \
    X(DECLARE_RACE, "declarations that another session won")                                       \
    X(QUEUE_GONE, "queues deleted")                                                                \
    X(EXCHANGE_GONE, "exchanges deleted")                                                          \
    X(BINDING_RECOVERED, "bindings recovered")                                                     \
    X(STRAGGLER, "old unacked messages kept while the disk was given back")

typedef enum {
#define SIM_MARK_NAME(name, text) SIM_MARK_##name,
    SIM_MARKS(SIM_MARK_NAME)
#undef SIM_MARK_NAME
    SIM_MARK_COUNT
} sim_mark;

typedef struct {
    bool tracing;
    uint64_t marks[SIM_MARK_COUNT];
} sim_report;

#define SIM_EXIT_VIOLATION 3

void sim_trace(const sim_report *report, const char *format, ...) HF_PRINTF(2);
/* Prints the broken promise and ends the process. */
_Noreturn void sim_violation(const char *format, ...) HF_PRINTF(1);
#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_violation(__VA_ARGS__))

/* False when some count is 0. */
bool sim_print_coverage(const sim_report *report);
