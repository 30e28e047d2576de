/* broker.c: opening, turning and stopping. */
#include "broker/alarms.h"
#include "broker/consumers.h"
#include "broker/cursor.h"
#include "broker/exchange.h"
#include "broker/ids.h"
#include "broker/machine.h"
#include "broker/offline.h"
#include "broker/publish.h"
#include "broker/queue.h"
#include "broker/tending.h"
#include "broker/time.h"
#include "broker/timers.h"
#include "broker/waiting.h"

/* How long settlements wait for a write to ride with. Each write takes a block, so on a short disk
 * they wait longer. */
enum {
    RECORD_DELAY_MS = 4,
    RECORD_DELAY_SHORT_DISK_MS = 50,
    TICK_MS = 1000,
};

hf_broker *hf_broker_create(const hf_store_options *options) {
    hf_broker *broker = hf_alloc(sizeof *broker);
    broker->machine = hf_broker_machine();
    broker->store = hf_store_create(options, &broker->machine);
    broker->row_budget = options->sizes.checkpoint_rows;
    broker->vhost.id = HF_DEFAULT_VHOST_ID;
    broker->next_id = HF_FIRST_FREE_ID;
    broker->record_by_ms = broker->lease_end_ms = HF_NEVER;
    hf_exchanges_add_built_in(broker);
    return broker;
}

hf_broker *hf_broker_recover(const hf_store_options *options, hf_clock *clock, bool replicated,
                             hf_error *error) {
    hf_broker *broker = hf_broker_create(options);
    broker->time.clock = clock;
    if (!hf_store_recover(broker->store, replicated, error)) {
        hf_broker_close(broker);
        return NULL;
    }
    hf_ids_start(broker);
    return broker;
}

hf_broker *hf_broker_open(const hf_store_options *options, hf_clock *clock, hf_error *error) {
    hf_broker *broker = hf_broker_recover(options, clock, false, error);
    if (broker != NULL) hf_broker_lead(broker, false);
    return broker;
}

hf_store *hf_broker_store(const hf_broker *broker) {
    return broker->store;
}

void hf_broker_set_codec(hf_broker *broker, hf_encoding encoding, hf_codec *codec) {
    broker->codecs[encoding] = codec;
}

static void free_scratch(hf_broker *broker) {
    free(broker->route.targets.items);
    free(broker->route.exchanges.items);
    hf_match_scratch_free(&broker->route.match);
    hf_publish_scratch_free(&broker->publish);
    free(broker->move.keys.items);
    hf_buf_free(&broker->move.key_list);
    hf_buf_free(&broker->move.deaths);
    hf_buf_free(&broker->move.notes);
    hf_buf_free(&broker->record);
    hf_buf_free(&broker->records);
}

void hf_broker_close(hf_broker *broker) {
    if (broker == NULL) return;
    HF_ASSERT(broker->sessions.first == NULL);
    hf_machine_clear(broker);
    hf_ids_free(&broker->ids);
    free(broker->alarms.items);
    hf_store_destroy(broker->store);
    free_scratch(broker);
    free(broker);
}

static void record_cursors_if_due(hf_broker *broker, uint64_t now_ms) {
    if (broker->unrecorded.first == NULL) {
        broker->record_by_ms = HF_NEVER;
    } else if (broker->stopping || now_ms >= broker->record_by_ms ||
               hf_store_about_to_write(broker->store)) {
        hf_broker_barrier(broker);
    } else if (broker->record_by_ms == HF_NEVER) {
        broker->record_by_ms =
            now_ms + (hf_broker_disk_short(broker) ? RECORD_DELAY_SHORT_DISK_MS : RECORD_DELAY_MS);
    }
}

static void tick(hf_broker *broker) {
    broker->next_tick_ms = broker->now_ms + TICK_MS;
    hf_ids_tick(broker);
    /* Each lets go of what it can. */
    if (!hf_broker_disk_short(broker)) return;
    HF_MAP_EACH (entry, &broker->queues) hf_queue_activate(HF_CONTAINER(entry, hf_queue, by_id));
}

