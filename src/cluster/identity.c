#include "cluster/identity.h"

#include "cluster/node.h"
#include "store/import.h"

#define DRAFT_NAME HF_IDENTITY_NAME ".new"

void hf_identity_encode(const hf_identity *identity, uint8_t bytes[HF_IDENTITY_SIZE]) {
    uint8_t *at = hf_put_u64(hf_put_preamble(bytes + 4), identity->cluster_id);
    at = hf_put_u64(hf_put_u64(at, identity->raft_id), identity->folder_id);
    hf_put_u64(hf_put_u64(at, identity->term), identity->voted_for);
    hf_crc_seal(bytes, HF_IDENTITY_SIZE);
}

bool hf_identity_read(hf_disk *disk, hf_identity *identity, hf_error *error) {
    uint8_t bytes[HF_IDENTITY_SIZE];
    /* After a mere process crash, a vote that we are about to lean on may not be durable yet. */
    if (!disk->sync_folder(disk, error) ||
        !hf_file_read_start(disk, HF_IDENTITY_NAME, bytes, sizeof bytes, error)) {
        return false;
    }
    if (!hf_crc_holds(bytes, sizeof bytes))
        return hf_damaged(error, HF_IDENTITY_NAME, 0, "bad checksum");
    uint32_t version = hf_preamble_version(bytes + 4);
    if (version > HF_FORMAT_VERSION) return hf_too_new(error, HF_IDENTITY_NAME, version);
    const uint8_t *at = bytes + 4 + HF_PREAMBLE_SIZE;
    *identity = (hf_identity){hf_load_u64(at), hf_load_u64(at + 8), hf_load_u64(at + 16),
                              hf_load_u64(at + 24), hf_load_u64(at + 32)};
    return true;
}

bool hf_identity_write(hf_disk *disk, const hf_identity *identity, hf_error *error) {
    uint8_t bytes[HF_IDENTITY_SIZE];
    hf_identity_encode(identity, bytes);
    return hf_file_write_whole(disk, DRAFT_NAME, (hf_span){bytes, sizeof bytes}, error) &&
           disk->rename(disk, DRAFT_NAME, HF_IDENTITY_NAME, error) &&
           disk->sync_folder(disk, error);
}

bool hf_node_detach_folder(hf_disk *disk, hf_error *error) {
    hf_identity identity;
    if (!hf_import_finish(disk, error)) return false;
    if (!hf_identity_read(disk, &identity, error) && error->code != HF_ERR_DAMAGED) return false;
    return hf_import_discard(disk, error) && disk->remove(disk, HF_IDENTITY_NAME, error) &&
           disk->sync_folder(disk, error);
}
