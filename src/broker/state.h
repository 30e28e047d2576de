/* state.h: what the broker's own files share.
 *
 * Only applying a committed record changes the fields marked "applied"; they are what a checkpoint
 * saves. The rest is this process's own: decisions not yet committed, consumers, waiters. */
#pragma once

#include "base/number_map.h"
#include "broker/broker.h"
#include "broker/filter.h"
#include "broker/matcher.h"
#include "broker/shelves.h"
#include "store/store.h"

/* docs/disk-format.md has their payloads. */
typedef enum {
    HF_RECORD_NEXT_ID = HF_RECORD_FIRST_FOREIGN,
    HF_RECORD_QUEUE_CREATE,
    HF_RECORD_QUEUE_DELETE,
    HF_RECORD_EXCHANGE_CREATE,
    HF_RECORD_EXCHANGE_DELETE,
    HF_RECORD_BIND,
    HF_RECORD_UNBIND,
    HF_RECORD_SHELVE,
    HF_RECORD_DELIVERY_BOUND,
    HF_RECORD_POLICY_PUT,
    HF_RECORD_POLICY_DELETE,
    HF_RECORD_CLOCK,
    HF_RECORD_ID,
    HF_RECORD_MEMBERS,
    HF_RECORD_NOTHING,
} hf_broker_record;

enum {
    HF_FLAG_DURABLE = 1,
    HF_FLAG_AUTO_DELETE = 2,
    HF_FLAG_INTERNAL = 4,
    HF_FLAG_DELAYED = 8, /* A delayed exchange, or the queue that holds its messages. */
};

enum {
    HF_DEFAULT_VHOST_ID = 1,
    HF_FIRST_FREE_ID = 16, /* Those below belong to the default virtual host and its exchanges. */
};

typedef struct {
    uint64_t id;
    hf_map queues, exchanges, policies; /* By name. */
    hf_ticket last_policy_change;
} hf_vhost;

struct hf_session {
    hf_broker *broker;
    hf_vhost *vhost;
    uint64_t id;
    hf_list exclusive_queues;
    hf_entry entry;
};

/* How many messages a queue handles in one way in one turn, so that it does not hold up the loop.
 */
#define HF_TURN_BUDGET ((size_t)8192)

/* A log's id is its queue's, followed by its priority. */
#define HF_PRIORITY_BITS 8
#define HF_ID_MAX (INT64_MAX >> HF_PRIORITY_BITS)

/* In a message's label: it was refused, and is stored only to be dead-lettered. The rest of the
 * label is its ordering key or, in a holder, the time it is due. */
#define HF_LABEL_DOOMED ((uint64_t)1 << 63)

typedef struct hf_key_lines hf_key_lines;

/* A log's one shared reader, which settles messages singly. Each live message is in one of the sets
 * from `ready` to `stuck`, or else settled: kept on a shelf, or on its way out. */
typedef struct {
    hf_queue *queue;
    hf_message_log *log;

    hf_shelves shelves; /* Applied, as are the next three. */
    hf_ranges revived;
    uint64_t revival_count;
    uint64_t bound; /* No message from here on has been delivered. */

    hf_ranges ready, out;
    hf_ranges waiting; /* For the end of a back-off. */
    /* Dead letters by reason or, in a holder's first, what is due. Stuck ones met an obstacle. */
    hf_ranges moving[HF_DEATH_REASON_COUNT], stuck[HF_DEATH_REASON_COUNT];

    hf_ranges repeats;   /* May have been delivered before. */
    hf_shelves failures; /* As decided, which is ahead of `shelves`. */
    hf_shelves staged;   /* Not yet in the journal. */
    hf_link unrecorded;

    hf_ranges overdue; /* Their own time to live is over. */
    bool overdue_changed;
    uint64_t mortal_from; /* Below this, nothing that could expire is ready or waiting. */
    uint64_t graced_from; /* From here on they are just committed, and have not been offered. */

    /* While the queue has a limit on bytes: the size of what is ready, but for `uncounted`. */
    uint64_t ready_bytes;
    hf_ranges uncounted;
    uint64_t counting_end; /* Of the run that is half counted, or 0. */

    hf_key_lines *lines; /* Made on first use, where the queue has an ordering key. */

    uint64_t reached;      /* After the furthest message that may have been delivered. */
    uint64_t usable_bound; /* Lower than `bound` while a record that lowers it is on its way. */
    uint32_t bound_step;   /* How far ahead to keep it; 0 while nobody consumes. */
    bool bound_pending, bound_stalled;
} hf_cursor;

