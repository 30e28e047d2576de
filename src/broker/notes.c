#include "broker/notes.h"

enum {
    WAS_DELAYED = 1,
    REROUTED = 2,
};

hf_notes hf_notes_read(hf_span bytes) {
    hf_reader reader = hf_reader_of(bytes);
    uint8_t flags = hf_read_u8(&reader);
    hf_notes notes = {
        .ttl_ms = hf_read_u64(&reader),
        .was_delayed = flags & WAS_DELAYED,
        .rerouted = flags & REROUTED,
    };
    notes.exchange = hf_read_str8(&reader);
    notes.hidden_key_count = hf_read_u32(&reader);
    notes.keys = hf_read_str32(&reader);
    notes.deaths = hf_read_rest(&reader);
    return reader.failed ? (hf_notes){.ttl_ms = HF_NEVER} : notes;
}

void hf_notes_write(const hf_notes *notes, hf_buf *out) {
    out->size = 0;
    hf_buf_add_u8(out, (uint8_t)(notes->was_delayed * WAS_DELAYED | notes->rerouted * REROUTED));
    hf_buf_add_u64(out, notes->ttl_ms);
    hf_buf_add_str8(out, notes->exchange);
    hf_buf_add_u32(out, notes->hidden_key_count);
    hf_buf_add_str32(out, notes->keys);
    hf_buf_add(out, notes->deaths);
}

bool hf_deaths_next(hf_reader *deaths, hf_death *death) {
    death->queue = hf_read_str8(deaths);
    death->reason = hf_read_u8(deaths);
    death->is_first = hf_read_u8(deaths);
    death->count = hf_read_u64(deaths);
    death->time_ms = hf_read_u64(deaths);
    death->ttl_ms = hf_read_u64(deaths);
    death->exchange = hf_read_str8(deaths);
    death->keys = hf_read_str32(deaths);
    death->latest_exchange = hf_read_str8(deaths);
    return !deaths->failed && death->reason < HF_DEATH_REASON_COUNT;
}

static void add_death(hf_buf *out, const hf_death *death) {
    hf_buf_add_str8(out, death->queue);
    hf_buf_add_u8(out, (uint8_t)death->reason);
    hf_buf_add_u8(out, death->is_first);
    hf_buf_add_u64(out, death->count);
    hf_buf_add_u64(out, death->time_ms);
    hf_buf_add_u64(out, death->ttl_ms);
    hf_buf_add_str8(out, death->exchange);
    hf_buf_add_str32(out, death->keys);
    hf_buf_add_str8(out, death->latest_exchange);
}

static bool same_cause(const hf_death *a, const hf_death *b) {
    return a->reason == b->reason && hf_span_equal(a->queue, b->queue);
}

void hf_deaths_add(hf_span deaths, hf_death death, hf_buf *out) {
    death.is_first = deaths.size == 0;
    death.count = 0;
    hf_span exchange = death.exchange;
    hf_death earlier;
    for (hf_reader reader = hf_reader_of(deaths); hf_deaths_next(&reader, &earlier);) {
        if (same_cause(&earlier, &death)) death = earlier;
    }
    death.count++;
    death.latest_exchange = exchange;
    out->size = 0;
    add_death(out, &death);
    for (hf_reader reader = hf_reader_of(deaths); hf_deaths_next(&reader, &earlier);) {
        if (!same_cause(&earlier, &death)) add_death(out, &earlier);
    }
}

bool hf_deaths_cycle(hf_span deaths, hf_span queue) {
    hf_death death;
    for (hf_reader reader = hf_reader_of(deaths); hf_deaths_next(&reader, &death);) {
        if (death.reason == HF_DEATH_REJECTED || death.reason == HF_DEATH_DELIVERY_LIMIT) break;
        if (hf_span_equal(death.queue, queue)) return true;
    }
    return false;
}
