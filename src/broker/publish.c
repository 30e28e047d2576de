#include "broker/publish.h"

#include "broker/cursor.h"
#include "broker/ids.h"
#include "broker/lines.h"
#include "broker/shedding.h"
#include "broker/time.h"
#include "broker/waiting.h"

enum {
    NOTES_HEAD_SIZE = 18,
    QUORUM_NORMAL_PRIORITY_MAX = 4,
};

static const hf_view *view_of(const hf_broker *broker, hf_parcel *parcel) {
    const hf_message *message = &parcel->publication->message;
    hf_codec *codec = hf_codec_of(broker, message);
    if (!parcel->viewed) codec->view(codec, message, &parcel->view);
    parcel->viewed = true;
    return &parcel->view;
}

/* ---- Whether a target takes it ---- */

static hf_status check_id(hf_broker *broker, hf_parcel *parcel, uint64_t scope, uint64_t window_ms,
                          bool of_gate, hf_waiter *waiter) {
    if (!parcel->deduplicated || window_ms == 0) return HF_DONE;
    hf_span text = view_of(broker, parcel)->deduplication_id;
    if (text.size == 0) return HF_DONE;
    hf_publish_scratch *scratch = &broker->publish;
    hf_id id = hf_id_of(scope, text);
    /* The queues behind a gate come one after the other. */
    if (of_gate && scratch->last_gate_id.high == id.high) return HF_DONE;
    hf_status status = hf_ids_check(broker, id, waiter);
    if (status != HF_DONE) return status;
    HF_VEC_PUSH(scratch->ids, (hf_new_id){id, window_ms, of_gate});
    if (of_gate) scratch->last_gate_id = id;
    return HF_DONE;
}

static hf_status check_limits(hf_queue *queue, size_t size, hf_waiter *waiter) {
    hf_broker *broker = queue->broker;
    if (queue->rules.overflow == HF_OVERFLOW_DROP_HEAD) return HF_DONE;
    bool counted = true;
    HF_CURSORS_EACH (cursor, queue) counted &= cursor->uncounted.size == 0;
    if (!counted && queue->unreadable_until_ms > broker->now_ms) return HF_FULL;
    if (queue->trial != broker->publish.trial) queue->on_trial = (hf_amount){0};
    queue->trial = broker->publish.trial;
    hf_amount ready = hf_queue_ready(queue);
    hf_amount then = {ready.count + queue->incoming.count + queue->on_trial.count + 1,
                      ready.bytes + queue->incoming.bytes + queue->on_trial.bytes + size};
    if (counted && !hf_shedding_exceeds(&queue->rules, then)) {
        queue->on_trial = (hf_amount){queue->on_trial.count + 1, queue->on_trial.bytes + size};
        return HF_DONE;
    }
    /* Only what consumers leave counts, so first let them take what they can. */
    if (!counted || queue->untended) {
        hf_waiter_arm(&queue->waiters, waiter);
        return HF_AGAIN;
    }
    if (queue->awake.first == NULL || queue->incoming.count == 0) return HF_FULL;
    return hf_broker_await(broker, hf_store_last_index(broker->store), waiter);
}

/* HF_DONE, HF_IN_USE for a duplicate, HF_FULL or HF_AGAIN. */
static hf_status judge(hf_parcel *parcel, hf_target target, bool limited, hf_waiter *waiter) {
    hf_queue *queue = target.queue;
    hf_broker *broker = queue->broker;
    hf_status status = HF_DONE;
    if (target.gate != NULL) {
        status = check_id(broker, parcel, target.gate->id, target.gate->rules.deduplication_ms,
                          true, waiter);
    }
    size_t id_count = broker->publish.ids.count;
    if (status == HF_DONE)
        status = check_id(broker, parcel, queue->id, queue->rules.deduplication_ms, false, waiter);
    if (status == HF_DONE && limited)
        status = check_limits(queue, parcel->publication->message.body.size, waiter);
    if (status == HF_FULL) {
        parcel->refuser = queue;
        broker->publish.ids.count = id_count;
    }
    return status;
}

/* ---- Storing it ---- */

static hf_destination destination_in(hf_queue *queue, hf_parcel *parcel) {
    hf_broker *broker = queue->broker;
    const hf_rules *rules = &queue->rules;
    uint8_t priority = 0;
    uint64_t label = 0;
    if (queue->is_holder) {
        label =
            hf_min(hf_time_after(broker->now_ms, view_of(broker, parcel)->delay_ms), HF_TIME_MAX);
    } else if (queue->key_tag != 0) {
        label = hf_lines_label(queue, &parcel->publication->message);
    } else if (rules->priority_max > 0) {
        priority = (uint8_t)hf_min(view_of(broker, parcel)->priority, rules->priority_max);
    } else if (rules->subject == HF_ON_QUORUM) {
        priority = view_of(broker, parcel)->priority > QUORUM_NORMAL_PRIORITY_MAX;
    }
    return (hf_destination){hf_cursor_open(queue, priority)->log, label};
}

static bool needs_notes(const hf_publication *publication) {
    return publication->message.notes.size == 0 &&
           (publication->ttl_ms != HF_NEVER || publication->key_count > 1);
}

