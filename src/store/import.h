/* import.h: replaces a folder's files by another replica's. They are staged under names of their
 * own, each checked as it is finished, and take the place of the old ones in one step that survives
 * a crash. Every call blocks. */
#pragma once

#include "store/catalog.h"
#include "store/journal.h"

typedef struct {
    hf_file_id id;
    uint64_t size; /* The bytes that matter, from its start. */
    size_t listed_at;
} hf_wanted_file;

/* Zero it, set `disk`, and free it afterwards. */
typedef struct {
    hf_disk *disk;
    hf_catalog catalog;
    hf_journal_mark mark;
    HF_VEC(hf_wanted_file) missing; /* To be written from the last to the first. */
    hf_file file;
} hf_import;

/* The `source` of what is staged, or 0. */
uint64_t hf_import_source(hf_disk *disk);
/* Takes a source's checkpoint file, and finds what is missing. What was staged from the same source
 * is kept. `source` changes whenever a file's name may come to mean other bytes there. */
bool hf_import_plan(hf_import *import, uint64_t source, hf_span checkpoint, hf_error *error);
/* The next bytes of the last of `missing`. With its last bytes it is checked, which may give
 * HF_ERR_DAMAGED, and leaves the list. */
bool hf_import_write(hf_import *import, uint64_t position, hf_span bytes, hf_error *error);
/* Stages one more file, which is not the store's. */
bool hf_import_add(hf_disk *disk, const char *name, hf_span bytes, hf_error *error);
/* For when none is missing and the store is closed. From here on it will happen. */
bool hf_import_commit(hf_disk *disk, hf_error *error);
void hf_import_free(hf_import *import);

/* Finds out whether one has been committed, and not yet carried out. */
bool hf_import_committed(hf_disk *disk, bool *committed, hf_error *error);
/* Carries out an import that was committed, if there is one. Call before each recovery. */
bool hf_import_finish(hf_disk *disk, hf_error *error);
/* Removes what is staged for one that was not. */
bool hf_import_discard(hf_disk *disk, hf_error *error);
