#include "broker/mover.h"

#include "base/log.h"
#include "broker/alarms.h"
#include "broker/cursor.h"
#include "broker/fate.h"
#include "broker/publish.h"
#include "broker/queue.h"
#include "broker/shelving.h"
#include "broker/time.h"

#define PARKED_SUFFIX ".parked"

enum {
    RETRY_MS = 500,
    RETRY_AFTER_PROGRESS_MS = 10,
    CHECKPOINT_PAUSE_MS = 5,
    /* Trying many again takes time, and must stay a small share of it. */
    STUCK_PER_RETRY_MS = 100,
};

/* ---- One message ---- */

/* The keys that it was routed by, as notes hold them. */
static hf_span keys_of(hf_move_scratch *scratch, const hf_notes *notes, hf_span own_key) {
    if (notes->keys.size > 0) return notes->keys;
    scratch->key_list.size = 0;
    hf_buf_add_str8(&scratch->key_list, own_key);
    return hf_buf_span(&scratch->key_list);
}

static void split_keys(hf_move_scratch *scratch, hf_span keys) {
    scratch->keys.count = 0;
    hf_reader reader = hf_reader_of(keys);
    do {
        HF_VEC_PUSH(scratch->keys, hf_read_str8(&reader));
    } while (reader.left > 0);
}

static hf_span shown_keys(hf_move_scratch *scratch, const hf_notes *notes) {
    split_keys(scratch, notes->keys);
    size_t size = 0;
    for (size_t i = 0; i + notes->hidden_key_count < scratch->keys.count; i++) {
        size += 1 + scratch->keys.items[i].size;
    }
    return (hf_span){notes->keys.data, hf_min(size, notes->keys.size)};
}

static void note_death(const hf_queue *queue, hf_death_reason reason, hf_span exchange,
                       hf_notes *notes) {
    hf_broker *broker = queue->broker;
    hf_move_scratch *scratch = &broker->move;
    hf_death death = {
        .queue = queue->spec.name,
        .reason = reason,
        .time_ms = hf_time_to_epoch(broker, broker->now_ms),
        .ttl_ms = notes->ttl_ms,
        .exchange = notes->rerouted ? notes->exchange : exchange,
        .keys = shown_keys(scratch, notes),
    };
    hf_deaths_add(notes->deaths, death, &scratch->deaths);
    notes->deaths = hf_buf_span(&scratch->deaths);
    notes->ttl_ms = HF_NEVER;

    const hf_rules *rules = &queue->rules;
    if (rules->dead_letter_exchange.data == NULL) return;
    notes->rerouted = true;
    notes->exchange = rules->dead_letter_exchange;
    if (rules->dead_letter_key.data == NULL) return;
    notes->keys = keys_of(scratch, &(hf_notes){0}, rules->dead_letter_key);
    notes->hidden_key_count = 0;
}

static hf_publication next_life(const hf_queue *queue, hf_death_reason reason, hf_message message) {
    hf_move_scratch *scratch = &queue->broker->move;
    hf_codec *codec = hf_codec_of(queue->broker, &message);
    hf_view view;
    codec->view(codec, &message, &view);
    hf_notes notes = hf_notes_read(message.notes);
    notes.keys = keys_of(scratch, &notes, view.key);
    if (queue->is_holder) {
        notes.was_delayed = true;
    } else {
        note_death(queue, reason, view.exchange, &notes);
    }
    hf_notes_write(&notes, &scratch->notes);
    split_keys(scratch, notes.keys);
    message.notes = hf_buf_span(&scratch->notes);
    return (hf_publication){message, scratch->keys.items, scratch->keys.count,
                            notes.hidden_key_count, notes.ttl_ms};
}

/* NULL while it is being made; the mover's waiter is armed then. */
static hf_queue *parking_for(hf_queue *queue) {
    uint8_t name[UINT8_MAX];
    hf_span suffix = hf_span_of(PARKED_SUFFIX);
    hf_span stem = {queue->spec.name.data,
                    hf_min(queue->spec.name.size, sizeof name - suffix.size)};
    hf_put_span(hf_put_span(name, stem), suffix);
    hf_queue_spec spec = {.name = {name, stem.size + suffix.size}, .durable = true};
    hf_queue *parking = hf_queue_by_name(queue->vhost, spec.name);
    if (parking != NULL && parking->deletion == 0) return parking;
    hf_broker_await(queue->broker, hf_queue_propose(queue->broker, queue->vhost, 0, &spec),
                    &queue->mover.waiter);
    return NULL;
}

