/* census.h: holds what a survey says should be there against what the data files have. Blocks. */
#pragma once

#include "check/report.h"
#include "store/clone.h"

/* Reports each fault in a data file or an index, and what it costs. Releases the lost messages from
 * their logs, and adds the others, with their timers, to `clone` unless that is NULL. */
bool check_census(hf_survey *survey, hf_disk *disk, check_report *report, hf_clone *clone,
                  hf_error *error);
