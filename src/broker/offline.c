#include "broker/offline.h"

#include <inttypes.h>
#include <stdio.h>

#include "broker/queue.h"

hf_store *hf_broker_store(const hf_broker *broker) {
    return broker->store;
}

bool hf_broker_adopt_log(hf_broker *broker, uint64_t id) {
    char name[64];
    snprintf(name, sizeof name, "salvaged.%" PRIu64, id);
    for (unsigned n = 2; hf_queue_by_name(&broker->vhost, hf_span_of(name)) != NULL; n++) {
        snprintf(name, sizeof name, "salvaged.%" PRIu64 ".%u", id, n);
    }
    hf_queue_spec spec = {.name = hf_span_of(name), .durable = true};
    return hf_queue_restore(broker, id, &spec);
}

hf_span hf_broker_log_name(const hf_message_log *log) {
    return hf_queue_describe(log->owner).spec.name;
}

void hf_broker_assume_delivered(hf_broker *broker) {
    HF_MAP_EACH (entry, &broker->queues) {
        hf_cursor *cursor = &HF_CONTAINER(entry, hf_queue, by_id)->cursor;
        cursor->bound = cursor->log->end;
    }
}
