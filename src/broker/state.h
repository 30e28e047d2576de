/* state.h: what the broker's own files share.
 *
 * Only applying a committed record changes the fields marked "applied"; they are what a checkpoint
 * saves. The rest is this process's own: decisions not yet committed, consumers, waiters. */
#pragma once

#include "broker/broker.h"
#include "broker/matcher.h"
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
    HF_RECORD_SETTLE,
    HF_RECORD_DELIVERY_BOUND,
    HF_RECORD_POLICY_PUT,
    HF_RECORD_POLICY_DELETE,
} hf_broker_record;

enum {
    HF_FLAG_DURABLE = 1,
    HF_FLAG_AUTO_DELETE = 2,
    HF_FLAG_INTERNAL = 4,
};

enum {
    HF_DEFAULT_VHOST_ID = 1,
    HF_FIRST_FREE_ID = 16, /* Those below belong to the default virtual host and its exchanges. */
};

typedef struct {
    uint64_t id;
    hf_map queues, exchanges, policies; /* By name. */
} hf_vhost;

struct hf_session {
    hf_broker *broker;
    hf_vhost *vhost;
    uint64_t id;
    hf_list exclusive_queues;
    hf_entry entry;
};

/* A log's one shared reader, which settles messages singly. What is live in the log is unsettled:
 * either ready, or out, or in `settling`, or in a record on its way to the disk. */
typedef struct {
    hf_message_log *log;
    hf_ranges ready;
    hf_ranges settling;     /* Not yet in the journal. */
    uint64_t delivered_end; /* A ready message below this may have been delivered before. */

    /* Deliveries are not journalled: a bound is, ahead of them. */
    uint64_t bound;        /* Applied. */
    uint64_t usable_bound; /* Lower while a record that lowers the bound is on its way. */
    uint32_t bound_step;   /* How far ahead to keep it; 0 while nobody consumes. */
    bool bound_pending, bound_stalled;
    hf_link unrecorded;
} hf_cursor;

struct hf_queue {
    hf_broker *broker;
    hf_vhost *vhost;
    uint64_t id, owner; /* Applied, as is `spec`. The owner is a session's id, or 0. */
    hf_queue_spec spec;
    hf_cursor cursor;
    hf_list inbound; /* Bindings to it. */

    hf_ticket deletion; /* Not 0 once it is going. No later record may name it. */
    uint64_t routed_at; /* The last message that reached it. */
    hf_list awake;      /* Consumers, by priority and then by turn. */
    hf_list asleep;
    uint32_t consumer_count;
    bool has_exclusive_consumer;
    hf_list getters; /* Waiters. */
    hf_link active;  /* It may have something to deliver. */
    hf_link owned;   /* In its session, or among the orphans. */
    hf_entry by_name, by_id;
    uint8_t record[]; /* Its QUEUE_CREATE, which `spec` points into. */
};

struct hf_exchange {
    hf_broker *broker;
    hf_vhost *vhost;
    uint64_t id; /* Applied, as are `spec` and the bindings. */
    hf_exchange_spec spec;
    bool has_alternate;
    hf_span alternate;
    hf_matcher matcher;
    hf_list outbound, inbound;

    hf_ticket last_bind;
    uint64_t routed_at;
    hf_link unbound; /* It has just lost its last binding, and goes with it. */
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
    HF_VEC(hf_queue *) queues;
    HF_VEC(hf_exchange *) exchanges;
    hf_log_list logs;
    hf_match_scratch match;
} hf_route_scratch;

struct hf_broker {
    hf_machine machine;
    hf_store *store;

    hf_vhost vhost;
    hf_map queues, exchanges; /* By id. Applied, as are the bindings. */
    hf_map bindings;
    uint64_t next_id;
    hf_list unbound_exchanges;

    bool serving, stopping; /* Neither, during recovery. */
    hf_ticket ready_ticket;
    hf_map sessions;
    uint64_t last_session_id;
    hf_list orphans; /* Exclusive queues whose session closed while they were being made. */

    hf_list awaiting_commit; /* Waiters, by ticket. */
    hf_list awaiting_room;   /* Waiters, each with its size in place of a ticket. */
    hf_list due;             /* Waiters to wake. */
    hf_list ended;           /* Consumers to tell. */
    hf_list active;          /* Queues. */
    hf_list unrecorded;      /* Cursors. */
    uint64_t record_by_ms;

    hf_route_scratch route;
    hf_buf record; /* The payload being built. */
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
    if (id < HF_FIRST_FREE_ID || id > INT64_MAX) return false;
    broker->next_id = hf_max(broker->next_id, id + 1);
    return true;
}

static inline void hf_queue_activate(hf_queue *queue) {
    if (queue->awake.first != NULL || queue->getters.first != NULL) {
        hf_list_push(&queue->broker->active, &queue->active);
    }
}
