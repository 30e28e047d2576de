/* broker.h: queues, exchanges and consumers, free of any protocol. Call from the loop thread only.
 *
 * A call that changes something durable decides the outcome and appends it to the journal. The
 * change is applied, and so seen, once its entry is committed. Callbacks run only from
 * hf_broker_turn, and may call anything here unless they say otherwise.
 *
 * hf_queue and hf_exchange pointers hold until the caller returns to the loop; keep an id. */
#pragma once

#include "broker/codec.h"
#include "broker/notes.h"
#include "broker/rules.h"
#include "io/clock.h"
#include "store/message.h"
#include "store/options.h"

typedef struct hf_broker hf_broker;
typedef struct hf_session hf_session;
typedef struct hf_queue hf_queue;
typedef struct hf_exchange hf_exchange;
typedef struct hf_transaction hf_transaction;

typedef enum {
    HF_DONE,
    HF_AGAIN, /* Nothing to tell yet. The waiter is armed: call again when it wakes. */
    HF_NOT_FOUND,
    HF_LOCKED, /* The queue is exclusive to another session. */
    HF_IN_USE, /* It has consumers or bindings, or an exclusive consumer is in the way. */
    HF_NOT_EMPTY,
    HF_EMPTY,
    HF_FULL,       /* A queue at its limit refused the message. */
    HF_UNREADABLE, /* The next message is damaged or cannot be read; the log has the place. */
} hf_status;

/* ---- Life cycle ---- */

/* Recovers the folder, or starts an empty one. Blocks on the disk and submits no job, so it may
 * run on any thread. NULL on failure. */
hf_broker *hf_broker_open(const hf_store_options *options, hf_clock *clock, hf_error *error);
/* Borrows `codec`. Set one for each encoding before the first turn. */
void hf_broker_set_codec(hf_broker *broker, hf_encoding encoding, hf_codec *codec);
/* Frees it, writing nothing. Sessions must be closed and no job may be unfinished. Accepts NULL. */
void hf_broker_close(hf_broker *broker);

/* Call when input has arrived, before acting on it, so that no timer it sets can fire early. */
void hf_broker_read_clock(hf_broker *broker);

/* Does all that is due: wakes waiters, delivers, starts writes. Call it once per turn of the loop,
 * after input and finished jobs, with a monotonic time. Returns the time by which to call it again
 * even if nothing happens, which may be `now_ms`. */
uint64_t hf_broker_turn(hf_broker *broker, uint64_t now_ms);

/* True once what the last run left behind (transient queues and exchanges) is gone, until a stop
 * or failure. Open no session before. */
bool hf_broker_ready(const hf_broker *broker);
/* Not NULL once a write or sync has failed. Nothing is confirmed after that: end the process. */
const hf_error *hf_broker_failure(const hf_broker *broker);

/* From here on nothing is delivered or auto-deleted. Close the sessions next, and go on turning
 * until hf_broker_stopped: all is on disk, or the disk is full or failed, and no job runs. */
void hf_broker_stop(hf_broker *broker);
bool hf_broker_stopped(const hf_broker *broker);

/* The nodes that hold all of its data; 1 for a single node. */
size_t hf_broker_member_count(const hf_broker *broker);

/* ---- Waiting ---- */

/* Names a journal entry. Tickets commit in order, and 0 is always committed. */
typedef uint64_t hf_ticket;

/* Embedded in its owner, zeroed but for `wake`. It wakes once for each time it is armed. */
typedef struct hf_waiter hf_waiter;
struct hf_waiter {
    void (*wake)(hf_waiter *waiter);
    hf_link link;
    hf_ticket ticket;
};

static inline bool hf_waiter_armed(const hf_waiter *waiter) {
    return waiter->link.list != NULL;
}
/* Needed before freeing an armed waiter; harmless otherwise. */
static inline void hf_waiter_cancel(hf_waiter *waiter) {
    hf_list_remove(&waiter->link);
}

/* HF_DONE when `ticket` is committed and applied, else HF_AGAIN. */
hf_status hf_broker_await(hf_broker *broker, hf_ticket ticket, hf_waiter *waiter);
bool hf_broker_committed(const hf_broker *broker, hf_ticket ticket);

