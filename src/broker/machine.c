#include "broker/machine.h"

#include "broker/cursor.h"
#include "broker/exchange.h"
#include "broker/queue.h"

static bool apply_next_id(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    uint64_t next_id = hf_read_u64(&reader);
    return hf_reader_finished(&reader) &&
           (next_id == HF_FIRST_FREE_ID || hf_broker_take_id(broker, next_id - 1));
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
        [HF_RECORD_SETTLE] = hf_apply_settle,
        [HF_RECORD_DELIVERY_BOUND] = hf_apply_delivery_bound,
    };
    return type < HF_COUNT(appliers) && appliers[type] != NULL &&
           appliers[type](HF_CONTAINER(machine, hf_broker, machine), payload);
}

static void save(hf_machine *machine, hf_buf *records) {
    hf_broker *broker = HF_CONTAINER(machine, hf_broker, machine);
    hf_buf_add_u64(hf_record_start(broker), broker->next_id);
    hf_record_save(broker, HF_RECORD_NEXT_ID, records);
    hf_queues_save(broker, records);
    hf_exchanges_save(broker, records);
}

static void appended(hf_machine *machine, hf_message_log *log) {
    if (!HF_CONTAINER(machine, hf_broker, machine)->serving) return;
    hf_queue *queue = log->owner;
    hf_ranges_add(&queue->cursor.ready, (hf_range){log->end - 1, log->end});
    hf_queue_activate(queue);
}

static void readable(hf_machine *machine, hf_message_log *log) {
    (void)machine;
    hf_queue_activate(log->owner);
}

hf_machine hf_broker_machine(void) {
    return (hf_machine){apply, save, appended, readable};
}
