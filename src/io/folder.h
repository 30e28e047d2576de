/* folder.h: the hf_disk of a real folder. */
#pragma once

#include "io/disk.h"

enum {
    HF_FOLDER_CREATE = 1, /* Makes a missing folder and its parents, private to their owner. */
};

/* Locks the folder against other processes until it is closed: HF_ERR_LOCKED when one has it,
 * HF_ERR_MISSING when there is no such folder. NULL on failure. */
hf_disk *hf_folder_open(const char *path, unsigned flags, hf_error *error);
/* Close its files first. Accepts NULL. */
void hf_folder_close(hf_disk *disk);

/* Absolute, and borrowed from `disk`. */
const char *hf_folder_path(hf_disk *disk);
