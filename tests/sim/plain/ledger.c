#include "sim/plain/ledger.h"

#define COPY_FORMAT "message %" PRIu64 " in %s"
#define COPY_ARG(ledger, copy) (copy)->payload.number, (ledger)->name

static sim_copy *copy_of(hf_link *link) {
    return HF_CONTAINER(link, sim_copy, link);
}

static void drop(sim_copy *copy) {
    hf_list_remove(&copy->link);
    free(copy);
}

void sim_ledger_free(sim_ledger *ledger) {
    for (hf_link *link; (link = hf_list_pop(&ledger->copies)) != NULL;) free(copy_of(link));
    hf_ranges_clear(&ledger->offsets);
}

void sim_ledger_publish(sim_ledger *ledger, sim_payload payload, sim_change change) {
    sim_copy *copy = hf_alloc(sizeof *copy);
    *copy = (sim_copy){.payload = payload, .published = change};
    hf_list_push(&ledger->copies, &copy->link);
}

static bool is_gone(const sim_history *history, const sim_copy *copy) {
    return sim_fate_of(history, copy->published) == SIM_LOST ||
           sim_fate_of(history, copy->settled) == SIM_KEPT;
}

void sim_ledger_purge(sim_ledger *ledger, sim_change change) {
    const sim_history *history = ledger->history;
    HF_LIST_EACH (link, &ledger->copies) {
        sim_copy *copy = copy_of(link);
        if (copy->out || sim_is_open(history, copy->published) ||
            sim_in_this_run(history, copy->settled) || is_gone(history, copy)) {
            continue;
        }
        copy->doubtful |= sim_fate_of(history, copy->settled) == SIM_UNDECIDED;
        copy->settled = change;
    }
}

void sim_copy_settle(sim_copy *copy, hf_outcome outcome, sim_change change) {
    HF_ASSERT(copy->out);
    copy->out = false;
    if (outcome != HF_REQUEUE) copy->settled = change;
}

void sim_ledger_restart(sim_ledger *ledger) {
    HF_LIST_EACH (link, &ledger->copies) copy_of(link)->out = false;
}

/* The broker has shown that `copy` is not ready. */
static void see_missing(sim_ledger *ledger, sim_copy *copy) {
    sim_history *history = ledger->history;
    if (copy->out || sim_is_open(history, copy->published) || sim_is_open(history, copy->settled))
        return;
    if (!is_gone(history, copy) && !copy->doubtful) {
        if (sim_fate_of(history, copy->published) == SIM_KEPT) {
            SIM_REQUIRE(sim_history_learn(history, copy->settled, SIM_KEPT),
                        "P1, P3, P4 or P5: " COPY_FORMAT " was lost or passed over",
                        COPY_ARG(ledger, copy));
        } else if (sim_fate_of(history, copy->settled) == SIM_LOST) {
            sim_history_learn(history, copy->published, SIM_LOST);
        }
    }
    drop(copy);
}

static void see_present(sim_ledger *ledger, sim_copy *copy) {
    sim_history *history = ledger->history;
    SIM_REQUIRE(!copy->out, "P6: " COPY_FORMAT " is out twice", COPY_ARG(ledger, copy));
    SIM_REQUIRE(sim_history_learn(history, copy->published, SIM_KEPT),
                "P4 or P5: " COPY_FORMAT " survived, but not all that came with or before it",
                COPY_ARG(ledger, copy));
    SIM_REQUIRE(!sim_in_this_run(history, copy->settled) &&
                    sim_history_learn(history, copy->settled, SIM_LOST),
                "P1 or P4: " COPY_FORMAT " came back after it was settled", COPY_ARG(ledger, copy));
    copy->settled = (sim_change){0};
    copy->doubtful = false;
}

static void check_content(const sim_ledger *ledger, const sim_copy *copy,
                          const hf_delivery *delivery) {
    SIM_REQUIRE(sim_payload_matches(copy->payload, &delivery->message),
                "P8: " COPY_FORMAT " has wrong bytes", COPY_ARG(ledger, copy));
    SIM_REQUIRE(copy->delivered ? delivery->offset == copy->offset
                                : !hf_ranges_has(&ledger->offsets, delivery->offset),
                "P2: " COPY_FORMAT " has offset %" PRIu64 ", which is not its own",
                COPY_ARG(ledger, copy), delivery->offset);
    if (copy->delivered) {
        SIM_REQUIRE(delivery->redelivered, "P6: " COPY_FORMAT " is repeated with no mark",
                    COPY_ARG(ledger, copy));
    } else if (copy->published.run > ledger->history->last_crashed_run) {
        SIM_REQUIRE(!delivery->redelivered, "P6: " COPY_FORMAT " is marked, with no crash between",
                    COPY_ARG(ledger, copy));
    }
}

static void take(sim_ledger *ledger, sim_copy *copy, uint64_t offset) {
    const sim_history *history = ledger->history;
    uint64_t *marks = history->report->marks;
    marks[SIM_MARK_DELIVERY]++;
    if (copy->delivered) {
        marks[SIM_MARK_REDELIVERY]++;
    } else if (copy->published.run > history->last_crashed_run) {
        marks[SIM_MARK_FRESH_AFTER_STOP] += !sim_in_this_run(history, copy->published);
    }
    copy->delivered = copy->out = true;
    copy->offset = offset;
    hf_ranges_add(&ledger->offsets, (hf_range){offset, offset + 1});
}

sim_copy *sim_ledger_see_offer(sim_ledger *ledger, const hf_delivery *delivery, bool taken) {
    uint64_t number = sim_envelope_read(delivery->message.envelope).number;
    sim_trace(ledger->history->report, "%s " COPY_FORMAT " at %" PRIu64 "%s",
              taken ? "take" : "refuse", number, ledger->name, delivery->offset,
              delivery->redelivered ? ", redelivered" : "");
    hf_link *found = ledger->copies.first;
    while (found != NULL && copy_of(found)->payload.number != number) found = found->next;
    SIM_REQUIRE(found != NULL, "P1 or P2: " COPY_FORMAT " was gone, or never published there",
                number, ledger->name);
    sim_copy *copy = copy_of(found);
    see_present(ledger, copy);
    check_content(ledger, copy, delivery);
    if (taken) take(ledger, copy, delivery->offset);
    HF_LIST_EACH (link, &ledger->copies) {
        if (link == found) break;
        see_missing(ledger, copy_of(link));
    }
    return copy;
}

void sim_ledger_see_empty(sim_ledger *ledger) {
    sim_trace(ledger->history->report, "%s is empty", ledger->name);
    HF_LIST_EACH (link, &ledger->copies) see_missing(ledger, copy_of(link));
}

void sim_ledger_see_recovered_count(const sim_ledger *ledger, uint64_t ready_count) {
    const sim_history *history = ledger->history;
    uint64_t least = 0;
    uint64_t most = 0;
    HF_LIST_EACH (link, &ledger->copies) {
        const sim_copy *copy = copy_of(link);
        most += !is_gone(history, copy);
        least += sim_fate_of(history, copy->published) == SIM_KEPT &&
                 sim_fate_of(history, copy->settled) == SIM_LOST && !copy->doubtful;
    }
    SIM_REQUIRE(least <= ready_count && ready_count <= most,
                "P1: %s recovered %" PRIu64 " messages, not %" PRIu64 " to %" PRIu64, ledger->name,
                ready_count, least, most);
}