typedef struct {
    uint64_t count, bytes;
} hf_amount;

typedef struct {
    hf_waiter waiter;
    HF_VEC(uint64_t) due; /* A holder's due offsets, in the order of their times, */
    size_t due_taken;     /* from this one on. */
    uint64_t retry_at_ms, topology_seen;
    uint64_t refill_at_ms, refill_pause_ms; /* For trying only the oldest stuck ones. */
    uint64_t refused_by;                    /* The id of a full queue that holds some up, or 0. */
    bool cramped;                           /* At the last try, the disk had no room. */
    bool worth_retrying;                    /* An obstacle may go with no change of topology. */
    bool retrying, progressed;              /* Stuck ones are being tried, and some have moved. */
    bool warned;
} hf_mover;

struct hf_queue {
    hf_broker *broker;
    hf_vhost *vhost;
    uint64_t id, owner; /* Applied, as is `spec`. The owner is a session's id, or 0. */
    hf_queue_spec spec;
    bool is_holder; /* It has the id and the pending messages of a delayed exchange, and no name. */
    hf_list inbound;             /* Bindings to it. */
    HF_VEC(hf_cursor *) cursors; /* Highest priority first; the last is always priority 0. */

    hf_rules rules;
    hf_span policy;
    uint64_t key_tag; /* Tells this ordering key's labels from others'; 0 without one. */
    bool screens;     /* A publish needs more than an append. */
    bool sheds;       /* It has a limit or a time to live. */
    bool counts_bytes;

    hf_ticket deletion; /* Not 0 once it is going. No later record may name it. */
    bool leaving;       /* It is to be deleted as soon as its dead letters have left. */
    hf_ticket shelving; /* The last record that took messages off the shelves that keep them. */
    hf_waiter keeper;   /* Waits for that record. */
    uint64_t routed_at; /* The last message that reached it. */
    hf_amount incoming; /* Published, and not yet committed. */
    hf_amount on_trial; /* In the transaction that is being checked, */
    uint64_t trial;     /* if it has this number. */
    uint64_t last_commit, last_commit_first; /* Of a stream: the index, and its first offset. */
    hf_mover mover;

    hf_list consumers;              /* In the order they came. Each is in one of the next three. */
    hf_list awake, asleep, standby; /* The awake ones by priority, and then by turn. */
    hf_consumer *single;            /* The active one, where there is only one. */
    uint32_t consumer_count;
    uint64_t urgent_streak; /* Deliveries of high priority since the last normal one. */
    bool has_exclusive_consumer, handing_over;

    bool untended; /* It has yet to act on its rules, so what it would show is out of date. */
    uint64_t used_ms, alarm_ms, unreadable_until_ms;
    hf_list waiters; /* Woken after its next turn. */
    hf_link active;  /* It may have something to do. */
    hf_link owned;   /* In its session, or among the orphans. */
    hf_entry by_name, by_id;
    uint8_t record[]; /* Its QUEUE_CREATE, which `spec` points into. */
};

struct hf_exchange {
    hf_broker *broker;
    hf_vhost *vhost;
    uint64_t id; /* Applied, as are `spec` and the bindings. */
    hf_exchange_spec spec;
    hf_rules rules;
    hf_queue *holder; /* When it is delayed. */
    hf_matcher matcher;
    hf_list outbound, inbound;

