/* scan.h: goes through all the messages of a segment or a pack. Blocks. */
#pragma once

#include "store/catalog.h"

/* `visit` may fail the scan by filling `error` and returning false. Stops at the first damage. */
bool hf_scan_messages(hf_disk *disk, const hf_data_file *file,
                      bool (*visit)(void *context, const hf_stored *stored, hf_error *error),
                      void *context, hf_error *error);
