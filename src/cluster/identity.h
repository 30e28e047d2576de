/* identity.h: the file that makes a folder a member's: who it is, and how it has voted. Every call
 * that takes a disk blocks.
 *
 *   member:  crc u32 | preamble | cluster id | raft id | folder id | term | voted for */
#pragma once

#include "store/files.h"

#define HF_IDENTITY_NAME "member"
#define HF_IDENTITY_SIZE (4 + HF_PREAMBLE_SIZE + 5 * sizeof(uint64_t))

typedef struct {
    uint64_t cluster_id, raft_id;
    uint64_t folder_id; /* Changes when the folder's files are replaced by a peer's. */
    uint64_t term, voted_for;
} hf_identity;

void hf_identity_encode(const hf_identity *identity, uint8_t bytes[HF_IDENTITY_SIZE]);
/* HF_ERR_MISSING for a folder that is no member's. */
bool hf_identity_read(hf_disk *disk, hf_identity *identity, hf_error *error);
bool hf_identity_write(hf_disk *disk, const hf_identity *identity, hf_error *error);
