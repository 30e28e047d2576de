#include "broker/queue.h"

#include <inttypes.h>

#include "base/log.h"
#include "broker/alarms.h"
#include "broker/bound.h"
#include "broker/consumers.h"
#include "broker/cursor.h"
#include "broker/exchange.h"
#include "broker/fate.h"
#include "broker/lines.h"
#include "broker/mover.h"
#include "broker/policy.h"
#include "broker/shelving.h"
#include "broker/time.h"
#include "broker/waiting.h"

/* ---- Coming ---- */

static void start_create_record(hf_broker *broker, uint64_t id, const hf_vhost *vhost,
                                uint64_t owner, const hf_queue_spec *spec, bool is_holder) {
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u64(record, id);
    hf_buf_add_u64(record, vhost->id);
    hf_buf_add_u64(record, owner);
    hf_buf_add_u8(record,
                  (uint8_t)(spec->durable * HF_FLAG_DURABLE |
                            spec->auto_delete * HF_FLAG_AUTO_DELETE | is_holder * HF_FLAG_DELAYED));
    hf_buf_add_str8(record, spec->name);
    hf_buf_add(record, spec->arguments);
}

hf_ticket hf_queue_propose(hf_broker *broker, hf_vhost *vhost, uint64_t owner,
                           const hf_queue_spec *spec) {
    start_create_record(broker, broker->next_id++, vhost, owner, spec, false);
    return hf_record_propose(broker, HF_RECORD_QUEUE_CREATE);
}

hf_status hf_queue_create(hf_session *session, const hf_queue_spec *spec, hf_waiter *waiter) {
    hf_broker *broker = session->broker;
    uint64_t owner = spec->exclusive ? session->id : 0;
    return hf_broker_await(broker, hf_queue_propose(broker, session->vhost, owner, spec), waiter);
}

void hf_queue_reconsider(hf_queue *queue) {
    hf_subject type = hf_queue_type_of(queue->spec.arguments);
    hf_policy_choice policy = queue->is_holder
                                  ? (hf_policy_choice){0}
                                  : hf_policy_choose(queue->vhost, type, queue->spec.name);
    const hf_rules *rules = &queue->rules;
    uint64_t old_tag = queue->key_tag;
    uint64_t old_expires_ms = rules->expires_ms;
    bool counted_bytes = queue->counts_bytes;
    queue->rules = hf_rules_resolve(type, queue->spec.arguments, policy.definition);
    queue->policy = policy.name;
    queue->key_tag = rules->ordering_key.data != NULL ? hf_lines_tag(rules->ordering_key) : 0;
    queue->counts_bytes = rules->bytes_max != HF_UNLIMITED;
    queue->sheds =
        queue->counts_bytes || rules->length_max != HF_UNLIMITED || rules->ttl_ms != HF_NEVER;
    queue->screens = queue->is_holder || queue->key_tag != 0 || rules->priority_max > 0 ||
                     type == HF_ON_QUORUM || rules->deduplication_ms > 0 ||
                     rules->overflow != HF_OVERFLOW_DROP_HEAD;
    if (!queue->broker->serving) return;
    HF_CURSORS_EACH (cursor, queue) {
        if (queue->key_tag != old_tag) hf_lines_reset(cursor);
        if (queue->counts_bytes != counted_bytes) hf_cursor_recount(cursor);
    }
    if (rules->expires_ms != old_expires_ms) hf_queue_touch(queue);
    hf_consumers_elect(queue);
    hf_queue_unsettle(queue);
}

static void wake_mover(hf_waiter *waiter) {
    hf_queue_activate(HF_CONTAINER(waiter, hf_queue, mover.waiter));
}

static void wake_keeper(hf_waiter *waiter) {
    hf_queue_activate(HF_CONTAINER(waiter, hf_queue, keeper));
}

static void add_queue(hf_broker *broker, hf_queue *queue) {
    if (!queue->is_holder) hf_map_add(&queue->vhost->queues, &queue->by_name, queue->spec.name);
    hf_map_add(&broker->queues, &queue->by_id, hf_key_of(&queue->id));
    broker->topology_version++;
    queue->alarm_ms = HF_NEVER;
    queue->mover.waiter.wake = wake_mover;
    queue->keeper.wake = wake_keeper;
    hf_cursor_open(queue, 0);
    hf_queue_reconsider(queue);
    if (queue->owner == 0 || !broker->serving) return;
    hf_entry *owner = hf_map_find(&broker->sessions, hf_key_of(&queue->owner));
    hf_list_push(owner == NULL ? &broker->orphans
                               : &HF_CONTAINER(owner, hf_session, entry)->exclusive_queues,
                 &queue->owned);
}

