#include "sim/cluster/witness.h"

#include "broker/state.h"
#include "cluster/ballot.h"
#include "store/state.h"

void sim_witness_free(sim_witness *witness) {
    free(witness->applied.items);
    free(witness->leaders.items);
    free(witness->incarnations.items);
}

static sim_incarnation *incarnation_of(sim_witness *witness, uint64_t raft_id) {
    for (size_t i = witness->incarnations.count; i-- > 0;) {
        if (witness->incarnations.items[i].raft_id == raft_id)
            return &witness->incarnations.items[i];
    }
    HF_VEC_PUSH(witness->incarnations, (sim_incarnation){.raft_id = raft_id});
    return &witness->incarnations.items[witness->incarnations.count - 1];
}

void sim_witness_see_loss(sim_machine *machine) {
    incarnation_of(&machine->cluster->witness, machine->seen.raft_id)->lost = true;
    machine->seen.applied_index = 0;
}

static bool reaches(hf_journal_mark mark, uint64_t term, uint64_t index) {
    return mark.term > term || (mark.term == term && mark.index >= index);
}

static void see_ballot(const sim_machine *machine, sim_incarnation *known) {
    const hf_identity *identity = &machine->node->identity;
    bool keeps_vote = known->voted_for == 0 || known->voted_for == identity->voted_for;
    SIM_REQUIRE(identity->term > known->term || (identity->term == known->term && keeps_vote),
                "node %u has forgotten term %" PRIu64 ", or its vote in it", machine->id,
                known->term);
    if (!hf_ballot_durable(machine->node) || hf_node_failure(machine->node) != NULL) return;
    known->term = identity->term;
    known->voted_for = identity->voted_for;
}

static void see_applied(sim_machine *machine, hf_journal_mark mark) {
    sim_witness *witness = &machine->cluster->witness;
    while (witness->applied.count <= mark.index)
        HF_VEC_PUSH(witness->applied, (hf_journal_mark){0});
    hf_journal_mark *known = &witness->applied.items[mark.index];
    SIM_REQUIRE(known->address == 0 || known->address == mark.address,
                "node %u has entry %" PRIu64 " at another address", machine->id, mark.index);
    known->address = mark.address;
    for (uint64_t index = mark.index; index > machine->seen.applied_index; index--, known--) {
        uint64_t term = hf_store_term_of(machine->node->store, index);
        if (term == 0) break;
        SIM_REQUIRE(known->term == 0 || known->term == term,
                    "node %u has applied entry %" PRIu64 " of term %" PRIu64 ", not of %" PRIu64,
                    machine->id, index, term, known->term);
        known->term = term;
    }
    machine->seen.applied_index = mark.index;
}

static void see_elected(sim_machine *machine) {
    sim_witness *witness = &machine->cluster->witness;
    const hf_node *node = machine->node;
    uint64_t term = machine->seen.led_term = node->identity.term;
    bool is_newest = witness->leaders.count <= term;
    while (witness->leaders.count <= term) HF_VEC_PUSH(witness->leaders, 0);
    SIM_REQUIRE(witness->leaders.items[term] == 0, "term %" PRIu64 " is led twice", term);
    witness->leaders.items[term] = node->identity.raft_id;
    SIM_REQUIRE(!incarnation_of(witness, node->identity.raft_id)->lost,
                "node %u leads, though it has lost its data", machine->id);
    uint64_t last = witness->applied.count - 1;
    SIM_REQUIRE(!is_newest ||
                    hf_store_term_of(node->store, last) == witness->applied.items[last].term,
                "node %u leads without entry %" PRIu64 ", which was applied", machine->id, last);
}

static sim_voters voters_of(const struct raft_configuration *configuration) {
    sim_voters voters = {0};
    for (unsigned i = 0; i < configuration->n; i++) {
        if (configuration->servers[i].role == RAFT_VOTER)
            voters.raft_ids[voters.count++] = configuration->servers[i].id;
    }
    return voters;
}

static bool majority_has(sim_witness *witness, const sim_voters *voters, uint64_t term,
                         uint64_t index) {
    size_t count = 0;
    for (size_t i = 0; i < voters->count; i++)
        count += reaches(incarnation_of(witness, voters->raft_ids[i])->synced, term, index);
    return count > voters->count / 2;
}

/* An entry may have been committed just before the voters changed. */
static void see_leading(sim_machine *machine) {
    sim_witness *witness = &machine->cluster->witness;
    const hf_node *node = machine->node;
    uint64_t term = node->identity.term;
    uint64_t index = node->consensus.commit_index;
    sim_voters voters = voters_of(&node->consensus.raft.configuration);
    if (term != machine->seen.led_term) see_elected(machine);
    SIM_REQUIRE(
        index <= machine->seen.commit_index || hf_store_term_of(node->store, index) != term ||
            majority_has(witness, &voters, term, index) ||
            majority_has(witness, &machine->seen.voters, term, index),
        "P1: node %u commits entry %" PRIu64 ", which no majority has synced", machine->id, index);
    machine->seen.voters = voters;
}

