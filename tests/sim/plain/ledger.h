/* ledger.h: the model of one queue's messages. Each function that takes an observation ends the
 * process with a violation if it breaks a promise. */
#pragma once

#include "base/ranges.h"
#include "sim/history.h"
#include "sim/payload.h"

/* One message in one queue. It stays allocated while it is out. */
typedef struct {
    hf_link link;
    sim_payload payload;
    uint64_t offset; /* Known once delivered. */
    sim_change published, settled;
    bool delivered, out;
    bool doubtful; /* It may have been gone before `settled`. */
} sim_copy;

/* Starts zeroed but for the first two fields. */
typedef struct {
    sim_history *history;
    const char *name;
    hf_list copies;    /* In the order of publication. */
    hf_ranges offsets; /* All that deliveries have had. */
} sim_ledger;

void sim_ledger_free(sim_ledger *ledger);
void sim_ledger_publish(sim_ledger *ledger, sim_payload payload, sim_change change);
void sim_ledger_purge(sim_ledger *ledger, sim_change change);
/* `change` is the transaction, or a loose one. */
void sim_copy_settle(sim_copy *copy, hf_outcome outcome, sim_change change);
/* The process ended: nothing is out any more. */
void sim_ledger_restart(sim_ledger *ledger);

/* Observations. An offer is checked even if the consumer does not take it. */
sim_copy *sim_ledger_see_offer(sim_ledger *ledger, const hf_delivery *delivery, bool taken);
void sim_ledger_see_empty(sim_ledger *ledger);
/* Only before this run has touched the queue. */
void sim_ledger_see_recovered_count(const sim_ledger *ledger, uint64_t ready_count);
