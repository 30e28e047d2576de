/* node.h: one holdfast node, alone or in a cluster. It opens the broker, keeps its journal in step
 * with the peers', and has it serve while this node leads. Clients of any other node are tunnelled
 * to the leader. No sockets: bytes come and go through io/stream.h. Call from the loop thread only.
 */
#pragma once

#include "broker/broker.h"
#include "io/stream.h"

#define HF_NODE_ADDRESS_SIZE 256
#define HF_MEMBERS_MAX 9
/* Of a call's request, and of its answer. */
#define HF_CALL_SIZE_MAX (64 * HF_MIB)

typedef struct hf_node hf_node;

typedef struct {
    uint16_t id;                        /* Not 0. */
    char address[HF_NODE_ADDRESS_SIZE]; /* HOST:PORT. */
} hf_node_address;

/* What runs on the node. These come from hf_node_turn, or from the node's own protocol. */
typedef struct hf_host hf_host;
struct hf_host {
    /* There is a new broker, which needs its codecs; or, with NULL, the old one is about to go. */
    void (*opened)(hf_host *host, hf_broker *broker);
    /* Sessions may be opened from now on; or must all be closed before this returns. The node
     * itself shuts down the protocols behind its gateways. */
    void (*serving)(hf_host *host, bool serving);
    /* Another node's hf_node_call, while this one serves. Answer it with hf_node_answer. */
    void (*called)(hf_host *host, uint64_t call_id, hf_span request);
};

/* All that it points to is borrowed. */
typedef struct {
    hf_store_options store;
    hf_clock *clock;
    hf_host *host;
    void (*random)(void *data, size_t size); /* Bytes that nobody can guess. */

    /* A node that is alone has the id 0, and none of the rest. */
    uint16_t id;
    const hf_node_address *peers; /* With this node among them. */
    size_t peer_count;
    hf_span secret;
    hf_dialer *dialer; /* Its streams belong to hf_node_protocol. */
} hf_node_options;

/* ---- Life cycle ---- */

/* Opens the folder on a worker, starting with the first turn. */
hf_node *hf_node_create(const hf_node_options *options);
/* Call once per turn of the loop, after input and finished jobs, in place of hf_broker_turn.
 * Returns the milliseconds after which to call it again even if nothing happens: 0, more, or
 * HF_NEVER. */
uint64_t hf_node_turn(hf_node *node);
/* Not NULL once the folder has been refused, or a write or sync has failed: end the process. */
const hf_error *hf_node_failure(const hf_node *node);
/* Hands leadership over, closes its streams and stops the broker. Go on turning until stopped. */
void hf_node_stop(hf_node *node);
bool hf_node_stopped(const hf_node *node);
/* No job may be unfinished, and every stream must have been closed. Accepts NULL. */
void hf_node_destroy(hf_node *node);

/* ---- Serving ---- */

/* For the port that the other nodes connect to. */
hf_protocol *hf_node_protocol(hf_node *node);

typedef enum {
    HF_SERVICE_AMQP = 1,
    HF_SERVICE_COUNT,
} hf_service;

/* For the port of `protocol`, which then gets the clients of every node while this one serves, and
 * its ticks from the node. Call it before the first turn, even if that port is off. */
hf_protocol *hf_node_gateway(hf_node *node, hf_service service, hf_protocol *protocol);

/* True while a client of this node would be served, here or through the leader. Otherwise `*why`
 * is a sentence for people. */
bool hf_node_ready(const hf_node *node, const char **why);
/* NULL while it is being opened. It takes sessions only while the host is told that it serves. */
hf_broker *hf_node_broker(const hf_node *node);

/* A request to the leader's host. Embedded in its owner, zeroed but for `done`. */
typedef struct hf_call hf_call;
struct hf_call {
    /* With no `answer`, the leader was lost, and may or may not have acted. */
    void (*done)(hf_call *call, const hf_span *answer);
    uint64_t id;
    hf_link link;
};

/* False when no other node leads and serves. Otherwise `done` follows, unless it is cancelled. */
bool hf_node_call(hf_node *node, hf_call *call, hf_span request);
static inline void hf_call_cancel(hf_call *call) {
    hf_list_remove(&call->link);
}
/* Harmless when the caller has gone. */
void hf_node_answer(hf_node *node, uint64_t call_id, hf_span answer);

/* ---- Operating a cluster ---- */

typedef enum {
    HF_MEMBER_AWAITED, /* Added, and not yet heard from. */
    HF_MEMBER_JOINING, /* Catching up. It has no vote yet. */
    HF_MEMBER_VOTER,
} hf_member_role;

typedef struct {
    hf_node_address at;
    hf_member_role role;
    bool connected; /* To this node, or it is this node. The rest holds only then. */
    bool copying, damaged, disk_short;
    uint64_t applied_index;
} hf_member_status;

typedef struct {
    uint16_t id, leader_id; /* Either may be 0. */
    uint64_t cluster_id;    /* 0 until it has formed. */
    uint64_t term, applied_index;
    /* Since the process started: changes of leader that it saw, and bytes of files that it copied.
     */
    uint64_t leader_change_count, copied_bytes;
    size_t member_count;
    hf_member_status members[HF_MEMBERS_MAX];
} hf_cluster_status;

/* As this node sees it, leader or not. */
void hf_node_describe(const hf_node *node, hf_cluster_status *status);

/* These three are for a node that serves. HF_ERR_INVALID says why not, and HF_ERR_LOCKED that
 * another change is under way, so that it is worth asking again. The first two are done once
 * `*ticket` is committed; an added node then joins by itself. The leader cannot be removed. */
bool hf_node_add_member(hf_node *node, const hf_node_address *member, hf_ticket *ticket,
                        hf_error *error);
bool hf_node_remove_member(hf_node *node, uint16_t id, hf_ticket *ticket, hf_error *error);
/* To the voter that is furthest, for the id 0. It starts with a later turn, and may not succeed. */
bool hf_node_transfer_leadership(hf_node *node, uint16_t id, hf_error *error);

/* Blocks. Makes a member's folder that of a single node, with all that its journal has, committed
 * or not. HF_ERR_MISSING when it is no member's. */
bool hf_node_detach_folder(hf_disk *disk, hf_error *error);