/* Leaves out the queues that it would circle through for ever. */
static hf_targets without_cycles(hf_broker *broker, const hf_publication *publication) {
    hf_span deaths = hf_notes_read(publication->message.notes).deaths;
    hf_target *targets = broker->route.targets.items;
    size_t kept = 0;
    for (size_t i = 0; i < broker->route.targets.count; i++) {
        const hf_queue *queue = targets[i].queue;
        if (queue->is_holder || !hf_deaths_cycle(deaths, queue->spec.name))
            targets[kept++] = targets[i];
    }
    return (hf_targets){targets, kept};
}

static bool has_target(hf_targets targets, uint64_t queue_id) {
    for (size_t i = 0; i < targets.count; i++) {
        if (targets.items[i].queue->id == queue_id) return true;
    }
    return false;
}

/* HF_DONE, or HF_AGAIN when the queue will get a turn for it. */
static hf_status find_room(hf_queue *queue, size_t size) {
    hf_broker *broker = queue->broker;
    hf_room room = hf_store_room_to_move(broker->store, size);
    queue->mover.cramped = room == HF_NO_ROOM;
    if (room == HF_ROOM) return HF_DONE;
    hf_ticket next = hf_store_applied_index(broker->store) + 1;
    if (room == HF_ROOM_SOON && next <= hf_store_last_index(broker->store))
        return hf_broker_await(broker, next, &queue->mover.waiter);
    hf_alarm_set(queue, broker->now_ms + (room == HF_NO_ROOM ? RETRY_MS : CHECKPOINT_PAUSE_MS));
    return HF_AGAIN;
}

/* HF_DONE, HF_AGAIN, or HF_FULL. */
static hf_status hand_over(hf_cursor *cursor, uint64_t offset, hf_targets targets,
                           const hf_publication *publication) {
    hf_queue *queue = cursor->queue;
    hf_broker *broker = queue->broker;
    hf_mover *mover = &queue->mover;
    size_t size = hf_publish_size(publication, targets.count) + HF_SHELVE_ONE_SIZE;
    /* A dead letter is no resend, even when it has waited in a delayed exchange. */
    bool has_died = hf_notes_read(publication->message.notes).deaths.size > 0;
    hf_parcel parcel = {publication, targets, .deduplicated = !has_died};
    hf_status status = find_room(queue, size);
    if (status == HF_DONE) {
        hf_publish_start_trial(broker);
        status = hf_publish_try(broker, &parcel, &mover->waiter);
    }
    if (parcel.refuser != NULL) {
        /* One that is too large even for an empty queue holds up no other. */
        if (publication->message.body.size <= parcel.refuser->rules.bytes_max)
            mover->refused_by = parcel.refuser->id;
        mover->worth_retrying = true;
    }
    if (status != HF_DONE) return status;
    hf_store_reserve(broker->store, size);
    hf_publish_tried(broker, &parcel);
    hf_shelving_record_one(cursor, hf_fate_settled(queue, HF_SHELF_KEPT), offset);
    return HF_DONE;
}

/* HF_DONE, HF_AGAIN, or else it is stuck. `exchange` is NULL for one that is to be parked. */
static hf_status move(hf_cursor *cursor, uint64_t offset, hf_death_reason reason,
                      hf_exchange *exchange, const hf_ranges *set) {
    hf_queue *queue = cursor->queue;
    hf_stats *stats = &queue->broker->stats;
    hf_target parking = {exchange == NULL ? parking_for(queue) : NULL, NULL};
    if (exchange == NULL && parking.queue == NULL) return HF_AGAIN;
    const hf_location *at = NULL;
    hf_message message;
    hf_status status = hf_cursor_read(cursor, offset, set, &at, &message);
    queue->mover.worth_retrying |= status == HF_UNREADABLE;
    if (status != HF_DONE) return status;

    hf_publication publication = next_life(queue, reason, message);
    hf_targets routed =
        exchange == NULL ? (hf_targets){&parking, 1} : hf_route(exchange, &publication);
    bool is_dead_letter = exchange != NULL && !queue->is_holder;
    if (is_dead_letter && routed.count == 0) return HF_NOT_FOUND;
    hf_targets targets = is_dead_letter ? without_cycles(queue->broker, &publication) : routed;
    /* It must not overtake those that wait for the same queue. */
    if (set == &cursor->moving[reason] && has_target(targets, queue->mover.refused_by))
        return HF_FULL;
    status = hand_over(cursor, offset, targets, &publication);
    if (status != HF_DONE) return status;
    stats->dropped[HF_DROP_CYCLE] += routed.count - targets.count;
    stats->dropped[HF_DROP_UNROUTABLE] += routed.count == 0;
    stats->dead_lettered += is_dead_letter && targets.count > 0;
    stats->parked += exchange == NULL;
    return HF_DONE;
}

