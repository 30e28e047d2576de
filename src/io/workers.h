/* workers.h: runs blocking jobs beside the loop thread. */
#pragma once

#include "base/list.h"

/* Lanes never wait for each other. A lane may run its jobs at once and in any order. */
typedef enum {
    HF_LANE_JOURNAL,
    HF_LANE_READ,
    HF_LANE_CHECKPOINT,
    HF_LANE_COMPACTION,
    HF_LANE_COPY, /* Between nodes. */
    HF_LANE_COUNT,
} hf_lane;

typedef struct hf_job hf_job;
struct hf_job {
    void (*run)(hf_job *job);  /* On a worker: touches only what the job owns, and the disk. */
    void (*done)(hf_job *job); /* Afterwards, on the loop thread. May free or resubmit the job. */
    hf_link link;              /* The workers' own. */
};

typedef struct hf_workers hf_workers;
struct hf_workers {
    /* From the loop thread. Calls neither `run` nor `done` before it returns. */
    void (*submit)(hf_workers *workers, hf_lane lane, hf_job *job);
};
