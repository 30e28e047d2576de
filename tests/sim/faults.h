/* faults.h: stands between the broker and the fake disk, and makes things go wrong. */
#pragma once

#include "sim/node.h"
#include "sim/report.h"

/* Stands for recovery where a lane is expected. */
#define SIM_RECOVERY HF_LANE_COUNT
#define SIM_ANY_CALL ((1U << SIM_CALL_COUNT) - 1)

/* The kind of sync that the disk pretends to do, to show that the checks would notice. */
typedef enum {
    SIM_SKIP_NONE,
    SIM_SKIP_JOURNAL,
    SIM_SKIP_CHECKPOINT,
    SIM_SKIP_INDEX,
    SIM_SKIP_PACK,
    SIM_SKIP_FOLDER,
    SIM_SKIP_HINT,
    SIM_SKIP_COUNT,
} sim_skip;

/* Springs once, on a later call. */
typedef struct {
    sim_verdict verdict; /* SIM_PROCEED when none is set. */
    hf_lane lane;
    unsigned calls;   /* A bit for each sim_call_kind that counts. */
    uint64_t to_pass; /* So many go through first. */
} sim_trap;

typedef struct {
    uint64_t inode, position;
    uint8_t mask; /* 0 when nothing is flipped. */
    sim_name name;
} sim_flip;

typedef struct {
    uint64_t inode, position, size;
} sim_extent;

typedef struct {
    sim_node *node;
    sim_report *report;
    sim_random random;
    sim_skip skip;
    char label[8];                     /* Starts its lines in the trace. */
    void (*interleave)(void *context); /* Called ahead of each disk call that a job makes. */
    void *context;

    sim_trap trap;
    hf_lane halted_in;
    /* What went wrong since sim_faults_forget. */
    bool call_failed, read_failed, sync_failed;
    sim_flip flip;
    /* The last synced journal write and all after it. Damage there can look like a torn write. */
    HF_VEC(sim_extent) tail;
    size_t tail_synced_count;
    uint64_t written_ms; /* When the tail last grew. */
    sim_extent newest;   /* The last journal write before the tail. */
} sim_faults;

/* Fill the fields down to `context` first. */
void sim_faults_install(sim_faults *faults);
void sim_faults_free(sim_faults *faults);
/* Both draw how many calls go through first. */
void sim_faults_set_trap(sim_faults *faults, sim_random *random, sim_verdict verdict, hf_lane lane,
                         unsigned calls);
void sim_faults_set_any_trap(sim_faults *faults, sim_random *random, hf_lane lane);
/* For a power cut in the call that a trap has halted. */
sim_mark sim_faults_cut_mark(const sim_faults *faults);
/* For each new process. */
void sim_faults_forget(sim_faults *faults);
/* The broker has had its chance to record how far the journal is durable. */
void sim_faults_vouch_for_tail(sim_faults *faults);

/* Damages one synced byte, if it finds one: in the newest journal write that is fair game, or
 * anywhere. Only one is damaged at a time. */
void sim_faults_flip(sim_faults *faults, bool newest);
/* Puts it right, as a restore from a copy would. */
void sim_faults_heal(sim_faults *faults);
