/* walk.h: goes through a segment or a pack that may be damaged, and finds all that is intact in it.
 * Blocks. Bytes that cannot be read count as damage. */
#pragma once

#include "store/catalog.h"
#include "store/segment.h"

typedef enum {
    HF_FOUND_ENTRY,
    HF_FOUND_MESSAGE,
    HF_FOUND_RECORD, /* One of the state machine's. */
    HF_FOUND_FLAW,   /* Damage that costs no record. */
    HF_FOUND_HOLE,   /* Damage where records were. */
} hf_finding_kind;

/* Borrowed for one visit. */
typedef struct {
    hf_finding_kind kind;
    hf_file_id file;
    uint64_t position;

    const hf_entry_header *entry;
    const hf_stored *stored;
    const hf_record *record;
    const hf_error *damage;
    uint64_t first_handle; /* No message in the hole has a lower one. */
    hf_span placements;    /* When the hole is one message whose APPEND is intact; else empty. */
} hf_finding;

/* Ends the walk by filling `error` and returning false. */
typedef bool hf_walk_visit(void *context, const hf_finding *found, hf_error *error);

/* A segment is walked from the entry at address `from`, if that is past its base. A pack's
 * `directory_at` may be 0 for unknown. A missing file is one hole. */
bool hf_walk(hf_disk *disk, const hf_data_file *file, uint64_t from, hf_walk_visit *visit,
             void *context, hf_error *error);
