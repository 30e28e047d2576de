#include "broker/alarms.h"

#include "broker/heap.h"

/* The heap keeps alarms that were replaced, or whose queue is gone, until they outnumber the rest.
 */
static void weed(hf_broker *broker) {
    if (broker->alarms.count < 2 * hf_map_count(&broker->queues)) return;
    broker->alarms.count = 0;
    HF_MAP_EACH (entry, &broker->queues) {
        const hf_queue *queue = HF_CONTAINER(entry, hf_queue, by_id);
        if (queue->alarm_ms == HF_NEVER) continue;
        hf_heap_push(&broker->alarms, (hf_key){queue->alarm_ms, queue->id, 0});
    }
}

void hf_alarm_set(hf_queue *queue, uint64_t due_ms) {
    if (due_ms >= queue->alarm_ms) return;
    weed(queue->broker);
    queue->alarm_ms = due_ms;
    hf_heap_push(&queue->broker->alarms, (hf_key){due_ms, queue->id, 0});
}

uint64_t hf_alarms_next(const hf_broker *broker) {
    return broker->alarms.count == 0 ? HF_NEVER : broker->alarms.items[0].first;
}

void hf_alarms_ring(hf_broker *broker) {
    while (hf_alarms_next(broker) <= broker->now_ms) {
        hf_key alarm = broker->alarms.items[0];
        hf_heap_pop(&broker->alarms);
        hf_queue *queue = hf_queue_by_id(broker, alarm.second);
        if (queue == NULL || queue->alarm_ms != alarm.first) continue;
        queue->alarm_ms = HF_NEVER;
        hf_queue_unsettle(queue);
    }
}