static void follow_time(hf_broker *broker) {
    hf_time_turn(broker);
    hf_store_set_time(broker->store, broker->now_ms);
    if (broker->stopping) return;
    if (broker->now_ms >= broker->next_tick_ms) tick(broker);
    hf_ids_turn(broker);
    hf_timers_turn(broker);
    hf_alarms_ring(broker);
}

/* In the caller's time. */
static uint64_t next_timer_ms(const hf_broker *broker, uint64_t now_ms) {
    uint64_t due_ms = hf_min(hf_timers_next(broker), hf_alarms_next(broker));
    if (due_ms == HF_NEVER || broker->stopping) return HF_NEVER;
    return now_ms + (due_ms - hf_min(due_ms, broker->now_ms));
}

/* Ids expire by the time in the journal, which the next leader cannot go back behind. */
static uint64_t turn_as_follower(hf_broker *broker, uint64_t now_ms) {
    broker->now_ms = hf_max(broker->now_ms, broker->time.applied_ms);
    hf_store_set_time(broker->store, broker->now_ms);
    hf_ids_turn(broker);
    return hf_store_turn(broker->store, now_ms);
}

uint64_t hf_broker_turn(hf_broker *broker, uint64_t now_ms) {
    if (hf_broker_failure(broker) != NULL) return HF_NEVER;
    if (!broker->serving) return turn_as_follower(broker, now_ms);
    hf_queues_dismiss_owned(&broker->orphans);
    record_cursors_if_due(broker, now_ms);
    hf_store_start_write(broker->store, now_ms);

    follow_time(broker);
    hf_waiters_wake(broker);
    hf_queues_tend(broker);
    hf_consumers_tell(broker);
    /* Those that a queue released go before the store trims what was read for them. */
    hf_waiters_wake(broker);

    record_cursors_if_due(broker, now_ms);
    uint64_t due_ms = hf_min(hf_store_turn(broker->store, now_ms), broker->record_by_ms);
    bool has_work = broker->active.first != NULL && hf_broker_may_deliver(broker);
    if (has_work || broker->ended.first != NULL) return now_ms;
    return hf_min(due_ms, next_timer_ms(broker, now_ms));
}

bool hf_broker_ready(const hf_broker *broker) {
    return broker->serving && !broker->stopping && hf_broker_failure(broker) == NULL &&
           hf_broker_committed(broker, broker->ready_ticket);
}

const hf_error *hf_broker_failure(const hf_broker *broker) {
    return hf_store_failure(broker->store);
}

void hf_broker_stop(hf_broker *broker) {
    if (broker->serving) hf_broker_yield(broker);
    hf_store_stop(broker->store);
}

bool hf_broker_stopped(const hf_broker *broker) {
    return hf_store_stopped(broker->store) &&
           (broker->unrecorded.first == NULL || hf_broker_failure(broker) != NULL);
}

hf_stats hf_broker_stats(const hf_broker *broker) {
    hf_stats stats = broker->stats;
    hf_store_stats store = hf_store_describe(broker->store);
    stats.session_count = hf_map_count(&broker->sessions);
    HF_MAP_EACH (entry, &broker->queues) {
        const hf_queue *queue = HF_CONTAINER(entry, hf_queue, by_id);
        hf_census census = hf_queue_census(queue);
        stats.queue_count += !queue->is_holder;
        *(queue->is_holder ? &stats.delayed_count : &stats.ready_count) += census.ready;
        *(queue->is_holder ? &stats.delayed_count : &stats.dead_count) +=
            census.moving + census.stuck;
    }
    stats.stored_count = store.message_count;
    stats.sync_count = store.sync_count;
    stats.checkpoint_count = store.checkpoint_count;
    stats.compaction_count = store.compaction_count;
    stats.cold_read_count = store.cold_read_count;
    stats.damage_count = store.damage_count;
    stats.file_bytes = store.file_bytes;
    stats.disk_available = store.disk_available;
    stats.disk_short = hf_broker_disk_short(broker);
    return stats;
}

void hf_broker_count_drop(hf_broker *broker, hf_drop_reason reason) {
    broker->stats.dropped[reason]++;
}
