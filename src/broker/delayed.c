/* delayed.c: listing and cancelling the messages that a delayed exchange holds. */
#include "broker/cursor.h"
#include "broker/fate.h"
#include "broker/mover.h"
#include "broker/operations.h"
#include "broker/time.h"
#include "broker/waiting.h"

uint64_t hf_delayed_count(const hf_exchange *exchange) {
    hf_census census = hf_queue_census(exchange->holder);
    return census.ready + census.moving + census.stuck;
}

hf_status hf_delayed_next(hf_exchange *exchange, uint64_t from, hf_waiter *waiter,
                          hf_delayed *delayed) {
    hf_cursor *cursor = hf_queue_base_cursor(exchange->holder);
    const hf_ranges *sets[] = {&cursor->ready, &cursor->moving[0], &cursor->stuck[0]};
    const hf_ranges *holding = NULL;
    delayed->id = UINT64_MAX;
    for (size_t i = 0; i < HF_COUNT(sets); i++) {
        hf_range run = hf_ranges_next(sets[i], from);
        if (hf_range_empty(run) || run.first > delayed->id) continue;
        holding = sets[i];
        delayed->id = run.first;
    }
    if (holding == NULL) return HF_EMPTY;

    const hf_location *at = NULL;
    hf_message message;
    hf_status status = hf_cursor_read(cursor, delayed->id, holding, &at, &message);
    if (status == HF_AGAIN) hf_waiter_arm(&exchange->holder->waiters, waiter);
    if (status != HF_DONE) return status;
    delayed->due_ms = hf_time_to_epoch(exchange->broker, at->label);
    delayed->body_size = message.body.size;
    hf_codec *codec = hf_codec_of(exchange->broker, &message);
    codec->view(codec, &message, &delayed->view);
    return HF_DONE;
}

hf_status hf_delayed_cancel(hf_exchange *exchange, uint64_t id, hf_ticket *ticket) {
    hf_cursor *cursor = hf_queue_base_cursor(exchange->holder);
    if (id >= cursor->log->end) return HF_NOT_FOUND;
    hf_ranges cancelled = {0};
    hf_ranges_add_within(&cancelled, &cursor->ready, hf_range_at(id));
    hf_cursor_take(cursor, hf_range_at(id), 0);
    hf_mover_withdraw(cursor, hf_range_at(id), &cancelled);
    if (cancelled.size == 0) return HF_NOT_FOUND;
    hf_fate_retire(cursor, (hf_shelf_tag){.kind = HF_SHELF_GONE}, &cancelled);
    exchange->broker->stats.dropped[HF_DROP_CANCELLED]++;
    *ticket = hf_broker_barrier(exchange->broker);
    return HF_DONE;
}