static hf_span write_notes(hf_publish_scratch *scratch, const hf_publication *publication) {
    scratch->keys.size = 0;
    for (size_t i = 0; publication->key_count > 1 && i < publication->key_count; i++) {
        hf_buf_add_str8(&scratch->keys, publication->keys[i]);
    }
    hf_notes notes = {.ttl_ms = publication->ttl_ms,
                      .keys = hf_buf_span(&scratch->keys),
                      .hidden_key_count = (uint32_t)publication->hidden_key_count};
    hf_notes_write(&notes, &scratch->notes);
    return hf_buf_span(&scratch->notes);
}

size_t hf_publish_size(const hf_publication *publication, size_t target_count) {
    size_t size = hf_store_message_size(&publication->message, target_count) +
                  2 * target_count * HF_ID_RECORD_SIZE + NOTES_HEAD_SIZE;
    for (size_t i = 0; i < publication->key_count; i++) size += 1 + publication->keys[i].size;
    return size;
}

static void store(hf_broker *broker, const hf_parcel *parcel) {
    hf_publish_scratch *scratch = &broker->publish;
    size_t count = scratch->destinations.count;
    if (count == 0) return;
    hf_message message = parcel->publication->message;
    if (needs_notes(parcel->publication)) message.notes = write_notes(scratch, parcel->publication);
    hf_store_reserve(broker->store, hf_store_message_size(&message, count) +
                                        scratch->ids.count * HF_ID_RECORD_SIZE);
    hf_store_add_message(broker->store, &message, broker->now_ms, scratch->destinations.items,
                         count);
    for (size_t i = 0; i < count; i++) {
        hf_destination stored = scratch->destinations.items[i];
        if (stored.label & HF_LABEL_DOOMED) continue;
        hf_amount *incoming = &((hf_cursor *)stored.log->owner)->queue->incoming;
        *incoming = (hf_amount){incoming->count + 1, incoming->bytes + message.body.size};
    }
    for (size_t i = 0; i < scratch->ids.count; i++) {
        hf_new_id next = scratch->ids.items[i];
        /* The publisher will be told to send it again, and that must get through. */
        if (!next.of_gate || parcel->refuser == NULL)
            hf_ids_record(broker, next.id, next.window_ms);
    }
}

static void start_parcel(hf_publish_scratch *scratch) {
    scratch->destinations.count = scratch->ids.count = 0;
    scratch->last_gate_id = (hf_id){0};
}

static hf_status publish(hf_broker *broker, hf_parcel *parcel, bool limited, hf_waiter *waiter) {
    hf_publish_scratch *scratch = &broker->publish;
    start_parcel(scratch);
    uint64_t duplicate_count = 0;
    uint64_t refused_count = 0;
    for (size_t i = 0; i < parcel->targets.count; i++) {
        hf_target target = parcel->targets.items[i];
        hf_queue *queue = target.queue;
        if (!queue->screens && target.gate == NULL) {
            HF_VEC_PUSH(scratch->destinations,
                        (hf_destination){hf_queue_base_cursor(queue)->log, 0});
            continue;
        }
        hf_status status = judge(parcel, target, limited, waiter);
        if (status == HF_AGAIN) return status;
        bool doomed = status == HF_FULL && queue->rules.dead_letter_exchange.data != NULL &&
                      queue->rules.overflow == HF_OVERFLOW_REFUSE_AND_DEAD_LETTER;
        duplicate_count += status == HF_IN_USE;
        refused_count += status == HF_FULL && !doomed;
        if (status != HF_DONE && !doomed) continue;
        hf_destination destination = destination_in(queue, parcel);
        if (doomed) destination.label |= HF_LABEL_DOOMED;
        HF_VEC_PUSH(scratch->destinations, destination);
    }
    store(broker, parcel);
    broker->stats.dropped[HF_DROP_DUPLICATE] += duplicate_count;
    broker->stats.dropped[HF_DROP_REFUSED] += refused_count;
    return parcel->refuser == NULL ? HF_DONE : HF_FULL;
}

void hf_publish_start_trial(hf_broker *broker) {
    broker->publish.trial++;
}

hf_status hf_publish(hf_broker *broker, hf_targets targets, const hf_publication *publication,
                     hf_waiter *waiter, hf_ticket *ticket) {
    hf_parcel parcel = {publication, targets, .deduplicated = true};
    hf_publish_start_trial(broker);
    hf_status status = publish(broker, &parcel, true, waiter);
    if (status == HF_AGAIN) return status;
    broker->stats.published++;
    broker->stats.dropped[HF_DROP_UNROUTABLE] += targets.count == 0;
    /* Even with nothing stored, the outcome may rest on a deletion or an id that is on its way. */
    *ticket = hf_store_last_index(broker->store);
    return status;
}

hf_status hf_publish_try(hf_broker *broker, hf_parcel *parcel, hf_waiter *waiter) {
    start_parcel(&broker->publish);
    for (size_t i = 0; i < parcel->targets.count; i++) {
        hf_status status = judge(parcel, parcel->targets.items[i], true, waiter);
        if (status == HF_FULL || status == HF_AGAIN) return status;
    }
    return HF_DONE;
}

void hf_publish_tried(hf_broker *broker, hf_parcel *parcel) {
    hf_status status = publish(broker, parcel, false, NULL);
    HF_ASSERT(status == HF_DONE);
}

void hf_publish_scratch_free(hf_publish_scratch *scratch) {
    free(scratch->destinations.items);
    free(scratch->ids.items);
    hf_buf_free(&scratch->keys);
    hf_buf_free(&scratch->notes);
}
