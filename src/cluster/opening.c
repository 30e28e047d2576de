#include "cluster/opening.h"

static bool install(hf_disk *disk, const hf_identity *identity, hf_error *error) {
    uint8_t bytes[HF_IDENTITY_SIZE];
    hf_identity_encode(identity, bytes);
    return hf_import_add(disk, HF_IDENTITY_NAME, (hf_span){bytes, sizeof bytes}, error) &&
           hf_import_commit(disk, error);
}

static bool recover(hf_node *node, bool replicated) {
    hf_store_options options = node->options.store;
    options.seed += node->opened.identity.folder_id;
    node->opened.broker =
        hf_broker_recover(&options, node->options.clock, replicated, &node->opened.error);
    return node->opened.broker != NULL;
}

static bool open_as_member(hf_node *node) {
    const hf_identity *identity = &node->opened.identity;
    hf_error *error = &node->opened.error;
    if (hf_node_id_of(identity->raft_id) != node->options.id) {
        return hf_fail(error, HF_ERR_INVALID, "the data folder is that of node %u, not of node %u",
                       hf_node_id_of(identity->raft_id), node->options.id);
    }
    if (!recover(node, true)) return false;
    hf_members members;
    hf_members_decode(hf_broker_members(node->opened.broker), &members);
    node->opened.standing = HF_MEMBER;
    if (members.cluster_id == identity->cluster_id) return true;
    hf_broker_close(node->opened.broker);
    node->opened.broker = NULL;
    return hf_fail(error, HF_ERR_DAMAGED, "the data files are missing, or not this member's");
}

static bool open_folder(hf_node *node) {
    hf_disk *disk = node->options.store.disk;
    hf_error *error = &node->opened.error;
    if (node->opened.installs && !install(disk, &node->opened.identity, error)) return false;
    if (!hf_import_finish(disk, error)) return false;
    node->opened.staged_source = hf_import_source(disk);
    node->opened.identity = (hf_identity){0};
    bool is_member = hf_identity_read(disk, &node->opened.identity, error);
    if (!is_member && error->code == HF_ERR_MISSING) {
        if (!recover(node, false)) return false;
        node->opened.standing = hf_broker_blank(node->opened.broker) ? HF_BLANK : HF_OWN_DATA;
        return true;
    }
    if (is_member && hf_node_alone(node)) {
        return hf_fail(error, HF_ERR_INVALID,
                       "the data folder is that of node %u of a cluster; start it with --node-id, "
                       "--peers and --cluster-secret-file, or see `holdfast cluster recover`",
                       hf_node_id_of(node->opened.identity.raft_id));
    }
    if (is_member && open_as_member(node)) return true;
    node->opened.standing = HF_RUINED;
    return error->code == HF_ERR_DAMAGED && !hf_node_alone(node);
}

void hf_opening_run(hf_job *job) {
    hf_node *node = HF_CONTAINER(job, hf_node, opening);
    hf_broker_close(node->opened.broker);
    node->opened.broker = NULL;
    if (!open_folder(node)) node->opened.standing = HF_OPENING;
}