    hf_ticket last_bind;
    uint64_t routed_at;
    hf_exchange *gate; /* On that message's way here. */
    hf_link unbound;   /* It has just lost its last binding, and goes with it. */
    hf_entry by_name, by_id;
    uint8_t record[]; /* Its EXCHANGE_CREATE, which `spec` points into. */
};

typedef struct {
    hf_exchange *source;
    hf_queue *queue; /* The destination is this or, when NULL, `exchange`. */
    hf_exchange *exchange;
    hf_pattern pattern;
    hf_link outbound, inbound;
    hf_entry entry; /* By its record. */
    size_t record_size;
    uint8_t record[];
} hf_binding;

typedef struct {
    uint64_t message_number;
    HF_VEC(hf_target) targets;
    HF_VEC(hf_exchange *) exchanges;
    hf_match_scratch match;
} hf_route_scratch;

/* A deduplication id, hashed with the queue or exchange that it counts in. */
typedef struct {
    uint64_t high, low;
} hf_id;

typedef struct {
    hf_id id;
    uint64_t window_ms;
    bool of_gate;
} hf_new_id;

typedef struct {
    HF_VEC(hf_destination) destinations;
    HF_VEC(hf_new_id) ids;
    hf_id last_gate_id;
    hf_buf keys, notes;
    uint64_t trial;
} hf_publish_scratch;

typedef struct {
    HF_VEC(hf_span) keys;
    hf_buf key_list, deaths, notes;
} hf_move_scratch;

/* See time.h. */
typedef struct {
    uint64_t applied_ms;     /* Applied: the latest time in any record. */
    int64_t applied_skew_us; /* Applied: our time less the wall's. */
    hf_clock *clock;
    bool running;       /* It has led or heard a leader, which has set `offset_us`: */
    uint64_t offset_us; /* our time less the monotonic one. */
    int64_t skew_us;
    uint64_t recorded_ms;
} hf_time;

/* See timers.h. */
typedef struct {
    hf_keys heap;
    hf_key horizon; /* All rows up to this one are in the heap, or have fired. */
    hf_key cut;     /* While a lookup runs: the heap has all newer rows up to this one. */
    hf_lookup lookup;
    bool has_missed; /* Some rows could not be read, */
    hf_key missed;   /* all of them after this one. */
    hf_lookup probe; /* Tries those again. */
    uint64_t probe_at_ms;
} hf_timers;

/* See ids.h. */
typedef struct {
    hf_number_map uncommitted;
    hf_filter filter, next_filter;
    uint64_t count, next_count; /* Ids that each filter has, or should have. */
    hf_lookup rebuild;
    HF_VEC(hf_id) since_rebuild;
    uint64_t rebuild_from_ms;
    hf_map verdicts; /* Of recent lookups, oldest first. */
    size_t lookup_count;
} hf_ids;

struct hf_broker {
    hf_machine machine;
    hf_store *store;
    hf_codec *codecs[HF_ENCODING_COUNT];
    size_t row_budget; /* The measure for all that we hold in memory of a table. */

    hf_vhost vhost;
    hf_map queues, exchanges; /* By id. Applied, as are the bindings. */
    hf_map bindings;
    uint64_t next_id;
    hf_list unbound_exchanges;
    uint64_t topology_version;
    hf_buf members; /* Applied. */

    uint64_t now_ms, next_tick_ms;
    hf_time time;
    hf_timers timers;
    hf_keys alarms;
    hf_ids ids;

    bool serving, stopping; /* Neither, during recovery or on a follower. */
    uint64_t lease_end_ms;
    hf_ticket ready_ticket;
    hf_map sessions;
    uint64_t last_session_id;
    hf_list orphans; /* Queues whose session or exchange is gone. */

    hf_list awaiting_commit; /* Waiters, by ticket. */
    hf_list awaiting_room;   /* Waiters, each with its size in place of a ticket. */
    hf_list due;             /* Waiters to wake. */
    hf_list ended;           /* Consumers to tell. */
    hf_list active;          /* Queues. */
    hf_list unrecorded;      /* Cursors. */
    uint64_t record_by_ms;

