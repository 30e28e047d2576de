/* letter.h: what is known of one message in a line. The broker moves and drops messages unseen, so
 * the model keeps the last sighting, and works out what the rules allow to have happened since. */
#pragma once

#include "sim/life/design.h"
#include "sim/payload.h"
#include "sim/stage.h"

/* By so much the broker may round a time up. */
#define SIM_ROUNDING_MS 2

typedef enum {
    SIM_MAIN,
    SIM_TARGET,
    SIM_PARKED,
    SIM_PLACE_COUNT,
} sim_place;

/* Whether a message is in its line, if no rule has dropped it. */
typedef enum {
    SIM_NO,
    SIM_MAYBE,
    SIM_YES,
} sim_presence;

/* Why a message last went, which decides what can bring it back. */
typedef enum {
    SIM_FOR_GOOD, /* Purged, cancelled, or never stored. */
    SIM_SETTLED,
    SIM_EXPIRED,
    SIM_DROPPED, /* Expired, or over a limit. */
    SIM_UNKNOWN,
} sim_cause;

typedef struct {
    hf_link link;
    sim_stage *stage;
    const sim_design *design;

    sim_payload payload;
    uint8_t priority;
    uint64_t key; /* 0 for none. */
    uint64_t ttl_ms, delay_ms;
    sim_moment born;
    sim_change published;
    bool refused; /* A full queue took it as a dead letter. */

    /* The last change that clients made to its presence. A crash may take that back. */
    sim_change change;
    sim_presence before, after;
    sim_cause cause;

    unsigned may, must;  /* The features that were on at any time of its life, and at all times. */
    bool crowded;        /* At some time it may have been over a limit of the main queue. */
    sim_change replayed; /* The last replay that may have brought it back. */
    sim_change revived;  /* It was gone before this replay, so if it is there now it was revived. */

    /* The last sighting, and what followed. */
    bool seen, delivered; /* Offered there, and taken. */
    bool came_unasked;    /* No client had a part in its last death. */
    sim_place place;
    uint64_t entered_ms; /* The earliest that it can have come there, by the fast clock. */
    uint64_t log_id, offset;
    uint64_t deaths[SIM_PLACE_COUNT][HF_DEATH_REASON_COUNT];
    uint32_t failure_count;
    bool out;
    const hf_consumer *holder; /* While it is out, and that one has been the single consumer. */
    sim_change answered;       /* A reject or a requeue. */
    hf_outcome outcome;
    bool answer_counts; /* False for the requeue that a stop brings. */
    sim_moment answered_at;
    uint32_t left_in_run; /* The run in which the broker showed that it had left its place. */
} sim_letter;

#define SIM_LETTER "message %" PRIu64
#define SIM_LETTER_REQUIRE(letter, condition, promise, text)                                       \
    SIM_REQUIRE(condition, promise ": " SIM_LETTER " " text, (letter)->payload.number)

static inline sim_letter *sim_letter_of(hf_link *link) {
    return HF_CONTAINER(link, sim_letter, link);
}

/* What counts against a queue's limits. */
typedef struct {
    uint64_t count, bytes;
} sim_load;

static inline void sim_load_add(sim_load *sum, const sim_letter *letter) {
    sum->count++;
    sum->bytes += letter->payload.size;
}
static inline bool sim_load_exceeds(sim_load sum, const sim_design *design, unsigned features) {
    return ((features & SIM_LENGTH) != 0 && sum.count > design->length_max) ||
           ((features & SIM_BYTES) != 0 && sum.bytes > design->bytes_max);
}

/* As this run's broker should have it, and as the next one would after a power cut. */
sim_presence sim_letter_presence(const sim_letter *letter);
sim_presence sim_letter_durable(const sim_letter *letter);
void sim_letter_change(sim_letter *letter, sim_presence after, sim_change change);
/* For what is known to be on disk. */
void sim_letter_fix(sim_letter *letter, sim_presence presence);

/* True until it is seen to have died. */
bool sim_letter_is_first_life(const sim_letter *letter);
/* With `may` or `must`: its time to live at `place`, or HF_NEVER. */
uint64_t sim_letter_ttl(const sim_letter *letter, sim_place place, unsigned features);
bool sim_letter_answered(const sim_letter *letter, hf_outcome outcome);
/* True when no crash can have taken its answer back. */
bool sim_letter_answer_stands(const sim_letter *letter);

/* What the rules allow to have happened since the last sighting. */
bool sim_letter_may_expire(const sim_letter *letter);
bool sim_letter_may_be_poison(const sim_letter *letter);
bool sim_letter_may_leave(const sim_letter *letter);  /* Its place. */
bool sim_letter_may_vanish(const sim_letter *letter); /* From the line. */
/* A timer is only sure to have fired when the broker is at rest. */
bool sim_letter_may_be_delayed(const sim_letter *letter, bool at_rest);
bool sim_letter_may_back_off(const sim_letter *letter, bool at_rest);

/* What they demand. */
bool sim_letter_is_overdue(const sim_letter *letter); /* It has outlived its TTL. */
/* It is in the main queue and not out, for sure. */
bool sim_letter_waits(const sim_letter *letter);
static inline bool sim_letter_has_left(const sim_letter *letter) {
    return letter->left_in_run == sim_history_run(&letter->stage->history);
}

/* Observations, as in the plain ledger. The broker has shown that it is somewhere, */
void sim_letter_see_present(sim_letter *letter);
/* that it is not in its place, */
void sim_letter_see_left(sim_letter *letter);
/* or, at rest, that it is nowhere. */
void sim_letter_see_gone(sim_letter *letter);