bool hf_apply_queue_create(hf_broker *broker, hf_span payload) {
    hf_queue *queue = hf_alloc(sizeof *queue + payload.size);
    hf_put_span(queue->record, payload);
    hf_reader reader = {queue->record, payload.size, false};
    queue->broker = broker;
    queue->id = hf_read_u64(&reader);
    queue->vhost = hf_vhost_by_id(broker, hf_read_u64(&reader));
    queue->owner = hf_read_u64(&reader);
    uint8_t flags = hf_read_u8(&reader);
    queue->spec.durable = flags & HF_FLAG_DURABLE;
    queue->spec.auto_delete = flags & HF_FLAG_AUTO_DELETE;
    queue->is_holder = flags & HF_FLAG_DELAYED;
    queue->spec.exclusive = queue->owner != 0;
    queue->spec.name = hf_read_str8(&reader);
    queue->spec.arguments = hf_read_rest(&reader);
    bool valid = !reader.failed && queue->vhost != NULL && hf_broker_take_id(broker, queue->id) &&
                 hf_queue_by_id(broker, queue->id) == NULL;
    /* Of two sessions that declared the name at once, the first has made it. */
    if (valid && (queue->is_holder || hf_queue_by_name(queue->vhost, queue->spec.name) == NULL)) {
        add_queue(broker, queue);
    } else {
        free(queue);
    }
    return valid;
}

bool hf_queue_restore(hf_broker *broker, uint64_t id, const hf_queue_spec *spec) {
    start_create_record(broker, id, &broker->vhost, 0, spec, false);
    return hf_apply_queue_create(broker, hf_buf_span(&broker->record));
}

hf_queue *hf_queue_open_holder(const hf_exchange *exchange) {
    hf_broker *broker = exchange->broker;
    if (hf_queue_by_id(broker, exchange->id) == NULL) {
        hf_queue_spec spec = {.name = exchange->spec.name, .durable = true};
        start_create_record(broker, exchange->id, exchange->vhost, 0, &spec, true);
        hf_apply_queue_create(broker, hf_buf_span(&broker->record));
    }
    hf_queue *holder = hf_queue_by_id(broker, exchange->id);
    return holder != NULL && holder->is_holder ? holder : NULL;
}

void hf_queue_resume(hf_queue *queue) {
    hf_broker *broker = queue->broker;
    HF_CURSORS_EACH (cursor, queue) hf_cursor_resume(cursor);
    queue->last_commit_first = hf_max(hf_queue_base_cursor(queue)->log->end, 1) - 1;
    queue->used_ms = broker->now_ms;
    hf_queue_unsettle(queue);
}

void hf_queues_save(hf_broker *broker, hf_buf *records) {
    HF_MAP_EACH (entry, &broker->queues) {
        hf_queue *queue = HF_CONTAINER(entry, hf_queue, by_id);
        start_create_record(broker, queue->id, queue->vhost, queue->owner, &queue->spec,
                            queue->is_holder);
        hf_record_save(broker, HF_RECORD_QUEUE_CREATE, records);
        HF_CURSORS_EACH (cursor, queue) {
            hf_bound_save(cursor, records);
            hf_shelving_save(cursor, records);
        }
    }
}

/* ---- Using ---- */

hf_status hf_queue_find(hf_session *session, hf_span name, hf_waiter *waiter, hf_queue **queue) {
    hf_queue *found = *queue = hf_queue_by_name(session->vhost, name);
    if (found == NULL) return HF_NOT_FOUND;
    if (found->deletion != 0) return hf_broker_await(session->broker, found->deletion, waiter);
    if (found->leaving || found->untended) {
        hf_waiter_arm(&found->waiters, waiter);
        return HF_AGAIN;
    }
    return found->owner == 0 || found->owner == session->id ? HF_DONE : HF_LOCKED;
}

hf_queue_info hf_queue_describe(const hf_queue *queue) {
    hf_census census = hf_queue_census(queue);
    hf_queue_info info = {
        .id = queue->id,
        .spec = queue->spec,
        .rules = &queue->rules,
        .policy = queue->policy,
        .ready_count = census.ready,
        .consumer_count = queue->consumer_count,
        .out_count = census.out,
        .retrying_count = census.waiting,
        .dead_count = census.moving + census.stuck,
    };
    HF_CURSORS_EACH (cursor, queue) {
        info.kept_count += hf_shelves_count(&cursor->shelves, HF_SHELF_KEPT);
        info.expired_count += hf_shelves_count(&cursor->shelves, HF_SHELF_EXPIRED);
    }
    info.kept_count += info.expired_count;
    return info;
}

void hf_queue_touch(hf_queue *queue) {
    queue->used_ms = queue->broker->now_ms;
    hf_alarm_set(queue, hf_time_after(queue->used_ms, queue->rules.expires_ms));
}