    bool offering;
    hf_ranges taken_unacknowledged; /* Of the run that is being offered. */

    hf_route_scratch route;
    hf_publish_scratch publish;
    hf_move_scratch move;
    hf_buf record;  /* The payload being built. */
    hf_buf records; /* Those that are to commit together. */
    hf_stats stats;
};

/* Empties and returns the buffer in which to build a record's payload. */
static inline hf_buf *hf_record_start(hf_broker *broker) {
    broker->record.size = 0;
    return &broker->record;
}
static inline hf_ticket hf_record_propose(hf_broker *broker, hf_broker_record type) {
    return hf_store_add_record(broker->store, (uint8_t)type, hf_buf_span(&broker->record));
}
static inline void hf_record_save(hf_broker *broker, hf_broker_record type, hf_buf *records) {
    hf_record_add(records, (uint8_t)type, hf_buf_span(&broker->record));
}

static inline hf_vhost *hf_vhost_by_id(hf_broker *broker, uint64_t id) {
    return id == broker->vhost.id ? &broker->vhost : NULL;
}
static inline hf_queue *hf_queue_by_id(const hf_broker *broker, uint64_t id) {
    hf_entry *entry = hf_map_find(&broker->queues, hf_key_of(&id));
    return entry == NULL ? NULL : HF_CONTAINER(entry, hf_queue, by_id);
}
static inline hf_queue *hf_queue_by_name(const hf_vhost *vhost, hf_span name) {
    hf_entry *entry = hf_map_find(&vhost->queues, name);
    return entry == NULL ? NULL : HF_CONTAINER(entry, hf_queue, by_name);
}
static inline hf_exchange *hf_exchange_by_id(const hf_broker *broker, uint64_t id) {
    hf_entry *entry = hf_map_find(&broker->exchanges, hf_key_of(&id));
    return entry == NULL ? NULL : HF_CONTAINER(entry, hf_exchange, by_id);
}
static inline hf_exchange *hf_exchange_by_name(const hf_vhost *vhost, hf_span name) {
    hf_entry *entry = hf_map_find(&vhost->exchanges, name);
    return entry == NULL ? NULL : HF_CONTAINER(entry, hf_exchange, by_name);
}

/* Notes the id in a create record. False when it cannot be one of ours. */
static inline bool hf_broker_take_id(hf_broker *broker, uint64_t id) {
    if (id < HF_FIRST_FREE_ID || id > HF_ID_MAX) return false;
    broker->next_id = hf_max(broker->next_id, id + 1);
    return true;
}

static inline hf_codec *hf_codec_of(const hf_broker *broker, const hf_message *message) {
    return broker->codecs[message->encoding];
}

#define HF_CURSORS_EACH(cursor, queue)                                                             \
    for (hf_cursor **cursor##_at = (queue)->cursors.items, *cursor = NULL;                         \
         cursor##_at < (queue)->cursors.items + (queue)->cursors.count &&                          \
         ((cursor) = *cursor##_at, true);                                                          \
         cursor##_at++)

static inline hf_cursor *hf_queue_base_cursor(const hf_queue *queue) {
    return queue->cursors.items[queue->cursors.count - 1];
}
static inline bool hf_queue_is_stream(const hf_queue *queue) {
    return queue->rules.subject == HF_ON_STREAM;
}
static inline bool hf_queue_going(const hf_queue *queue) {
    return queue->deletion != 0 || queue->leaving;
}

/* Past its lease, another broker may be delivering the same messages. */
static inline bool hf_broker_may_deliver(const hf_broker *broker) {
    return !broker->stopping && broker->now_ms < broker->lease_end_ms;
}

/* Gives it a turn. */
static inline void hf_queue_activate(hf_queue *queue) {
    hf_list_push(&queue->broker->active, &queue->active);
}
/* The same, and nobody sees the queue before it has had it. */
static inline void hf_queue_unsettle(hf_queue *queue) {
    queue->untended = true;
    hf_queue_activate(queue);
}
