/* state.h: what the node's own files share. Loop thread only, unless a field says otherwise. */
#pragma once

#include <raft.h>

#include "broker/replica.h"
#include "cluster/identity.h"
#include "cluster/members.h"
#include "cluster/packet.h"
#include "store/import.h"

enum {
    HF_HEARTBEAT_MS = 50,
    HF_ELECTION_MS = 500,
};

/* What a node has in its folder. */
typedef enum {
    HF_OPENING,
    HF_BLANK,
    HF_OWN_DATA, /* A single node's. */
    HF_RUINED,   /* A member's that cannot be recovered. */
    HF_MEMBER,
} hf_standing;

/* What nodes keep telling each other. */
typedef struct {
    hf_standing standing;
    uint64_t cluster_id, raft_id, folder_id;
    uint64_t founders; /* A hash of the ids in its settings. */
    bool leads, serves, has_served, knows_you, stopping;
    bool caught_up, copying, damaged, disk_short;
    uint64_t applied_index, applied_address;
} hf_node_status;

/* On the leader: the stream of entries to one follower. */
typedef struct {
    uint64_t term, raft_id;    /* Whom the rest is about. */
    uint64_t next, last;       /* The entries that libraft wants sent, and are not yet. */
    size_t part_size;          /* Sent of the next one. */
    bool matched;              /* It has taken something since we last went back or skipped. */
    bool in_doubt;             /* What was sent may not have been taken. */
    bool copy_needed, probing; /* To be said with the next heartbeat, which is due at once. */
    uint64_t beat_at_ms;
    uint64_t window_end, needed_address, stamp_ms; /* As it last answered. */
    hf_tail_reader reader;
} hf_sender;

typedef struct {
    uint64_t request;
    bool of_checkpoint; /* Or else of `file`. */
    hf_file_id file;
    uint64_t position;
    size_t size;
} hf_copy_ask;

/* Serves one peer's copy. */
typedef struct {
    hf_export export;
    bool exporting, asked, reading, ending;
    hf_copy_ask ask;
    uint64_t asked_ms;
    hf_job job;
    hf_copy_ask job_ask; /* These three are the worker's while it reads. */
    hf_buf data;
    hf_error error;
} hf_source;

typedef struct {
    hf_node *node;
    hf_link link;
    uint16_t id;
    hf_wire *wire, *dialing;
    uint64_t dial_at_ms, lost_ms;
    hf_node_status status; /* Zeroed while there is no wire. */
    hf_node_status told;
    uint64_t tell_at_ms;
    hf_buf entry_parts;
    hf_sender sender;
    hf_source source;
} hf_peer;

typedef struct {
    struct raft raft;
    bool running;
    hf_replication replication;
    /* Called when it stops leading, before the journal changes. */
    void (*deposed)(hf_node *node);
    uint64_t commit_index; /* Unlike libraft's, it never goes back. */
    uint64_t trail_start;  /* libraft knows the terms from this entry on. */
    uint64_t trim_at_ms, hurry_until_ms;
    HF_VEC(hf_packet) held; /* Until the vote is on the disk. */

    /* From the leader's last append. */
    uint64_t heard_term, heard_ms, heard_stamp_ms;
    uint64_t time_term, set_back_at_ms; /* Whose time the broker follows. */
    uint64_t leader_seen;               /* The Raft id of the last that it knew of. */
} hf_consensus;

/* Keeps `node->identity` on the disk. */
typedef struct {
    hf_job job;
    bool running, changed;
    uint64_t retry_at_ms, started_ms;
    uint64_t took_ms;    /* The last write. */
    hf_identity writing; /* These two are the worker's while it runs. */
    hf_error error;
} hf_ballot;

typedef enum {
    HF_FOLLOWING,
    HF_PREPARING, /* Elected, and applying what is left. */
    HF_STARTING,  /* The broker leads, and is not ready for clients. */
    HF_SERVING,
    HF_YIELDING,    /* Its last decisions are being committed. */
    HF_HANDING_OVER /* It makes none, and waits for a successor. */
} hf_role;

typedef struct {
    hf_role role;
    bool has_served; /* This node or another, since the whole cluster was last down. */
    bool hand_over;
    uint16_t successor; /* Or 0 for any. */
    uint64_t deadline_ms, rest_until_ms;
    uint64_t synced_index, synced_ms; /* When its own disk last kept up. */
} hf_leadership;

typedef enum {
    HF_COPY_IDLE,
    HF_COPY_CHECKPOINT,
    HF_COPY_FILES,
    HF_COPY_WHOLE,
} hf_copy_step;