static void see_serving(sim_machine *machine) {
    SIM_MACHINES_EACH (other, machine->cluster) {
        if (other == machine || !other->serving) continue;
        uint64_t term = other->node->identity.term;
        SIM_REQUIRE(term != machine->node->identity.term, "two nodes serve in term %" PRIu64, term);
        const sim_machine *older = term < machine->node->identity.term ? other : machine;
        hf_broker_read_clock(older->parts.broker);
        SIM_REQUIRE(!hf_broker_has_lease(older->parts.broker) || older->parts.disk.halted ||
                        hf_node_failure(older->node) != NULL,
                    "node %u may still deliver, though another has begun to serve", older->id);
        if (other == older && machine->cluster->server == NULL)
            sim_cluster_count(machine->cluster, SIM_MARK_USURPED);
    }
}

static void count_rise(const sim_machine *machine, bool *was, bool is, sim_mark mark) {
    if (is && !*was) sim_cluster_count(machine->cluster, mark);
    *was = is;
}

static void count_replication(sim_machine *machine) {
    const hf_commit_state *commit = &machine->node->store->commit;
    bool reading = false;
    bool has_parts = false;
    HF_PEERS_EACH (peer, machine->node) {
        reading |= peer->sender.reader.entries.size > 0;
        has_parts |= peer->entry_parts.size > 0;
    }
    count_rise(machine, &machine->seen.reading, reading, SIM_MARK_CATCH_UP);
    count_rise(machine, &machine->seen.has_parts, has_parts, SIM_MARK_PARTS);
    count_rise(machine, &machine->seen.was_cut, commit->appender.was_cut, SIM_MARK_JOURNAL_CUT);
    uint64_t base =
        commit->segments.count > 0 ? commit->segments.items[commit->segments.count - 1].base : 0;
    if (base != 0 && base < machine->seen.segment_base && commit->appender.was_cut)
        sim_cluster_count(machine->cluster, SIM_MARK_JOURNAL_CUT_ACROSS);
    machine->seen.segment_base = base;
}

static void see_phase(sim_machine *machine) {
    const hf_node *node = machine->node;
    machine->seen.phase = node->phase;
    if (node->phase == HF_OPEN && node->standing == HF_RUINED) {
        SIM_REQUIRE(machine->harmed, "P1 or P8: node %u is ruined on a sound disk: %s", machine->id,
                    node->opened.error.text);
        sim_cluster_count(machine->cluster, SIM_MARK_RUINED);
    } else if (node->phase == HF_RECOVERING && node->opened.installs) {
        sim_cluster_count(machine->cluster, SIM_MARK_COPIED);
        if (node->copy.behind) sim_cluster_count(machine->cluster, SIM_MARK_COPIED_BEHIND);
        if (node->damaged) sim_cluster_count(machine->cluster, SIM_MARK_REPAIRED);
    }
}

void sim_witness_see(sim_machine *machine) {
    const hf_node *node = machine->node;
    if (node->phase != machine->seen.phase) see_phase(machine);
    SIM_REQUIRE(!node->damaged || machine->faults.call_failed || machine->parts.disk.halted,
                "P8: node %u takes its sound data for damaged", machine->id);
    if (!node->consensus.running) return;
    hf_journal_ends ends = hf_store_ends(node->store);
    machine->seen.raft_id = node->identity.raft_id;
    sim_incarnation *self = incarnation_of(&machine->cluster->witness, node->identity.raft_id);
    if (!reaches(self->synced, ends.synced.term, ends.synced.index)) self->synced = ends.synced;
    see_ballot(machine, self);
    if (ends.applied.index != machine->seen.applied_index) see_applied(machine, ends.applied);
    count_replication(machine);
    if (hf_node_leads(node)) see_leading(machine);
    machine->seen.commit_index = node->consensus.commit_index;
    if (machine->serving) see_serving(machine);
}

/* Equal offsets can have different encodings. A leader's next id counts what it has only proposed.
 */
static uint64_t digest_of_record(const hf_record *record) {
    if (record->type == HF_RECORD_NEXT_ID) return 0;
    if (record->type != HF_RECORD_SHELVE) return hf_mix(hf_load_u32(record->whole.data));
    hf_reader fields = hf_reader_of(record->payload);
    uint64_t digest = hf_mix(hf_read_u64(&fields));
    digest = hf_mix(digest + hf_read_u8(&fields));
    digest = hf_mix(digest + hf_read_u64(&fields));
    digest = hf_mix(digest + hf_read_u64(&fields));
    hf_ranges offsets = {0};
    hf_ranges_decode(&fields, &offsets);
    HF_RANGES_EACH (run, &offsets) digest = hf_mix(hf_mix(digest + run.first) + run.end);
    hf_ranges_clear(&offsets);
    return digest;
}

/* Neither the order of records nor that of logs matters. */
static uint64_t digest_of(hf_broker *broker) {
    hf_buf records = {0};
    broker->machine.save(&broker->machine, &records);
    uint64_t digest = broker->store->logs.live_count;
    hf_reader reader = hf_reader_of(hf_buf_span(&records));
    for (hf_record record; hf_record_next(&reader, &record);) digest += digest_of_record(&record);
    hf_buf_free(&records);
    HF_MAP_EACH (entry, &broker->store->logs.by_id) {
        const hf_message_log *log = HF_CONTAINER(entry, hf_message_log, entry);
        if (log->end > 0) digest += hf_mix(log->id + hf_mix(log->end + hf_mix(log->bytes_end)));
    }
    return digest;
}

void sim_witness_compare(const sim_machine *one, const sim_machine *other) {
    SIM_REQUIRE(digest_of(one->parts.broker) == digest_of(other->parts.broker),
                "nodes %u and %u have applied the same entries, and differ", one->id, other->id);
}
