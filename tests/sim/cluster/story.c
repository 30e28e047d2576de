#include "sim/cluster/story.h"

#include <openssl/hmac.h>

#include "sim/cluster/machine.h"
#include "sim/cluster/mishaps.h"
#include "sim/cluster/witness.h"
#include "sim/life/life.h"
#include "sim/plain/plain.h"

enum {
    EPISODES = 8,
    PATIENCE_MS = 90000,
};

static void work(sim_cluster *cluster, uint64_t most_steps) {
    for (uint64_t steps = sim_below(&cluster->stage.random, most_steps); steps > 0; steps--)
        sim_cluster_step(cluster);
}

static bool is_member(const sim_machine *machine) {
    return hf_members_find(&machine->cluster->server->node->members, machine->id) != NULL;
}

/* It takes a sound source, and a majority without the one that copies. */
static bool can_repair(sim_cluster *cluster) {
    bool any_sound = false;
    SIM_MACHINES_EACH (machine, cluster)
        any_sound |= is_member(machine) && (machine->node == NULL || !machine->node->damaged);
    return any_sound && cluster->server->node->members.count > 2;
}

/* NULL when every member is a voter that is ready, and has applied all that the server has. */
static const char *why_not_whole(sim_cluster *cluster, uint16_t *id) {
    *id = 0;
    if (cluster->server == NULL) return "No node serves";
    const hf_node *leader = cluster->server->node;
    SIM_MACHINES_EACH (machine, cluster) {
        const hf_node *node = machine->node;
        const char *why = NULL;
        *id = machine->id;
        if (!is_member(machine)) continue;
        if (node == NULL) return "It is down";
        if (!hf_node_ready(node, &why)) return why;
        if (node->damaged && can_repair(cluster)) return "It is damaged";
        if (!hf_members_has_voter(&leader->members, node->identity.raft_id))
            return "It has no vote";
        if (hf_store_applied_index(node->store) != hf_store_last_index(leader->store))
            return "It has not applied all";
    }
    return NULL;
}

static void await_whole(sim_cluster *cluster) {
    uint64_t end_ms = sim_cluster_now(cluster) + PATIENCE_MS;
    uint16_t id = 0;
    sim_cluster_pass(cluster, 0);
    for (const char *why; (why = why_not_whole(cluster, &id)) != NULL;) {
        SIM_REQUIRE(sim_cluster_now(cluster) < end_ms, "the cluster does not recover: node %u: %s",
                    id, why);
        sim_cluster_pass(cluster, HF_HEARTBEAT_MS + 1);
    }
}

static void compare_members(sim_cluster *cluster) {
    await_whole(cluster);
    SIM_MACHINES_EACH (machine, cluster) {
        if (is_member(machine)) sim_witness_compare(cluster->server, machine);
    }
    sim_cluster_count(cluster, SIM_MARK_COMPARED);
}

/* Ends every fault. A node that has met one starts anew, so that nothing excuses it. */
static void calm_down(sim_cluster *cluster) {
    sim_trace(cluster->stage.report, "== calm");
    sim_mishaps_end(cluster);
    await_whole(cluster);
    SIM_MACHINES_EACH (machine, cluster) {
        if (!machine->faults.call_failed && machine->faults.flip.mask == 0) continue;
        sim_machine_crash(machine);
        sim_faults_heal(&machine->faults);
        machine->start_at_ms = 0;
    }
    compare_members(cluster);
    cluster->voter_floor = cluster->server->node->members.count;
    SIM_MACHINES_EACH (machine, cluster) {
        machine->harmed &= !is_member(machine);
        machine->peer_count = cluster->size;
    }
}

/* With no fault about, no client is left waiting. */
static void rest(sim_cluster *cluster) {
    calm_down(cluster);
    /* An election may have been under way, and the disks are measured once a second. */
    sim_cluster_pass(cluster, 3 * HF_ELECTION_MS);
    await_whole(cluster);
    cluster->calm = true;
    sim_cluster_pass(cluster, 3 * HF_ELECTION_MS);
    cluster->cast->require_served(cluster->cast);
}

static void run_episode(sim_cluster *cluster) {
    sim_random *random = &cluster->stage.random;
    cluster->calm = false;
    cluster->cast->change_mood(cluster->cast);
    cluster->net.delay_bits = (unsigned)sim_between(random, 1, sim_one_in(random, 6) ? 10 : 4);
    for (uint64_t count = sim_between(random, 1, 5); count > 0; count--) {
        work(cluster, 500);
        sim_mishap_strike(cluster);
        if (sim_one_in(random, 3)) sim_mishap_strike(cluster);
        work(cluster, 500);
        if (sim_one_in(random, 2)) sim_cluster_pass(cluster, sim_below(random, 1500));
        if (sim_one_in(random, 4)) sim_mishaps_mend_net(cluster);
    }
    work(cluster, 500);
    uint64_t ending = sim_below(random, 8);
    if (ending == 0) {
        rest(cluster);
    } else if (ending < 4) {
        calm_down(cluster);
    } else if (ending < 6) {
        sim_mishaps_end(cluster);
    }
}

/* The first machine serves alone. It then founds the cluster with the others, or one of its own. */
static void start_alone(sim_cluster *cluster) {
    sim_machine *first = &cluster->machines[0];
    first->peer_count = 0;
    work(cluster, 1500);
    first->peer_count = sim_one_in(&cluster->stage.random, 2) ? 1 : cluster->size;
    (sim_one_in(&cluster->stage.random, 2) ? sim_machine_stop : sim_machine_crash)(first);
    while (first->node != NULL && hf_node_alone(first->node)) sim_cluster_step(cluster);
    sim_cluster_count(cluster, SIM_MARK_GROWN);
}

static void add_all(sim_cluster *cluster) {
    SIM_MACHINES_EACH (machine, cluster) {
        await_whole(cluster);
        sim_add_member(machine);
    }
}

/* libcrypto loads its algorithms with the first use. */
void sim_story_prepare(void) {
    uint8_t proof[EVP_MAX_MD_SIZE];
    HMAC(EVP_sha256(), "", 0, NULL, 0, proof, NULL);
}

void sim_story_run(uint64_t seed, sim_report *report) {
    sim_cluster *cluster = hf_alloc(sizeof *cluster);
    sim_stage *stage = &cluster->stage;
    sim_cluster_init(cluster, seed, report);
    cluster->cast = seed % 2 == 1 ? sim_plain_create(stage) : sim_life_create(stage);
    cluster->cast->change_mood(cluster->cast);
    sim_trap_copy(&cluster->machines[1]);
    if (sim_one_in(&stage->random, 3)) start_alone(cluster);
    work(cluster, 1000);
    if (sim_one_in(&stage->random, 2)) calm_down(cluster);
    for (int episode = 0; episode < EPISODES; episode++) run_episode(cluster);

    cluster->calm = false;
    calm_down(cluster);
    add_all(cluster);
    rest(cluster);
    SIM_REQUIRE(cluster->voter_floor == cluster->size, "a node could not be added");
    cluster->cast->disconnect(cluster->cast);
    sim_cluster_pass(cluster, HF_ELECTION_MS);
    sim_trace(report, "== drain");
    cluster->cast->drain(cluster->cast, 0);
    compare_members(cluster);
    sim_cluster_free(cluster);
    free(cluster);
}