hf_removal hf_queue_purge(hf_queue *queue) {
    uint64_t count = 0;
    HF_CURSORS_EACH (cursor, queue) {
        hf_ranges purged = cursor->ready;
        cursor->ready = (hf_ranges){0};
        hf_ranges_add_all(&purged, &cursor->waiting);
        hf_mover_withdraw(cursor, (hf_range){0, cursor->log->end}, &purged);
        hf_cursor_recount(cursor);
        hf_lines_reset(cursor);
        hf_fate_retire(cursor, (hf_shelf_tag){.kind = HF_SHELF_GONE}, &purged);
        count += purged.size;
        hf_ranges_clear(&purged);
    }
    queue->broker->stats.dropped[HF_DROP_PURGED] += count;
    return (hf_removal){hf_broker_barrier(queue->broker), count};
}

/* ---- Going ---- */

static void propose_delete(hf_queue *queue) {
    hf_broker *broker = queue->broker;
    hf_census census = hf_queue_census(queue);
    uint64_t dead_count = census.moving + census.stuck;
    uint64_t count =
        census.ready + census.out + census.waiting + dead_count + queue->incoming.count;
    broker->stats.dropped[HF_DROP_QUEUE_DELETED] += count;
    if (queue->is_holder && count > 0) {
        hf_log(HF_LOG_WARNING, "delayed exchange '%.*s' is gone with %" PRIu64 " pending messages",
               HF_SPAN_ARG(queue->spec.name), count);
    } else if (dead_count > 0) {
        hf_log(HF_LOG_WARNING, "queue '%.*s' is gone with %" PRIu64 " dead letters",
               HF_SPAN_ARG(queue->spec.name), dead_count);
    }
    hf_buf_add_u64(hf_record_start(broker), queue->id);
    queue->deletion = hf_record_propose(broker, HF_RECORD_QUEUE_DELETE);
    hf_list_remove(&queue->owned);
}

void hf_queue_dismiss(hf_queue *queue) {
    if (queue->deletion != 0) return;
    hf_list_remove(&queue->owned);
    queue->leaving = true;
    if (!hf_mover_busy(queue)) propose_delete(queue);
}

void hf_queues_dismiss_owned(hf_list *owned) {
    HF_LIST_EACH (link, owned) hf_queue_dismiss(HF_CONTAINER(link, hf_queue, owned));
}

hf_ticket hf_consumer_detach(hf_consumer *consumer) {
    hf_queue *queue = consumer->queue;
    hf_list_remove(&consumer->link);
    if (queue == NULL) return 0;
    hf_consumer_leave(consumer);
    if (!queue->spec.auto_delete || queue->consumer_count > 0 || queue->broker->stopping) return 0;
    hf_queue_dismiss(queue);
    return queue->deletion;
}

hf_status hf_queue_delete(hf_queue *queue, bool if_unused, bool if_empty, hf_waiter *waiter,
                          hf_removal *removal) {
    if (if_unused && queue->consumer_count > 0) return HF_IN_USE;
    if (queue->deletion == 0 && hf_mover_busy(queue)) {
        hf_waiter_arm(&queue->waiters, waiter);
        return HF_AGAIN;
    }
    hf_census census = hf_queue_census(queue);
    uint64_t count =
        census.ready + census.waiting + census.moving + census.stuck + queue->incoming.count;
    if (if_empty && count > 0) return HF_NOT_EMPTY;
    if (queue->deletion == 0) propose_delete(queue);
    *removal = (hf_removal){queue->deletion, count};
    return HF_DONE;
}

static void remove_queue(hf_broker *broker, hf_queue *queue, bool with_logs) {
    hf_consumers_end(queue, HF_NOT_FOUND);
    hf_bindings_remove(broker, &queue->inbound);
    hf_waiters_release(broker, &queue->waiters);
    HF_CURSORS_EACH (cursor, queue) {
        hf_message_log *log = cursor->log;
        hf_cursor_free(cursor);
        if (with_logs) hf_store_remove_log(broker->store, log);
    }
    free(queue->cursors.items);
    hf_mover_free(&queue->mover);
    hf_waiter_cancel(&queue->keeper);
    hf_list_remove(&queue->active);
    hf_list_remove(&queue->owned);
    if (!queue->is_holder) hf_map_remove(&queue->vhost->queues, &queue->by_name);
    hf_map_remove(&broker->queues, &queue->by_id);
    broker->topology_version++;
    free(queue);
}

bool hf_apply_queue_delete(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    hf_queue *queue = hf_queue_by_id(broker, hf_read_u64(&reader));
    if (queue == NULL || !hf_reader_finished(&reader) ||
        (queue->is_holder && hf_exchange_by_id(broker, queue->id) != NULL)) {
        return false;
    }
    remove_queue(broker, queue, true);
    return true;
}

void hf_queues_free(hf_broker *broker) {
    HF_MAP_EACH (entry, &broker->queues)
        remove_queue(broker, HF_CONTAINER(entry, hf_queue, by_id), false);
}