/* Ask before each publish or commit of `size` bytes. HF_AGAIN while the disk is behind or short. */
hf_status hf_broker_admit(hf_broker *broker, size_t size, hf_waiter *waiter);
/* True while publishers wait because the disk is nearly full. */
bool hf_broker_disk_short(const hf_broker *broker);

/* ---- Sessions: one client's connection to one virtual host ---- */

/* Who may log in: `guest` with password `guest`, from loopback. */
bool hf_broker_authenticate(const hf_broker *broker, hf_span user, hf_span password,
                            bool from_loopback);

/* NULL when there is no such virtual host. */
hf_session *hf_session_open(hf_broker *broker, hf_span vhost);
/* Deletes its exclusive queues. Detach its consumers and requeue its deliveries first. */
void hf_session_close(hf_session *session);

/* ---- Topology. Names and keys have at most 255 bytes; arguments are attributes. ---- */

typedef struct {
    hf_span name;
    bool durable, exclusive, auto_delete;
    hf_span arguments;
} hf_queue_spec;

typedef struct {
    uint64_t id; /* Never used again for another queue. */
    hf_queue_spec spec;
    const hf_rules *rules;
    hf_span policy; /* The name of the one that applies, or empty. */
    uint64_t ready_count, consumer_count;
    uint64_t out_count;      /* With consumers. */
    uint64_t retrying_count; /* Waiting out a back-off. */
    uint64_t dead_count;     /* Dead letters that have not reached their target yet. */
    uint64_t kept_count;     /* Settled, and kept for replay; */
    uint64_t expired_count;  /* of those, the ones that can be restored as expired. */
} hf_queue_info;

/* HF_DONE, HF_NOT_FOUND, HF_LOCKED (which also sets `*queue`), or HF_AGAIN while it is going or
 * has yet to act on its rules. */
hf_status hf_queue_find(hf_session *session, hf_span name, hf_waiter *waiter, hf_queue **queue);
hf_queue_info hf_queue_describe(const hf_queue *queue);
/* A declare counts as use, and postpones the queue's expiry. */
void hf_queue_touch(hf_queue *queue);
/* For a name that was not found. Always HF_AGAIN: look again then, and compare what is there, since
 * another session may have been first. */
hf_status hf_queue_create(hf_session *session, const hf_queue_spec *spec, hf_waiter *waiter);

typedef struct {
    hf_ticket ticket; /* Answer once this is committed. */
    uint64_t count;   /* Ready messages that went. */
} hf_removal;

/* HF_DONE, HF_IN_USE, HF_NOT_EMPTY, or HF_AGAIN while its dead letters are on their way out. */
hf_status hf_queue_delete(hf_queue *queue, bool if_unused, bool if_empty, hf_waiter *waiter,
                          hf_removal *removal);
/* Drops what is ready, retrying or dead, and leaves what is out with consumers. Not for streams. */
hf_removal hf_queue_purge(hf_queue *queue);

typedef enum {
    HF_EXCHANGE_DIRECT,
    HF_EXCHANGE_FANOUT,
    HF_EXCHANGE_TOPIC,
    HF_EXCHANGE_HEADERS,
    HF_EXCHANGE_HASH, /* One destination per key. A binding's key is its weight, in decimal. */
    HF_EXCHANGE_DEDUPLICATING, /* Fanout, once per id. */
    HF_EXCHANGE_TYPE_COUNT,
} hf_exchange_type;

typedef struct {
    hf_span name;
    hf_exchange_type type;
    bool durable, auto_delete, internal;
    bool delayed; /* It holds a message that asks for a delay, and then routes it by `type`. */
    hf_span arguments;
} hf_exchange_spec;

/* NULL when there is none. Each virtual host has the default exchange, named "", and amq.direct,
 * amq.fanout, amq.topic, amq.headers and amq.match. Never delete those, nor bind the default. */
