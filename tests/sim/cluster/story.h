/* story.h: one seed of a cluster: its founding, episodes of work and mishaps, then a calm end. Odd
 * seeds have plain queues, and even ones the life cycle. */
#pragma once

#include "sim/report.h"

/* Does once what each seed's process would do anew. */
void sim_story_prepare(void);
/* Returns only if every promise held. */
void sim_story_run(uint64_t seed, sim_report *report);
