/* discover.h: for a survey, the data files that no checkpoint lists. Blocks. */
#pragma once

#include "store/survey.h"

/* With no checkpoint to ask, refuses a folder whose newest segment has a newer format. */
bool hf_discover_format(hf_disk *disk, const hf_file_ids *present, hf_error *error);
/* Adds to the catalog the segments after the checkpoint, missing ones too, and finds where the
 * journal ends. With no checkpoint it adds every segment and pack, and they may overlap. */
bool hf_discover_files(hf_survey *survey, const hf_file_ids *present, hf_error *error);