typedef struct {
    bool behind; /* The leader cannot send what it lacks. */
    hf_copy_step step;
    hf_peer *source;
    uint16_t avoided, last_failed;
    uint64_t start_at_ms, asked_ms;
    hf_copy_ask ask;
    bool awaited, has_arrived;
    hf_buf arrived;
    uint64_t file_size;
    uint64_t staged_source; /* The folder whose files are staged, or 0. */
    uint64_t copied_bytes;

    hf_job job;
    bool running;
    hf_import import; /* From here on the worker's, while it runs. */
    hf_buf data;
    uint64_t position, folder_id;
    hf_error error;
} hf_copy;

typedef struct {
    hf_node *node;
    hf_service service;
    hf_protocol *served;
    hf_protocol door;     /* For its port, and both ends of the tunnels from here. */
    hf_protocol backdoor; /* For the tunnels that end here. */
} hf_gateway;

typedef enum {
    HF_UNOPENED,
    HF_RECOVERING,
    HF_RECOVERED,
    HF_OPEN,
    HF_CLOSING, /* To stop, or to put copied files in place. */
} hf_phase;

struct hf_node {
    hf_node_options options;
    uint64_t now_ms, tick_at_ms, opened_ms, stay_until_ms;
    uint64_t boot_id, founders;
    hf_error failure;

    hf_phase phase;
    bool stopping, may_close;
    hf_job opening;
    struct {
        hf_broker *broker; /* The old one, and then the new. */
        bool installs;
        hf_standing standing;
        hf_identity identity;
        uint64_t staged_source;
        hf_error error;
    } opened; /* The worker's, while the folder is recovered. */

    hf_broker *broker; /* NULL while it is recovered, and when it is ruined. */
    hf_store *store;
    hf_standing standing;
    hf_identity identity;
    hf_members members;    /* The last in the journal, committed or not. */
    uint64_t change_index; /* Of the last that this leader has proposed. */
    hf_export founding;
    bool is_founding;
    bool caught_up, damaged;
    uint64_t damage_count; /* The store's, when it was opened. */
    uint64_t leader_change_count;
    const char *complaint; /* The last that was logged, of why it cannot join. */

    hf_ballot ballot;
    hf_consensus consensus;
    hf_leadership leadership;
    hf_copy copy;

    hf_wires wires;
    hf_list peers;
    hf_gateway gateways[HF_SERVICE_COUNT];
    hf_list waiting_tunnels, tunnels;
    hf_map guests; /* The tunnels that end here, by their streams. */
    hf_list calls;
    hf_peer *called;
    uint64_t last_call_id;
};

#define HF_PEERS_EACH(peer, node)                                                                  \
    for (hf_peer *peer = hf_peer_at((node)->peers.first); (peer) != NULL;                          \
         (peer) = hf_peer_at((peer)->link.next))

static inline hf_peer *hf_peer_at(const hf_link *link) {
    return link == NULL ? NULL : HF_CONTAINER(link, hf_peer, link);
}
static inline hf_peer *hf_peer_find(const hf_node *node, uint16_t id) {
    HF_PEERS_EACH (peer, node) {
        if (peer->id == id) return peer;
    }
    return NULL;
}
/* NULL unless that very incarnation is connected. */
static inline hf_peer *hf_peer_of(const hf_node *node, uint64_t raft_id) {
    hf_peer *peer = hf_peer_find(node, hf_node_id_of(raft_id));
    return peer != NULL && peer->status.raft_id == raft_id ? peer : NULL;
}

static inline bool hf_node_alone(const hf_node *node) {
    return node->options.id == 0;
}
static inline bool hf_node_leads(const hf_node *node) {
    return node->consensus.running && node->consensus.raft.state == RAFT_LEADER;
}
static inline bool hf_node_serves(const hf_node *node) {
    return node->leadership.role == HF_SERVING;
}
static inline bool hf_node_copying(const hf_node *node) {
    return node->copy.behind || node->copy.step != HF_COPY_IDLE;
}
static inline void hf_node_fail(hf_node *node, const hf_error *error) {
    if (node->failure.code == HF_OK) node->failure = *error;
}
static inline uint64_t hf_node_read_clock(hf_node *node) {
    return node->now_ms = node->options.clock->monotonic_us(node->options.clock) / 1000;
}
/* Not 0. */
static inline uint64_t hf_node_random(const hf_node *node) {
    uint64_t number = 0;
    node->options.random(&number, sizeof number);
    return hf_max(number, 1);
}
static inline void hf_node_submit(const hf_node *node, hf_lane lane, hf_job *job) {
    node->options.store.workers->submit(node->options.store.workers, lane, job);
}
