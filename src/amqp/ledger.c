#include "amqp/ledger.h"

enum {
    RUN_LENGTH = 64
};

static uint64_t bit(uint64_t position) {
    return position < RUN_LENGTH ? (uint64_t)1 << position : 0;
}

/* Leaves at least half of the array free, so that sweeping costs a constant per run. */
static void sweep(amqp_ledger *ledger) {
    size_t kept = 0;
    for (size_t i = 0; i < ledger->runs.count; i++) {
        const amqp_run *run = &ledger->runs.items[i];
        if ((run->unacked | run->staged) != 0) ledger->runs.items[kept++] = *run;
    }
    ledger->runs.count = kept;
    ledger->oldest = 0;
    ledger->runs.items =
        hf_grow(ledger->runs.items, &ledger->runs.capacity, 2 * kept, sizeof(amqp_run));
}

static bool extend_last_run(amqp_ledger *ledger, uint64_t tag, const amqp_consumer *consumer,
                            const hf_delivery *delivery) {
    if (ledger->oldest == ledger->runs.count) return false;
    amqp_run *run = &ledger->runs.items[ledger->runs.count - 1];
    uint64_t position = tag - run->first_tag;
    if (position >= RUN_LENGTH || run->unacked == 0 || run->held_since_ms != HF_NEVER ||
        run->consumer != consumer || run->log_id != delivery->log_id) {
        return false;
    }
    if (position == 1) run->stride = delivery->offset - run->first_offset;
    if (run->first_offset + position * run->stride != delivery->offset) return false;
    run->unacked |= bit(position);
    return true;
}

void amqp_ledger_add(amqp_ledger *ledger, uint64_t tag, amqp_consumer *consumer,
                     uint64_t timeout_ms, const hf_delivery *delivery) {
    bool was_empty = ledger->count++ == 0;
    if (extend_last_run(ledger, tag, consumer, delivery)) return;
    if (was_empty) ledger->shortest_timeout_ms = HF_NEVER;
    amqp_ledger_expect_timeout(ledger, timeout_ms);
    if (ledger->runs.count == ledger->runs.capacity) sweep(ledger);
    HF_VEC_PUSH(ledger->runs, (amqp_run){tag, delivery->log_id, delivery->offset, 1, consumer,
                                         bit(0), 0, HF_NEVER, timeout_ms});
}

void amqp_ledger_stamp(amqp_ledger *ledger, uint64_t now_ms) {
    amqp_run *runs = ledger->runs.items;
    for (size_t i = ledger->runs.count; i > 0 && runs[i - 1].held_since_ms == HF_NEVER; i--) {
        runs[i - 1].held_since_ms = now_ms;
    }
}

/* The last run from `low` on that starts at or before `tag`, or `low` when there is none. */
static size_t find_run(const amqp_ledger *ledger, size_t low, uint64_t tag) {
    const amqp_run *runs = ledger->runs.items;
    size_t high = ledger->runs.count;
    if (low + 1 < high && runs[low + 1].first_tag > tag) return low;
    while (low + 1 < high) {
        size_t middle = low + (high - low) / 2;
        *(runs[middle].first_tag <= tag ? &low : &high) = middle;
    }
    return low;
}

static void visit_bits(const amqp_run *run, uint64_t bits, amqp_ledger_visitor *visitor) {
    while (bits != 0) {
        uint64_t first = (uint64_t)__builtin_ctzll(bits);
        uint64_t gaps = run->stride == 1 ? ~(bits >> first) : bit(1);
        uint64_t count = gaps == 0 ? RUN_LENGTH : (uint64_t)__builtin_ctzll(gaps);
        bits &= ~(bit(first + count) - 1);
        visitor->visit(visitor, run->consumer,
                       (hf_held){run->log_id, run->first_offset + first * run->stride, count});
    }
}

static void clear_bits(amqp_ledger *ledger, amqp_run *run, uint64_t bits, bool staging,
                       amqp_ledger_visitor *visitor) {
    bits &= run->unacked;
    if (bits == 0) return;
    run->unacked &= ~bits;
    if (staging) {
        if (run->staged == 0) HF_VEC_PUSH(ledger->staged_runs, run->first_tag);
        run->staged |= bits;
    } else {
        ledger->count -= (uint64_t)__builtin_popcountll(bits);
    }
    visit_bits(run, bits, visitor);
}

static bool clear_tags(amqp_ledger *ledger, amqp_tags tags, bool staging,
                       amqp_ledger_visitor *visitor) {
    bool everything = tags.multiple && tags.tag == 0;
    if (ledger->oldest == ledger->runs.count) return everything;
    amqp_run *runs = ledger->runs.items;
    size_t last = ledger->runs.count - 1;
    uint64_t last_bits = UINT64_MAX;
    if (!everything) {
        last = find_run(ledger, ledger->oldest, tags.tag);
        last_bits = bit(tags.tag - runs[last].first_tag);
        if ((runs[last].unacked & last_bits) == 0) return false;
        if (tags.multiple) last_bits |= last_bits - 1;
    }
    for (size_t i = tags.multiple ? ledger->oldest : last; i <= last; i++) {
        clear_bits(ledger, &runs[i], i == last ? last_bits : UINT64_MAX, staging, visitor);
    }
    while (ledger->oldest < ledger->runs.count && runs[ledger->oldest].unacked == 0) {
        ledger->oldest++;
    }
    return true;
}

bool amqp_ledger_take(amqp_ledger *ledger, amqp_tags tags, amqp_ledger_visitor *visitor) {
    return clear_tags(ledger, tags, false, visitor);
}

bool amqp_ledger_stage(amqp_ledger *ledger, amqp_tags tags, amqp_ledger_visitor *visitor) {
    return clear_tags(ledger, tags, true, visitor);
}

void amqp_ledger_commit(amqp_ledger *ledger, amqp_ledger_visitor *visitor) {
    for (size_t i = 0; i < ledger->staged_runs.count; i++) {
        amqp_run *run = &ledger->runs.items[find_run(ledger, 0, ledger->staged_runs.items[i])];
        ledger->count -= (uint64_t)__builtin_popcountll(run->staged);
        visit_bits(run, run->staged, visitor);
        run->staged = 0;
    }
    ledger->staged_runs.count = 0;
}

void amqp_ledger_rollback(amqp_ledger *ledger) {
    for (size_t i = 0; i < ledger->staged_runs.count; i++) {
        size_t index = find_run(ledger, 0, ledger->staged_runs.items[i]);
        amqp_run *run = &ledger->runs.items[index];
        run->unacked |= run->staged;
        run->staged = 0;
        ledger->oldest = hf_min(ledger->oldest, index);
    }
    ledger->staged_runs.count = 0;
}

void amqp_ledger_trim(amqp_ledger *ledger) {
    if (ledger->count > 0) return;
    free(ledger->runs.items);
    free(ledger->staged_runs.items);
    *ledger = (amqp_ledger){0};
}
