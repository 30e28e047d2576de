#include "broker/machine.h"

#include "broker/bound.h"
#include "broker/cursor.h"
#include "broker/exchange.h"
#include "broker/ids.h"
#include "broker/members.h"
#include "broker/policy.h"
#include "broker/queue.h"
#include "broker/shelving.h"
#include "broker/time.h"
#include "broker/timers.h"

static hf_broker *broker_of(hf_machine *machine) {
    return HF_CONTAINER(machine, hf_broker, machine);
}

static bool apply_next_id(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    uint64_t next_id = hf_read_u64(&reader);
    return hf_reader_finished(&reader) &&
           (next_id == HF_FIRST_FREE_ID || hf_broker_take_id(broker, next_id - 1));
}

static bool apply_to_cursor(hf_broker *broker, hf_span payload,
                            bool (*apply_fields)(hf_cursor *, hf_reader *)) {
    hf_reader fields = hf_reader_of(payload);
    hf_cursor *cursor = hf_cursor_adopt(broker, hf_read_u64(&fields));
    return cursor != NULL && apply_fields(cursor, &fields);
}

static bool apply_shelve(hf_broker *broker, hf_span payload) {
    return apply_to_cursor(broker, payload, hf_shelving_apply);
}

static bool apply_bound(hf_broker *broker, hf_span payload) {
    return apply_to_cursor(broker, payload, hf_bound_apply);
}

static void reconsider_all(hf_broker *broker) {
    HF_MAP_EACH (entry, &broker->queues) hf_queue_reconsider(HF_CONTAINER(entry, hf_queue, by_id));
    HF_MAP_EACH (entry, &broker->exchanges)
        hf_exchange_reconsider(HF_CONTAINER(entry, hf_exchange, by_id));
    broker->topology_version++;
}

static bool apply(hf_machine *machine, uint8_t type, hf_span payload) {
    static bool (*const appliers[])(hf_broker *, hf_span) = {
        [HF_RECORD_NEXT_ID] = apply_next_id,
        [HF_RECORD_QUEUE_CREATE] = hf_apply_queue_create,
        [HF_RECORD_QUEUE_DELETE] = hf_apply_queue_delete,
        [HF_RECORD_EXCHANGE_CREATE] = hf_apply_exchange_create,
        [HF_RECORD_EXCHANGE_DELETE] = hf_apply_exchange_delete,
        [HF_RECORD_BIND] = hf_apply_bind,
        [HF_RECORD_UNBIND] = hf_apply_unbind,
        [HF_RECORD_SHELVE] = apply_shelve,
        [HF_RECORD_DELIVERY_BOUND] = apply_bound,
        [HF_RECORD_POLICY_PUT] = hf_apply_policy_put,
        [HF_RECORD_POLICY_DELETE] = hf_apply_policy_delete,
        [HF_RECORD_CLOCK] = hf_apply_clock,
        [HF_RECORD_ID] = hf_apply_id,
        [HF_RECORD_MEMBERS] = hf_apply_members,
        [HF_RECORD_NOTHING] = hf_apply_nothing,
    };
    hf_broker *broker = broker_of(machine);
    if (type >= HF_COUNT(appliers) || appliers[type] == NULL || !appliers[type](broker, payload))
        return false;
    if (type == HF_RECORD_POLICY_PUT || type == HF_RECORD_POLICY_DELETE) reconsider_all(broker);
    return true;
}

static void save(hf_machine *machine, hf_buf *records) {
    hf_broker *broker = broker_of(machine);
    hf_buf_add_u64(hf_record_start(broker), broker->next_id);
    hf_record_save(broker, HF_RECORD_NEXT_ID, records);
    hf_time_save(broker, records);
    hf_members_save(broker, records);
    hf_policies_save(broker, records);
    hf_queues_save(broker, records);
    hf_exchanges_save(broker, records);
}

static hf_message_log *adopt(hf_machine *machine, uint64_t log_id) {
    hf_cursor *cursor = hf_cursor_adopt(broker_of(machine), log_id);
    return cursor == NULL ? NULL : cursor->log;
}

static void doom_at_once(hf_cursor *cursor, hf_range offset) {
    hf_ranges refused = hf_ranges_of(offset);
    hf_shelves_put(&cursor->shelves, (hf_shelf_tag){HF_SHELF_DOOMED, HF_DEATH_OVERFLOW, 0},
                   &refused);
    if (!cursor->queue->broker->serving) return;
    hf_ranges_add(&cursor->moving[HF_DEATH_OVERFLOW], offset);
    hf_queue_activate(cursor->queue);
}

static void appended(hf_machine *machine, hf_message_log *log, const hf_location *location,
                     hf_span notes) {
    hf_broker *broker = broker_of(machine);
    hf_cursor *cursor = log->owner;
    hf_queue *queue = cursor->queue;
    hf_range offset = hf_range_at(log->end - 1);
    hf_time_note_applied(broker, location->time_ms);
    if (location->label & HF_LABEL_DOOMED) {
        doom_at_once(cursor, offset);
        return;
    }
    hf_timers_note_message(cursor, offset.first, location->time_ms, location->label, notes);
    if (!broker->serving) return;
    hf_ranges_add(&cursor->ready, offset);
    cursor->ready_bytes += location->body_size;
    queue->incoming.count--;
    queue->incoming.bytes -= location->body_size;
    if (queue->last_commit != hf_store_applied_index(broker->store)) {
        queue->last_commit = hf_store_applied_index(broker->store);
        queue->last_commit_first = offset.first;
    }
    queue->untended |= queue->sheds || notes.size > 0;
    hf_queue_activate(queue);
}

static void readable(hf_machine *machine, hf_message_log *log) {
    (void)machine;
    hf_queue_activate(((hf_cursor *)log->owner)->queue);
}

void hf_machine_clear(hf_broker *broker) {
    hf_exchanges_free(broker);
    hf_queues_free(broker);
    hf_policies_free(broker);
    broker->vhost.last_policy_change = 0;
    hf_timers_free(&broker->timers);
    hf_number_map_clear(&broker->ids.uncommitted);
    hf_buf_free(&broker->members);
    broker->alarms.count = 0;
}

hf_machine hf_broker_machine(void) {
    return (hf_machine){apply, save, adopt, appended, readable};
}
