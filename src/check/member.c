#include "check/member.h"

#include "broker/replica.h"
#include "cluster/identity.h"
#include "cluster/members.h"
#include "store/import.h"

bool check_member_copy(hf_disk *disk, check_report *report, hf_error *error) {
    bool committed = false;
    if (!hf_import_committed(disk, &committed, error)) return false;
    if (committed) {
        return hf_fail(error, HF_ERR_INVALID,
                       "its files were being replaced by a whole copy of another node's, which is "
                       "no damage; start the node once to finish that");
    }
    if (hf_import_source(disk) != 0) check_report_copying(report);
    return true;
}

bool check_member_identity(hf_disk *disk, const hf_survey *survey, const hf_broker *broker,
                           check_report *report, hf_error *error) {
    hf_identity identity;
    if (!hf_identity_read(disk, &identity, error)) {
        if (error->code == HF_ERR_DAMAGED) check_report_fault(report, error);
        return error->code == HF_ERR_DAMAGED || error->code == HF_ERR_MISSING;
    }
    check_report_member(report, hf_node_id_of(identity.raft_id), identity.cluster_id);
    hf_members members;
    hf_members_decode(hf_broker_members(broker), &members);
    if (!survey->checkpoint_lost && members.cluster_id != identity.cluster_id) {
        hf_error damage;
        hf_error_set(&damage, HF_ERR_DAMAGED, "the data files are not those of the cluster in %s",
                     HF_IDENTITY_NAME);
        check_report_fault(report, &damage);
    }
    return true;
}