hf_exchange *hf_exchange_find(hf_session *session, hf_span name);
const hf_exchange_spec *hf_exchange_describe(const hf_exchange *exchange);
/* As hf_queue_create. */
hf_status hf_exchange_create(hf_session *session, const hf_exchange_spec *spec, hf_waiter *waiter);
/* HF_DONE (answer once `*ticket` is committed), HF_IN_USE or HF_AGAIN. */
hf_status hf_exchange_delete(hf_exchange *exchange, bool if_unused, hf_waiter *waiter,
                             hf_ticket *ticket);

typedef struct {
    hf_exchange *source;
    hf_queue *queue; /* The destination is this or, when NULL, `exchange`. */
    hf_exchange *exchange;
    hf_span key;
    hf_span arguments; /* On a headers exchange: what to match, and how (the text `x-match`). */
} hf_binding_spec;

/* HF_DONE once the binding is there, else HF_AGAIN: find both ends anew, and call again. */
hf_status hf_bind(const hf_binding_spec *spec, hf_waiter *waiter);
/* Answer once the ticket is committed. A missing binding is no failure. */
hf_ticket hf_unbind(const hf_binding_spec *spec);

/* ---- Publishing ---- */

typedef struct {
    hf_message message;  /* Without notes. */
    const hf_span *keys; /* At least one; the first is the message's own. */
    size_t key_count;
    size_t hidden_key_count; /* The last so many route, and are never shown. */
    uint64_t ttl_ms;         /* In each queue; HF_NEVER when it has none. */
} hf_publication;

typedef struct {
    hf_queue *queue;
    hf_exchange *gate; /* The deduplicating exchange on the way there, or NULL. */
} hf_target;

/* Each queue once. Holds until the next hf_route or hf_broker_turn. */
typedef struct {
    const hf_target *items;
    size_t count;
} hf_targets;

/* A delayed exchange that will hold the message counts as a target. */
hf_targets hf_route(hf_exchange *exchange, const hf_publication *publication);
/* Copies the message, once, for all targets; with none, counts it as unroutable.
 *   HF_DONE   Confirm it when `*ticket` is committed. A duplicate is confirmed too.
 *   HF_FULL   Refuse it when `*ticket` is committed. The other queues keep their copy.
 *   HF_AGAIN  Nothing has happened: route and publish it anew.
 * Tickets never go down from one publish to the next. */
hf_status hf_publish(hf_broker *broker, hf_targets targets, const hf_publication *publication,
                     hf_waiter *waiter, hf_ticket *ticket);

/* ---- Consuming ---- */

/* A message is out from its delivery until it is settled or requeued, once, by log and offset.
 * A queue has a log for each priority. A stream's messages stay, whatever the outcome. */
typedef struct {
    uint64_t log_id, offset;
    bool redelivered;
    uint32_t failure_count; /* Earlier deliveries that came back, where the queue counts them. */
    hf_message message;     /* Borrowed until the next call to the broker. */
} hf_delivery;

typedef enum {
    HF_FROM_NEXT,
    HF_FROM_FIRST,
    HF_FROM_LAST,   /* The messages that were committed last, together. */
    HF_FROM_OFFSET, /* Or the nearest there is. */
    HF_FROM_TIME,   /* Milliseconds since the epoch. */
    HF_FROM_AGE,    /* Milliseconds ago. */
} hf_start_kind;

/* A search for the first offset stored at or after a time: it lies from `low` to `high`. */
typedef struct {
    uint64_t time_ms, low, high;
} hf_time_search;

/* Embedded in its owner, zeroed but for the first group of fields. */
typedef struct hf_consumer hf_consumer;
struct hf_consumer {
    /* Takes the delivery, or returns false and gets no more offers until hf_consumer_wake. The only
     * broker call allowed inside is hf_settle, for a consumer that does not acknowledge. */
    bool (*offer)(hf_consumer *consumer, const hf_delivery *delivery);
    /* The broker has detached it: HF_NOT_FOUND when the queue is gone, or HF_UNREADABLE. */
    void (*ended)(hf_consumer *consumer, hf_status why);
    int64_t priority;
    bool exclusive;
    hf_start_kind start_kind; /* On a stream. */
    uint64_t start;

    hf_queue *queue;
    hf_link link, attached;
    hf_time_search position; /* On a stream, `low` is the next offset once `high` is no more. */
    hf_status end;
};

