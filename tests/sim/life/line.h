/* line.h: the model of one line: its letters, its rules as policies change them, and what clients
 * have done to it. sighting.h and census.h compare it with the broker. */
#pragma once

#include "broker/operations.h"
#include "sim/life/ids.h"
#include "sim/life/letter.h"

enum {
    SIM_NAME_SIZE = 16,
    SIM_ACTORS = 4,
};

typedef struct {
    sim_stage *stage;
    sim_design design;
    char names[SIM_PLACE_COUNT][SIM_NAME_SIZE];
    char entrance[SIM_NAME_SIZE], dead_letter_exchange[SIM_NAME_SIZE];
    bool built; /* All its parts have been declared once. */

    hf_list letters; /* In the order of publication. */
    size_t letter_count;
    sim_ids ids;

    /* The features in force are one of these. They differ only while a policy is on its way. */
    unsigned features, next_features;
    sim_change policy;

    /* Of the main queue. */
    uint64_t queue_id;                        /* 0 while there is none. */
    const hf_consumer *consumers[SIM_ACTORS]; /* The earliest first. */
    size_t consumer_count;
    const hf_consumer *last_single;
    sim_moment used;       /* It may not expire counting from before this, */
    sim_moment idle_since; /* and must, counting from this. */
    bool may_expire;
    bool doomed;        /* A client has begun to delete it, */
    sim_change deleted; /* and has been answered. */
} sim_line;

/* One publish, or a transaction's. Letters that have an id share it. */
typedef struct {
    sim_letter letters[4];
    bool has_id[4];
    size_t count, id;
    uint64_t duplicate_count; /* By the broker's counter. */
} sim_batch;

void sim_line_init(sim_line *line, sim_stage *stage, size_t number);
void sim_line_free(sim_line *line);
static inline unsigned sim_line_may(const sim_line *line) {
    return line->features | line->next_features;
}
static inline unsigned sim_line_must(const sim_line *line) {
    return line->features & line->next_features;
}
/* NULL when it has gone for good, or never was. */
sim_letter *sim_line_find(const sim_line *line, uint64_t number);
/* Frees the letters that nothing can bring back. */
void sim_line_tidy(sim_line *line, bool nothing_kept);

/* What clients did, and how the broker answered. */
void sim_line_store(sim_line *line, const sim_batch *batch, sim_change change);
/* No change for a transaction. */
void sim_line_refuse(sim_line *line, const sim_batch *batch, sim_change change);
void sim_line_settle(sim_line *line, sim_letter *letter, hf_outcome outcome, sim_change change);
void sim_line_switch(sim_line *line, unsigned policy, sim_change change);
void sim_line_purge(sim_line *line, sim_change change);
void sim_line_replay(sim_line *line, hf_replay_kind kind, sim_cut cut, sim_change change);
void sim_line_use(sim_line *line);
void sim_line_attach(sim_line *line, const hf_consumer *consumer);
void sim_line_detach(sim_line *line, const hf_consumer *consumer);
/* A new process serves: nothing is out, and what was settled may be back. */
void sim_line_restart(sim_line *line);
