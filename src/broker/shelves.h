/* shelves.h: sets of offsets, each under a tag that says what has become of those messages. An
 * offset is on one shelf at most. Starts zeroed; empty, it holds no memory. */
#pragma once

#include "base/ranges.h"

typedef enum {
    HF_SHELF_GONE,
    HF_SHELF_DOOMED,      /* To be dead-lettered. The value is the reason. */
    HF_SHELF_KEPT,        /* For replay. The value is a time no earlier than the settlement. */
    HF_SHELF_EXPIRED,     /* The same, and it expired without being dead-lettered. */
    HF_SHELF_FAILED,      /* Unsettled. The value is as hf_failure_value gives. */
    HF_SHELF_BACKING_OFF, /* The same, and a timer ends its wait. */
    HF_SHELF_REVIVED,     /* Unsettled again, and past expiring. The value numbers the replay. */
    HF_SHELF_KIND_COUNT,
} hf_shelf_kind;

typedef struct {
    hf_shelf_kind kind;
    uint64_t value;
    uint64_t due_ms; /* Of a back-off whose timers have yet to be set. */
} hf_shelf_tag;

typedef struct {
    hf_shelf_tag tag;
    hf_ranges offsets;
} hf_shelf;

typedef struct hf_shelf_index hf_shelf_index;

typedef struct {
    HF_VEC(hf_shelf) slots; /* Some may be empty. */
    hf_shelf_index *index;  /* Made when they are many. */
} hf_shelves;

/* The first shelf from this slot on, or NULL. */
static inline hf_shelf *hf_shelves_next(const hf_shelves *shelves, size_t slot) {
    while (slot < shelves->slots.count && shelves->slots.items[slot].offsets.size == 0) slot++;
    return slot < shelves->slots.count ? &shelves->slots.items[slot] : NULL;
}

#define HF_SHELVES_EACH(shelf, shelves)                                                            \
    for (hf_shelf *shelf = hf_shelves_next(shelves, 0); (shelf) != NULL;                           \
         (shelf) = hf_shelves_next(shelves, (size_t)((shelf) - (shelves)->slots.items) + 1))

/* A revived message counts its failures anew, and its old timers are still there. The number of the
 * log's last replay tells them apart. */
static inline uint64_t hf_failure_value(uint32_t failure_count, uint64_t revival_count) {
    return (revival_count & INT16_MAX) << 32 | failure_count;
}
static inline uint32_t hf_failure_count(uint64_t value) {
    return (uint32_t)value;
}

static inline bool hf_shelf_keeps(hf_shelf_kind kind) {
    return kind == HF_SHELF_KEPT || kind == HF_SHELF_EXPIRED;
}

/* `offsets` is not one of the shelves' own sets. */
void hf_shelves_put(hf_shelves *shelves, hf_shelf_tag tag, const hf_ranges *offsets);
void hf_shelves_remove(hf_shelves *shelves, const hf_ranges *offsets);
void hf_shelves_clear(hf_shelves *shelves);
/* The value of the shelf that has `offset`, or 0. */
uint64_t hf_shelves_value(const hf_shelves *shelves, uint64_t offset);
uint64_t hf_shelves_count(const hf_shelves *shelves, hf_shelf_kind kind);
