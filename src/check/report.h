/* report.h: what an inspection found, as lines and as totals. docs/recovery.md explains each line.
 */
#pragma once

#include <stdio.h>

#include "store/survey.h"

/* Zeroed but for `out`. A message counts once for each queue that has it. */
typedef struct {
    FILE *out;
    uint64_t fault_count, intact_count, lost_count;
    bool uncertain; /* More may be lost than was counted. */
    bool may_stall; /* An index of timers or labels is damaged. */
    bool ids_lost;
} check_report;

typedef struct {
    hf_file_id file;
    uint64_t position;
} check_place;

void check_report_member(check_report *report, uint16_t node_id, uint64_t cluster_id);
void check_report_copying(check_report *report);
void check_report_fault(check_report *report, const hf_error *damage);
/* They went with the damage at `first`, at `last`, or between. */
void check_report_lost(check_report *report, const hf_message_log *log, hf_range offsets,
                       check_place first, check_place last);
void check_report_unindexed(check_report *report, const hf_message_log *log, hf_range offsets);
void check_report_adopted(check_report *report, const hf_message_log *log);
/* What is live in the log is intact. */
void check_report_queue(check_report *report, const hf_message_log *log, uint64_t lost_count);
/* Says what the survey could not know, and gives the totals. */
void check_report_end(check_report *report, const hf_survey *survey, size_t queue_count);
