/* survey.h: recovery for a folder that may be damaged. It writes nothing, goes on after a fault,
 * and of all rows keeps only the ids after the checkpoint, so the store it fills cannot serve.
 * Blocks. */
#pragma once

#include "store/store.h"
#include "store/walk.h"

typedef struct hf_survey hf_survey;
/* Zeroed but for the first three fields. */
struct hf_survey {
    hf_store *store; /* Just created. */
    /* Told all faults but those that a walk of the catalog's files finds. */
    void (*fault)(hf_survey *survey, const hf_error *damage);
    /* Makes the machine open a log whose owner it does not know, unless it cannot. */
    bool (*adopt)(hf_survey *survey, uint64_t log);

    /* Live is what should be there, whether or not it is. No file's end is open. */
    hf_logs *logs;
    const hf_catalog *catalog;
    bool checkpoint_lost;
    bool records_lost;    /* From after the checkpoint, and nothing tells which. */
    uint64_t indexed_end; /* Live messages with lower handles are in the indexes. */
    hf_file_id torn_file;
    uint64_t torn_at; /* Where the journal ends in an unfinished write, or 0. */
};

/* Fails for a newer format, a folder that is no data folder, or one that cannot be read. */
bool hf_survey_run(hf_survey *survey, hf_error *error);
