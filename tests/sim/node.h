/* node.h: the real broker on a fake disk, workers and clock. For tests and fuzzers:
 *
 *   sim_node node;
 *   sim_node_init(&node, seed);
 *   if (sim_node_start(&node, &error)) { ...call node.broker, then sim_node_settle(&node)... }
 *   sim_node_free(&node); */
#pragma once

#include "broker/broker.h"
#include "sim/codec.h"
#include "sim/disk.h"
#include "sim/workers.h"

/* A day in 2027. */
#define SIM_FIRST_WALL_MS 1800000000000

/* Must not move once initialised. */
typedef struct {
    sim_disk disk;
    sim_workers workers;
    hf_store_sizes sizes; /* Small ones. Change them at will while no broker is open. */
    sim_random random;
    hf_clock clock;
    hf_codec codec;  /* The simulator's own. A protocol's test sets its codec after a start. */
    uint64_t now_ms; /* Monotonic. */
    int64_t wall_offset_ms; /* Change it to make the wall clock jump. */
    uint64_t due_ms;        /* When the broker asked for its next turn. */
    hf_broker *broker;      /* NULL while it is down. */
} sim_node;

void sim_node_init(sim_node *node, uint64_t seed);
/* Closes the broker, if it is open. */
void sim_node_free(sim_node *node);

static inline uint64_t sim_node_wall_ms(const sim_node *node) {
    return node->now_ms + (uint64_t)node->wall_offset_ms;
}

/* Recovers the disk, and no more. */
bool sim_node_open(sim_node *node, hf_error *error);
/* Opens and settles: on a sound disk the broker is then ready. */
bool sim_node_start(sim_node *node, hf_error *error);
void sim_node_turn(sim_node *node);
/* Turns and runs jobs until nothing more happens while the clock stands still. */
void sim_node_settle(sim_node *node);
/* Lets time pass, settling each time that the broker asked for a turn. The broker then has read the
 * clock, as it does when input arrives. */
void sim_node_pass(sim_node *node, uint64_t duration_ms);

/* Both close the broker; close its sessions first. A kill leaves the disk's cache as it is. */
void sim_node_stop(sim_node *node);
void sim_node_kill(sim_node *node);
