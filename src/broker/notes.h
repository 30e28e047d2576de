/* notes.h: what the broker stores with a message: its time to live, its further keys, and where it
 * has died. A publisher cannot write them. Each protocol shows them in its own way.
 *
 *   notes:  flags u8 | ttl u64 | exchange str8 | hidden keys u32 | keys str32 | death*
 *   keys:   str8*
 *   death:  queue str8 | reason u8 | first u8 | count u64 | time u64 | ttl u64 | exchange str8 |
 *           keys str32 | latest exchange str8 */
#pragma once

#include "base/buf.h"
#include "broker/rules.h"

typedef enum {
    HF_DEATH_REJECTED,
    HF_DEATH_EXPIRED,
    HF_DEATH_OVERFLOW,
    HF_DEATH_DELIVERY_LIMIT,
    HF_DEATH_REASON_COUNT,
} hf_death_reason;

typedef struct {
    uint64_t ttl_ms;  /* HF_NEVER when it has none, as after any death. */
    bool was_delayed; /* Its delay is over, and must not be served again. */
    bool rerouted;    /* `exchange` and the first key stand for those it was published with. */
    hf_span exchange;
    hf_span keys; /* Empty when it has only the one it was published with. */
    uint32_t hidden_key_count;
    hf_span deaths; /* Newest first; one for each queue and reason. */
} hf_notes;

/* All but `count` and `latest_exchange` tell of its first death in this queue for this reason. */
typedef struct {
    hf_span queue;
    hf_death_reason reason;
    bool is_first; /* Of all the message's deaths. */
    uint64_t count;
    uint64_t time_ms; /* Since the epoch. */
    uint64_t ttl_ms;  /* The message's own until then, or HF_NEVER. */
    hf_span exchange;
    hf_span keys; /* Without the hidden ones. */
    hf_span latest_exchange;
} hf_death;

/* Empty bytes give the notes of a plain message. */
hf_notes hf_notes_read(hf_span bytes);
/* Replaces the contents of `out`, which nothing in `notes` may point into. */
void hf_notes_write(const hf_notes *notes, hf_buf *out);

/* False at the end. */
bool hf_deaths_next(hf_reader *deaths, hf_death *death);
/* Replaces the contents of `out` with `deaths` after one more. */
void hf_deaths_add(hf_span deaths, hf_death death, hf_buf *out);
/* True when the message has died in `queue`, and no consumer has had a say since. */
bool hf_deaths_cycle(hf_span deaths, hf_span queue);
