/* member.h: the files that only the folder of a cluster's node has. Blocks. */
#pragma once

#include "broker/broker.h"
#include "check/report.h"

/* Refuses a folder whose files are half replaced by a peer's, and reports a copy that is only
 * staged. */
bool check_member_copy(hf_disk *disk, check_report *report, hf_error *error);
/* Verifies the identity, if there is one, against the surveyed `broker`. */
bool check_member_identity(hf_disk *disk, const hf_survey *survey, const hf_broker *broker,
                           check_report *report, hf_error *error);