/* ---- A queue's messages ---- */

static uint64_t retry_pause_ms(const hf_queue *queue, uint64_t stuck_count) {
    return (queue->mover.progressed ? RETRY_AFTER_PROGRESS_MS : RETRY_MS) +
           stuck_count / STUCK_PER_RETRY_MS;
}

static void get_stuck(hf_cursor *cursor, hf_death_reason reason, hf_range offsets) {
    hf_queue *queue = cursor->queue;
    hf_ranges_remove(&cursor->moving[reason], offsets);
    hf_ranges_add(&cursor->stuck[reason], offsets);
    if (queue->mover.warned) return;
    queue->mover.warned = true;
    hf_log(HF_LOG_WARNING, "%s '%.*s' keeps messages whose target is missing or full",
           queue->is_holder ? "delayed exchange" : "queue", HF_SPAN_ARG(queue->spec.name));
}

static uint64_t next_offset(hf_cursor *cursor, const hf_ranges *moving) {
    hf_mover *mover = &cursor->queue->mover;
    for (; mover->due_taken < mover->due.count; mover->due_taken++) {
        uint64_t offset = mover->due.items[mover->due_taken];
        if (hf_ranges_has(moving, offset)) return offset;
    }
    return hf_ranges_next(moving, 0).first;
}

static bool parks(const hf_queue *queue) {
    return !queue->is_holder && queue->rules.dead_letter_exchange.data == NULL;
}

/* NULL when it is missing, or the queue has none. */
static hf_exchange *exchange_of(const hf_queue *queue) {
    if (queue->is_holder) return hf_exchange_by_id(queue->broker, queue->id);
    return parks(queue) ? NULL
                        : hf_exchange_by_name(queue->vhost, queue->rules.dead_letter_exchange);
}

/* False when it has to wait. */
static bool move_some(hf_cursor *cursor, hf_death_reason reason, size_t *left) {
    hf_queue *queue = cursor->queue;
    hf_ranges *moving = &cursor->moving[reason];
    hf_exchange *exchange = exchange_of(queue);
    for (; moving->size > 0 && *left > 0; --*left) {
        hf_range run = hf_ranges_next(moving, 0);
        if (!queue->is_holder && !hf_fate_moves(queue, reason)) {
            /* A policy has taken the dead-letter exchange away. */
            hf_ranges_remove(moving, run);
            hf_fate_die(cursor, run, reason);
        } else if (exchange == NULL && !parks(queue)) {
            get_stuck(cursor, reason, run);
        } else {
            uint64_t offset = next_offset(cursor, moving);
            hf_status status = move(cursor, offset, reason, exchange, moving);
            if (status == HF_AGAIN) return false;
            queue->mover.progressed |= status == HF_DONE && queue->mover.retrying;
            if (status != HF_DONE) get_stuck(cursor, reason, hf_range_at(offset));
            hf_ranges_remove(moving, hf_range_at(offset));
        }
    }
    if (*left == 0) hf_queue_activate(queue);
    return *left > 0;
}

/* Moves the oldest stuck ones, up to the first that stays. HF_AGAIN when it has to wait. */
static hf_status move_oldest(hf_cursor *cursor, hf_death_reason reason, size_t *left) {
    hf_queue *queue = cursor->queue;
    hf_ranges *stuck = &cursor->stuck[reason];
    hf_exchange *exchange = exchange_of(queue);
    for (; stuck->size > 0; --*left) {
        if (exchange == NULL && !(parks(queue) && hf_fate_moves(queue, reason)))
            return HF_NOT_FOUND;
        if (*left == 0) {
            hf_queue_activate(queue);
            return HF_AGAIN;
        }
        uint64_t offset = hf_ranges_next(stuck, 0).first;
        hf_status status = move(cursor, offset, reason, exchange, stuck);
        if (status != HF_DONE) return status;
        hf_ranges_remove(stuck, hf_range_at(offset));
        queue->mover.refill_pause_ms = 0;
    }
    return HF_DONE;
}

/* Fills a full target as it drains, at a cost that does not grow with how many wait for it. False
 * when it has to wait. */
