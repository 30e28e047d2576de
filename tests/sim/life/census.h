/* census.h: compares what the broker says of a line's queues with the model. */
#pragma once

#include "sim/life/line.h"

/* At any time: the main queue is there or had reason to go, and its rules are those asked for. */
void sim_census_audit(sim_line *line);
/* Counts the line's messages wherever they are. One that is in two places, or in none, shows here
 * long before a drain. At rest, all that was due has happened. */
void sim_census_count(sim_line *line, bool at_rest);
uint64_t sim_census_delayed(const sim_line *line);
/* Every queue is drained, and every timer is past. */
void sim_census_see_drained(sim_line *line);
