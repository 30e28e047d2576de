/* report.h: what a run tells: its trace, its first violation, and what it reached. */
#pragma once

#include <inttypes.h>

#include "base/base.h"

/* The reads and merges of index files are in the order of hf_table. */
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
    X(SHORT_BY_GROWTH, "moments with the disk short by the broker's own growth")                   \
    X(SHORT_BY_STRANGER, "drains while a stranger held the room")                                  \
    X(FLIP, "bit flips")                                                                           \
    X(DAMAGE_AT_OPEN, "damage reported by recovery")                                               \
    X(UNREADABLE, "messages reported unreadable")                                                  \
    X(JUMP_AHEAD, "jumps of the clock ahead")                                                      \
    X(JUMP_BACK, "jumps of the clock back")                                                        \
    X(INTERLEAVED, "jobs overtaken between two calls")                                             \
    X(SEGMENT, "segments created")                                                                 \
    X(RECYCLED, "segments recycled")                                                               \
    X(CHECKPOINT, "checkpoints")                                                                   \
    X(PAGED_OFFSETS, "reads of offsets from an index file")                                        \
    X(PAGED_TIMERS, "reads of timers from an index file")                                          \
    X(PAGED_LABELS, "reads of key lines from an index file")                                       \
    X(PAGED_IDS, "reads of ids from an index file")                                                \
    X(MERGED_OFFSETS, "reads by a merge of offsets")                                               \
    X(MERGED_TIMERS, "reads by a merge of timers")                                                 \
    X(MERGED_LABELS, "reads by a merge of key lines")                                              \
    X(MERGED_IDS, "reads by a merge of ids")                                                       \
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
    X(STRAGGLER, "old unacked messages kept while the disk was given back")                        \
    X(EXPIRED, "dead letters that had expired")                                                    \
    X(REJECTED, "dead letters that were rejected")                                                 \
    X(OVERFLOWED, "dead letters that were over a limit")                                           \
    X(POISONED, "dead letters past their delivery limit")                                          \
    X(PARKED, "messages parked")                                                                   \
    X(DIED_AGAIN, "deaths counted twice or more")                                                  \
    X(CYCLE, "cycles cut")                                                                         \
    X(STUCK, "rests with dead letters that could not move")                                        \
    X(STUCK_AT_START, "dead letters recovered on their way")                                       \
    X(REFUSED, "publishes refused by a full queue")                                                \
    X(REFUSED_TRANSACTION, "transactions refused by a full queue")                                 \
    X(PUSHED_OUT, "messages that a limit had to push out")                                         \
    X(OUTLIVED, "messages that had to have expired")                                               \
    X(OVERTOOK, "deliveries that overtook by priority")                                            \
    X(HANDOVER, "changes of the single active consumer")                                           \
    X(BACKED_OFF, "retries after a back-off")                                                      \
    X(BACKED_OFF_OVER_START, "back-offs that spanned a restart")                                   \
    X(DELAYED, "delayed messages delivered")                                                       \
    X(DELAYED_OVER_START, "delays that spanned a restart")                                         \
    X(CANCELLED, "delayed messages cancelled")                                                     \
    X(DUPLICATE, "duplicates")                                                                     \
    X(DUPLICATE_AFTER_START, "duplicates of an earlier run's message")                             \
    X(DUPLICATE_IN_TRANSACTION, "duplicates in transactions")                                      \
    X(ID_REUSED, "ids stored again")                                                               \
    X(PAST_STUCK_KEY, "deliveries past another key that was stuck")                                \
    X(REWOUND, "messages that a rewind had to bring back")                                         \
    X(RESTORED, "expired messages that had to be restored")                                        \
    X(SKIPPED, "messages skipped")                                                                 \
    X(POLICY, "changes of rules by a policy")                                                      \
    X(QUEUE_EXPIRED, "queues expired")                                                             \
    X(STREAM_READ, "stream deliveries")                                                            \
    X(STREAM_SOUGHT, "stream readers that began at a time or an offset")                           \
    X(STREAM_TRIMMED, "stream messages that retention had to drop")

#define SIM_CLUSTER_MARKS(X)                                                                       \
    X(CUT_COPY, "power cuts in a copy")                                                            \
    X(CUT_INSTALL, "ends of the process while copied files were put in place")                     \
    X(BLACKOUT, "ends of all processes at once")                                                   \
    X(NODE_STOP, "graceful stops")                                                                 \
    X(PAUSE, "pauses")                                                                             \
    X(HANG, "hanging disks")                                                                       \
    X(CROWDED, "full disks")                                                                       \
    X(PARTITION, "partitions")                                                                     \
    X(ONE_WAY, "one-way partitions")                                                               \
    X(RESET, "resets")                                                                             \
    X(LATE, "deliveries over a second late")                                                       \
    X(NODE_JUMP, "jumps of one node's clock")                                                      \
    X(WIPE, "wiped folders")                                                                       \
    X(RUINED, "folders that could not be recovered")                                               \
    X(REPAIRED, "damaged nodes repaired from a peer")                                              \
    X(FAIL_OVER, "changes of the serving node")                                                    \
    X(USURPED, "nodes that served on after another had begun")                                     \
    X(TRANSFER, "transfers of leadership asked for")                                               \
    X(ADDED, "members added")                                                                      \
    X(REMOVED, "members removed")                                                                  \
    X(GROWN, "clusters founded on a single node's data")                                           \
    X(JOURNAL_CUT, "journal cuts")                                                                 \
    X(JOURNAL_CUT_ACROSS, "journal cuts that crossed segments")                                    \
    X(CATCH_UP, "reads of the journal for a follower")                                             \
    X(COPIED, "copies put in place")                                                               \
    X(COPIED_BEHIND, "copies for a member that was behind")                                        \
    X(PARTS, "entries that came in several parts")                                                 \
    X(COMPARED, "comparisons of all members' state")

typedef enum {
#define SIM_MARK_NAME(name, text) SIM_MARK_##name,
    SIM_MARKS(SIM_MARK_NAME)
    SIM_CLUSTER_MARKS(SIM_MARK_NAME)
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

/* Of a single node, or of what only a cluster has. False when some count is 0. */
bool sim_print_coverage(const sim_report *report, bool of_cluster);
