#include "broker/offline.h"

#include <inttypes.h>
#include <stdio.h>

#include "broker/queue.h"
#include "broker/timers.h"

bool hf_broker_adopt_log(hf_broker *broker, uint64_t log_id) {
    uint64_t id = log_id >> HF_PRIORITY_BITS;
    char name[64];
    snprintf(name, sizeof name, "salvaged.%" PRIu64, id);
    for (unsigned n = 2; hf_queue_by_name(&broker->vhost, hf_span_of(name)) != NULL; n++) {
        snprintf(name, sizeof name, "salvaged.%" PRIu64 ".%u", id, n);
    }
    hf_queue_spec spec = {.name = hf_span_of(name), .durable = true};
    return hf_queue_restore(broker, id, &spec) &&
           broker->machine.adopt(&broker->machine, log_id) != NULL;
}

size_t hf_broker_queue_count(const hf_broker *broker) {
    return hf_map_count(&broker->vhost.queues);
}

hf_log_owner hf_broker_log_owner(const hf_message_log *log) {
    const hf_queue *queue = ((const hf_cursor *)log->owner)->queue;
    return (hf_log_owner){queue->spec.name, queue->is_holder, (uint8_t)log->id};
}

void hf_broker_restore_timers(const hf_message_log *log, uint64_t offset, const hf_stored *stored) {
    hf_timers_restore(log->owner, offset, stored);
}

void hf_broker_assume_delivered(hf_broker *broker) {
    HF_MAP_EACH (entry, &broker->queues) {
        hf_queue *queue = HF_CONTAINER(entry, hf_queue, by_id);
        HF_CURSORS_EACH (cursor, queue) cursor->bound = cursor->log->end;
    }
}
