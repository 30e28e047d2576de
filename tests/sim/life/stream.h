/* stream.h: the model of a stream, and of each reader's way through it. */
#pragma once

#include "sim/payload.h"
#include "sim/stage.h"

#define SIM_STREAM "stream"

typedef struct {
    sim_payload payload;
    sim_change published;
    sim_moment born;
    uint64_t offset; /* HF_NEVER until it is seen. */
    bool outgrown;   /* What came after it may have passed the limit on bytes. */
} sim_entry;

typedef struct {
    sim_stage *stage;
    uint64_t age_max_ms, bytes_max;
    HF_VEC(sim_entry) entries;
    size_t trimmed; /* In this run, the entries before this one have gone for sure. */
} sim_stream;

/* Its next entry lies at or after `least`. Past `due`, each must have had reason to go. */
typedef struct {
    size_t least, due;
    bool by_time; /* It has yet to find `cut`. */
    sim_cut cut;
    size_t
        searched; /* The cut holds for the entries before this one, which were there to search. */
} sim_reading;

void sim_stream_init(sim_stream *stream, sim_stage *stage);
void sim_stream_free(sim_stream *stream);
void sim_stream_write_arguments(const sim_stream *stream, hf_buf *out);
void sim_stream_publish(sim_stream *stream, sim_payload payload, sim_change change);
/* Chooses where a consumer starts, and fills that in. */
sim_reading sim_stream_start(sim_stream *stream, hf_consumer *consumer);

void sim_stream_see_delivery(sim_stream *stream, sim_reading *reading, const hf_delivery *delivery,
                             bool taken);
/* Both at rest: a reader with room has got no more, and the stream holds so many. */
void sim_stream_see_end(sim_stream *stream, sim_reading *reading);
void sim_stream_see_count(sim_stream *stream, uint64_t count);
