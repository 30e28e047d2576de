#include "amqp/streams.h"

#include "amqp/arguments.h"

#define START_ARGUMENT "x-stream-offset"

bool amqp_check_not_stream(amqp_channel *channel, const hf_queue_info *queue, const char *method) {
    if (queue->rules->subject != HF_ON_STREAM) return true;
    amqp_channel_fail(channel, AMQP_NOT_IMPLEMENTED, "%s not supported by stream queues %s", method,
                      amqp_queue_label(channel, queue->spec.name).text);
    return false;
}

bool amqp_check_reader(amqp_channel *channel, const hf_queue_info *queue, hf_span arguments,
                       bool no_ack) {
    amqp_label label = amqp_queue_label(channel, queue->spec.name);
    const amqp_consumers *consumers = &channel->consumers;
    hf_attribute start;
    if (queue->rules->subject != HF_ON_STREAM) {
        if (!hf_attributes_find(arguments, START_ARGUMENT, &start)) return true;
        amqp_fail_for_queue_type(channel, START_ARGUMENT, &label, queue->rules->subject);
    } else if (consumers->prefetch_each == 0 && consumers->prefetch_shared == 0) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "consumer prefetch count is not set for stream %s", label.text);
    } else if (no_ack) {
        amqp_channel_fail(channel, AMQP_NOT_IMPLEMENTED,
                          "automatic acknowledgement not supported by stream %s", label.text);
    } else {
        return true;
    }
    return false;
}

void amqp_set_stream_start(hf_consumer *consumer, hf_span arguments) {
    hf_attribute start;
    consumer->start_kind = HF_FROM_NEXT;
    if (!hf_attributes_find(arguments, START_ARGUMENT, &start)) return;
    if (start.kind == HF_KIND_INTEGER) {
        uint64_t offset = hf_load_u64(start.value.data);
        consumer->start_kind = HF_FROM_OFFSET;
        consumer->start = offset > INT64_MAX ? 0 : offset;
    } else if (start.kind == HF_KIND_TIME) {
        consumer->start_kind = HF_FROM_TIME;
        consumer->start = hf_min(hf_load_u64(start.value.data), HF_DURATION_MAX_MS / 1000) * 1000;
    } else if (hf_age_parse(start.value, &consumer->start)) {
        consumer->start_kind = HF_FROM_AGE;
    } else if (hf_span_is(start.value, "first")) {
        consumer->start_kind = HF_FROM_FIRST;
    } else if (hf_span_is(start.value, "last")) {
        consumer->start_kind = HF_FROM_LAST;
    }
}