/* HF_DONE or HF_IN_USE. Offers start with the next turn. */
hf_status hf_consumer_attach(hf_consumer *consumer, hf_queue *queue);
/* No callback follows. Harmless when it has ended. Its deliveries stay out. An auto-delete queue
 * goes with its last consumer; the ticket commits when that is done. */
hf_ticket hf_consumer_detach(hf_consumer *consumer);
/* It has room again. Cheap, and harmless when it is awake or has ended. */
void hf_consumer_wake(hf_consumer *consumer);

/* Takes one message without a consumer: HF_DONE, HF_EMPTY, HF_AGAIN or HF_UNREADABLE. Not for
 * streams. */
hf_status hf_queue_get(hf_queue *queue, hf_waiter *waiter, hf_delivery *delivery);

/* Consecutive messages of one log that are out. The queue may have gone since. */
typedef struct {
    uint64_t log_id, offset, count;
} hf_held;

typedef enum {
    HF_ACCEPT,  /* Done with. */
    HF_REJECT,  /* Dead-lettered, or else dropped and counted. */
    HF_REQUEUE, /* Back to its place, by the queue's rules for retries, marked redelivered. */
} hf_outcome;

/* Nobody waits for this, so it rides with the next write, or one a few milliseconds later. */
void hf_settle(hf_broker *broker, hf_held held, hf_outcome outcome);
/* A ticket that covers all that was published or settled so far. */
hf_ticket hf_broker_barrier(hf_broker *broker);

/* ---- Transactions: publishes and settlements that take effect together or not at all ---- */

hf_transaction *hf_transaction_create(hf_broker *broker);
/* Forgets what it holds; those deliveries are still out. Accepts NULL. */
void hf_transaction_destroy(hf_transaction *transaction);
void hf_transaction_publish(hf_transaction *transaction, hf_targets targets,
                            const hf_publication *publication);
void hf_transaction_settle(hf_transaction *transaction, hf_held held, hf_outcome outcome);
/* Bytes held, and at least what a commit writes. Keep it within HF_TRANSACTION_SIZE_MAX; the one
 * publish or settlement that passes the limit does no harm if no commit follows. */
size_t hf_transaction_size(const hf_transaction *transaction);
#define HF_TRANSACTION_SIZE_MAX (128 * HF_MIB)
/* HF_DONE leaves it empty, for the next one: answer once `*ticket` is committed. After HF_AGAIN, or
 * HF_FULL when some queue would pass its limit, nothing has happened. */
hf_status hf_transaction_commit(hf_transaction *transaction, hf_waiter *waiter, hf_ticket *ticket);
void hf_transaction_rollback(hf_transaction *transaction);

/* ---- Counters, since the process started ---- */

typedef enum {
    HF_DROP_UNROUTABLE,
    HF_DROP_REJECTED,
    HF_DROP_PURGED,
    HF_DROP_QUEUE_DELETED,
    HF_DROP_REPLY_UNDELIVERABLE, /* A direct reply whose requester is gone or not reading. */
    HF_DROP_EXPIRED,
    HF_DROP_OVERFLOW,
    HF_DROP_REFUSED, /* By a full queue; a publisher in confirm mode is told. */
    HF_DROP_DUPLICATE,
    HF_DROP_CYCLE,
    HF_DROP_RETENTION,
    HF_DROP_SKIPPED,
    HF_DROP_CANCELLED,
    HF_DROP_REASON_COUNT,
} hf_drop_reason;

typedef struct {
    uint64_t published, delivered, accepted, dead_lettered, parked;
    uint64_t dropped[HF_DROP_REASON_COUNT];
    uint64_t session_count, queue_count;
    uint64_t ready_count, stored_count; /* Stored: in any state, those kept for replay too. */
    uint64_t delayed_count, dead_count; /* Waiting for their time, and for their target. */
    uint64_t sync_count, checkpoint_count, compaction_count, cold_read_count, damage_count;
    uint64_t file_bytes, disk_available;
    bool disk_short;
} hf_stats;

hf_stats hf_broker_stats(const hf_broker *broker);
/* For what a protocol drops without the broker seeing it. */
void hf_broker_count_drop(hf_broker *broker, hf_drop_reason reason);
