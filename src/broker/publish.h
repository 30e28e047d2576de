/* publish.h: publishing in two steps, for those who need all of it or none. */
#pragma once

#include "broker/state.h"

/* Zeroed but for the first three fields. */
typedef struct {
    const hf_publication *publication; /* Its message may have notes already. */
    hf_targets targets;
    bool deduplicated; /* Where a target asks for it. */

    const hf_queue *refuser;
    bool viewed;
    hf_view view;
} hf_parcel;

/* At least what publishing it adds to the journal. */
size_t hf_publish_size(const hf_publication *publication, size_t target_count);

/* The parcels that are tried after this count against the queues' limits together. */
void hf_publish_start_trial(hf_broker *broker);
/* HF_DONE when every target would take it or knows it, else HF_FULL or HF_AGAIN. */
hf_status hf_publish_try(hf_broker *broker, hf_parcel *parcel, hf_waiter *waiter);
/* For one whose trial has just passed. */
void hf_publish_tried(hf_broker *broker, hf_parcel *parcel);

void hf_publish_scratch_free(hf_publish_scratch *scratch);
