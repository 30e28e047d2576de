#include "broker/queue.h"

#include "broker/cursor.h"
#include "broker/dispatch.h"
#include "broker/exchange.h"

static void start_create_record(hf_broker *broker, uint64_t id, const hf_vhost *vhost,
                                uint64_t owner, const hf_queue_spec *spec) {
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u64(record, id);
    hf_buf_add_u64(record, vhost->id);
    hf_buf_add_u64(record, owner);
    hf_buf_add_u8(record, (uint8_t)(spec->durable * HF_FLAG_DURABLE |
                                    spec->auto_delete * HF_FLAG_AUTO_DELETE));
    hf_buf_add_str8(record, spec->name);
    hf_buf_add(record, spec->arguments);
}

hf_status hf_queue_create(hf_session *session, const hf_queue_spec *spec, hf_waiter *waiter) {
    hf_broker *broker = session->broker;
    start_create_record(broker, broker->next_id++, session->vhost,
                        spec->exclusive ? session->id : 0, spec);
    return hf_broker_await(broker, hf_record_propose(broker, HF_RECORD_QUEUE_CREATE), waiter);
}

static void add_queue(hf_broker *broker, hf_queue *queue) {
    hf_map_add(&queue->vhost->queues, &queue->by_name, queue->spec.name);
    hf_map_add(&broker->queues, &queue->by_id, hf_key_of(&queue->id));
    queue->cursor.log = hf_store_open_log(broker->store, queue->id);
    queue->cursor.log->owner = queue;
    if (queue->owner == 0) return;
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
    queue->spec.exclusive = queue->owner != 0;
    queue->spec.name = hf_read_str8(&reader);
    queue->spec.arguments = hf_read_rest(&reader);
    bool valid = !reader.failed && queue->vhost != NULL && hf_broker_take_id(broker, queue->id) &&
                 hf_queue_by_id(broker, queue->id) == NULL;
    /* Of two sessions that declared the name at once, the first has made it. */
    if (valid && hf_queue_by_name(queue->vhost, queue->spec.name) == NULL) {
        add_queue(broker, queue);
    } else {
        free(queue);
    }
    return valid;
}

bool hf_queue_restore(hf_broker *broker, uint64_t id, const hf_queue_spec *spec) {
    start_create_record(broker, id, &broker->vhost, 0, spec);
    return hf_apply_queue_create(broker, hf_buf_span(&broker->record));
}

hf_status hf_queue_find(hf_session *session, hf_span name, hf_waiter *waiter, hf_queue **queue) {
    *queue = hf_queue_by_name(session->vhost, name);
    if (*queue == NULL) return HF_NOT_FOUND;
    if ((*queue)->deletion != 0)
        return hf_broker_await(session->broker, (*queue)->deletion, waiter);
    return (*queue)->owner == 0 || (*queue)->owner == session->id ? HF_DONE : HF_LOCKED;
}

hf_queue_info hf_queue_describe(const hf_queue *queue) {
    return (hf_queue_info){queue->id, queue->spec, queue->cursor.ready.size, queue->consumer_count};
}

hf_status hf_queue_delete(hf_queue *queue, bool if_unused, bool if_empty, hf_removal *removal) {
    const hf_message_log *log = queue->cursor.log;
    uint64_t count = queue->cursor.ready.size + (log->next - log->end);
    if (if_unused && queue->consumer_count > 0) return HF_IN_USE;
    if (if_empty && count > 0) return HF_NOT_EMPTY;
    if (queue->deletion == 0) {
        hf_cursor_record(queue);
        hf_buf_add_u64(hf_record_start(queue->broker), queue->id);
        queue->deletion = hf_record_propose(queue->broker, HF_RECORD_QUEUE_DELETE);
        hf_list_remove(&queue->owned);
    }
    *removal = (hf_removal){queue->deletion, count};
    return HF_DONE;
}

void hf_queues_delete_owned(hf_list *owned) {
    hf_removal unused;
    HF_LIST_EACH (link, owned)
        hf_queue_delete(HF_CONTAINER(link, hf_queue, owned), false, false, &unused);
}

hf_removal hf_queue_purge(hf_queue *queue) {
    hf_cursor *cursor = &queue->cursor;
    uint64_t count = cursor->ready.size;
    HF_RANGES_EACH (offsets, &cursor->ready) hf_ranges_add(&cursor->settling, offsets);
    hf_ranges_clear(&cursor->ready);
    hf_cursor_record(queue);
    hf_queue_activate(queue);
    queue->broker->stats.dropped[HF_DROP_PURGED] += count;
    return (hf_removal){hf_store_last_index(queue->broker->store), count};
}

static void remove_queue(hf_broker *broker, hf_queue *queue) {
    hf_dispatch_end(queue, HF_NOT_FOUND);
    hf_bindings_remove(broker, &queue->inbound);
    hf_cursor_free(&queue->cursor);
    hf_store_remove_log(broker->store, queue->cursor.log);
    hf_list_remove(&queue->owned);
    hf_map_remove(&queue->vhost->queues, &queue->by_name);
    hf_map_remove(&broker->queues, &queue->by_id);
    free(queue);
}

bool hf_apply_queue_delete(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    hf_queue *queue = hf_queue_by_id(broker, hf_read_u64(&reader));
    if (queue == NULL || !hf_reader_finished(&reader)) return false;
    if (broker->serving)
        broker->stats.dropped[HF_DROP_QUEUE_DELETED] += queue->cursor.log->live.size;
    remove_queue(broker, queue);
    return true;
}

void hf_queues_free(hf_broker *broker) {
    HF_MAP_EACH (entry, &broker->queues) remove_queue(broker, HF_CONTAINER(entry, hf_queue, by_id));
}

void hf_queues_save(hf_broker *broker, hf_buf *records) {
    HF_MAP_EACH (entry, &broker->queues) {
        hf_queue *queue = HF_CONTAINER(entry, hf_queue, by_id);
        start_create_record(broker, queue->id, queue->vhost, queue->owner, &queue->spec);
        hf_record_save(broker, HF_RECORD_QUEUE_CREATE, records);
        hf_cursor_save(queue, records);
    }
}
