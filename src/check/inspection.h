/* inspection.h: one check or salvage of one folder, on any hf_disk. Blocks. */
#pragma once

#include "broker/broker.h"
#include "check/source.h"

/* Must not move once started. */
typedef struct {
    check_report report;
    check_source source;
    hf_broker *broker;
    hf_survey survey;
} check_inspection;

/* Learns what should be in the folder. `sizes` are for a salvage's files. Free the inspection after
 * a failure too. */
bool check_inspection_start(check_inspection *inspection, hf_disk *disk, hf_store_sizes sizes,
                            FILE *out, hf_error *error);
/* Verifies that it is, and copies what is intact to the empty `target` unless that is NULL. Damage
 * is no failure: the report has it. */
bool check_inspection_finish(check_inspection *inspection, hf_disk *target, hf_error *error);
void check_inspection_free(check_inspection *inspection);