static bool refill(hf_queue *queue, size_t *left) {
    hf_mover *mover = &queue->mover;
    hf_status status = HF_DONE;
    HF_CURSORS_EACH (cursor, queue) {
        for (hf_death_reason reason = 0; status == HF_DONE && reason < HF_DEATH_REASON_COUNT;
             reason++)
            status = move_oldest(cursor, reason, left);
    }
    if (status == HF_AGAIN) return false;
    if (status == HF_DONE) mover->refused_by = 0;
    mover->refill_pause_ms = hf_min(2 * mover->refill_pause_ms + 1, RETRY_MS);
    mover->refill_at_ms = queue->broker->now_ms + mover->refill_pause_ms;
    return true;
}

static void retry_stuck(hf_queue *queue) {
    hf_mover *mover = &queue->mover;
    uint64_t version = queue->broker->topology_version;
    mover->retry_at_ms = 0;
    mover->progressed = false;
    if (!mover->worth_retrying && mover->topology_seen == version) return;
    mover->topology_seen = version;
    mover->worth_retrying = false;
    mover->refused_by = 0;
    mover->retrying = true;
    HF_CURSORS_EACH (cursor, queue) {
        for (size_t i = 0; i < HF_DEATH_REASON_COUNT; i++) {
            hf_ranges_add_all(&cursor->moving[i], &cursor->stuck[i]);
            hf_ranges_clear(&cursor->stuck[i]);
        }
    }
}

static void drop_taken_due(hf_mover *mover) {
    if (mover->due_taken == 0) return;
    mover->due.count -= mover->due_taken;
    memmove(mover->due.items, mover->due.items + mover->due_taken,
            mover->due.count * sizeof(uint64_t));
    mover->due_taken = 0;
}

void hf_mover_turn(hf_queue *queue) {
    hf_mover *mover = &queue->mover;
    uint64_t now_ms = queue->broker->now_ms;
    if (hf_waiter_armed(&mover->waiter)) return;
    if (mover->retry_at_ms != 0 && now_ms >= mover->retry_at_ms) retry_stuck(queue);
    size_t left = HF_TURN_BUDGET;
    HF_CURSORS_EACH (cursor, queue) {
        for (hf_death_reason reason = 0; reason < HF_DEATH_REASON_COUNT; reason++) {
            if (cursor->moving[reason].size > 0 && !move_some(cursor, reason, &left)) {
                drop_taken_due(mover);
                return;
            }
        }
    }
    mover->due.count = mover->due_taken = 0;
    mover->retrying = mover->cramped = false;
    if (mover->refused_by != 0 && now_ms >= mover->refill_at_ms && !refill(queue, &left)) return;
    uint64_t stuck_count = hf_queue_census(queue).stuck;
    if (stuck_count == 0) {
        mover->retry_at_ms = mover->refused_by = 0;
        return;
    }
    if (mover->retry_at_ms == 0) mover->retry_at_ms = now_ms + retry_pause_ms(queue, stuck_count);
    hf_alarm_set(queue, mover->retry_at_ms);
    if (mover->refused_by != 0) hf_alarm_set(queue, mover->refill_at_ms);
}

void hf_mover_release(hf_cursor *cursor, uint64_t offset) {
    hf_mover *mover = &cursor->queue->mover;
    hf_cursor_take(cursor, hf_range_at(offset), 0);
    hf_ranges_add(&cursor->moving[0], hf_range_at(offset));
    if (mover->due.count < HF_TURN_BUDGET) HF_VEC_PUSH(mover->due, offset);
    hf_queue_activate(cursor->queue);
}

bool hf_mover_behind(const hf_queue *holder) {
    /* That wait can be long, and other timers must not share it. */
    return holder->mover.due.count >= HF_TURN_BUDGET && !holder->mover.cramped;
}

bool hf_mover_busy(const hf_queue *queue) {
    return !queue->is_holder && hf_queue_census(queue).moving > 0 && !queue->mover.cramped;
}

void hf_mover_withdraw(hf_cursor *cursor, hf_range range, hf_ranges *taken) {
    for (size_t i = 0; i < HF_DEATH_REASON_COUNT; i++) {
        hf_ranges *sets[] = {&cursor->moving[i], &cursor->stuck[i]};
        for (size_t j = 0; j < HF_COUNT(sets); j++) {
            hf_ranges_add_within(taken, sets[j], range);
            hf_ranges_remove(sets[j], range);
        }
    }
    hf_queue_activate(cursor->queue);
}

void hf_mover_free(hf_mover *mover) {
    hf_waiter_cancel(&mover->waiter);
    free(mover->due.items);
}
