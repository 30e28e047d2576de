/* actor.h: one session on the lines and the stream, keeping their models in step with each call. */
#pragma once

#include "sim/life/line.h"
#include "sim/life/stream.h"

enum {
    SIM_LINES = 3
};

typedef struct sim_life sim_life;
typedef struct sim_actor sim_actor;

typedef struct {
    hf_consumer consumer;
    sim_actor *actor;
    sim_line *line; /* NULL while it is not attached. */
    sim_place place;
    size_t prefetch; /* Counts all that its actor holds. */
    bool auto_accept;
} sim_taker;

typedef struct {
    hf_consumer consumer;
    bool attached;
    uint64_t credit;
    sim_reading reading;
} sim_reader;

typedef struct {
    sim_line *line;
    sim_letter *letter;
} sim_holding;

/* What a command is about. It stays as it is while the command waits and tries again. */
typedef struct {
    size_t line;
    sim_place place;
    size_t size, count;
    uint64_t dice;
    sim_cut cut;
    hf_replay replay;
    bool unfit_only; /* Of a cancel: nothing may be pending but what its queue can never take. */
} sim_errand;

struct sim_actor {
    sim_life *life;
    sim_stage *stage;
    size_t number;
    hf_session *session; /* NULL while it is not connected. */
    hf_waiter waiter;
    void (*command)(sim_actor *actor); /* Runs again when the waiter wakes. */
    sim_errand errand;
    hf_ticket awaited;
    sim_taker takers[SIM_LINES][SIM_PLACE_COUNT];
    sim_reader reader;
    HF_VEC(sim_holding) held;
};

void sim_actor_connect(sim_actor *actor);
/* As those of the plain client. */
void sim_actor_disconnect(sim_actor *actor);
void sim_actor_abandon(sim_actor *actor);
hf_queue *sim_actor_find(sim_actor *actor, const char *name);
void sim_actor_await(sim_actor *actor, hf_ticket ticket);
void sim_actor_require_served(sim_actor *actor);

/* `wanted` has the priority, `place`, `prefetch` and `auto_accept`. */
void sim_actor_attach(sim_actor *actor, size_t line, sim_taker wanted);
void sim_actor_detach(sim_actor *actor, size_t line, sim_place place);
void sim_actor_get(sim_actor *actor, sim_line *line, sim_place place);
void sim_actor_wake(sim_actor *actor);
/* Starts to read the stream anew. */
void sim_actor_read(sim_actor *actor);

static inline hf_held sim_holding_range(sim_holding holding) {
    return (hf_held){holding.letter->log_id, holding.letter->offset, 1};
}
/* Tells the model alone, for a transaction. */
void sim_actor_release(sim_actor *actor, size_t index, hf_outcome outcome, sim_change change);
/* Settles up to `most` held messages from `index` on, as far as they are consecutive. */
void sim_actor_settle(sim_actor *actor, size_t index, size_t most, hf_outcome outcome);
