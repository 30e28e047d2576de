/* source.h: the folder under inspection: an hf_disk that can only be read, and on which a bad
 * sector reads as zeros, so that it costs no more than its own bytes. */
#pragma once

#include "check/report.h"

/* Must not move once initialised. */
typedef struct {
    hf_disk disk;
    hf_disk *real;
    check_report *report; /* Told of each file's first failed read. */
    HF_VEC(hf_file_name) unreadable;
} check_source;

void check_source_init(check_source *source, hf_disk *real, check_report *report);
void check_source_free(check_source *source);
