/* wire.h: a connection between two nodes: checked frames, once each end has proved that it has the
 * cluster's secret. A frame has the form of a journal record.
 *
 *   dialer:    GREETING  preamble | nonce
 *   acceptor:  CHALLENGE nonce
 *   dialer:    PROOF     HMAC(secret, side | both nonces | introduction) | introduction
 *   acceptor:  PROOF, or REFUSAL with a text
 *
 * The dialer proves itself first, so that a stranger learns nothing to guess the secret from. */
#pragma once

#include "base/list.h"
#include "io/stream.h"

typedef enum {
    HF_FRAME_GREETING = 1,
    HF_FRAME_CHALLENGE,
    HF_FRAME_PROOF,
    HF_FRAME_REFUSAL,
    HF_FRAME_STATUS,
    HF_FRAME_PACKET,
    HF_FRAME_ENTRY_PART,
    HF_FRAME_COPY_ASK,
    HF_FRAME_COPY_DATA,
    HF_FRAME_COPY_END,
    HF_FRAME_CALL,
    HF_FRAME_ANSWER,
} hf_frame_type;

#define HF_NONCE_SIZE 32

typedef struct {
    uint16_t from, to;
    uint64_t cluster_id; /* 0 when it has none yet. */
    uint64_t boot_id;
    /* For a tunnel; the service is 0 on a wire between peers. */
    uint8_t service;
    bool from_loopback;
    char client[sizeof(((hf_stream *)0)->peer)];
} hf_introduction;

typedef struct hf_wires hf_wires;

typedef struct {
    hf_wires *wires;
    hf_stream *stream;
    hf_link link;
    bool dialed, established, refused;
    hf_frame_type awaited;
    uint8_t nonces[2][HF_NONCE_SIZE]; /* The dialer's, then the acceptor's. */
    hf_introduction ours, theirs;
    uint64_t heard_ms;
    void *owner;
} hf_wire;

/* Zeroed but for the first group of fields, then given to hf_wires_init. */
struct hf_wires {
    hf_span secret;
    void (*random)(void *data, size_t size);
    hf_dialer *dialer;
    uint64_t (*now_ms)(hf_wires *wires);
    /* The other end has the secret. An acceptor fills in `ours`. Gives NULL, or why to refuse it:
     * the empty text for nothing worth a line in the log. */
    const char *(*vet)(hf_wire *wire);
    void (*established)(hf_wire *wire);
    void (*frame)(hf_wire *wire, hf_frame_type type, hf_reader *fields);
    /* The last call for each wire that was not closed or released from outside. */
    void (*lost)(hf_wire *wire, bool by_other_end);

    hf_protocol protocol;
    hf_list all;
    uint64_t quiet_until_ms; /* Strangers get one line in the log at a time. */
};

void hf_wires_init(hf_wires *wires);
/* Drops those that have been silent for too long. */
void hf_wires_tick(hf_wires *wires);

hf_wire *hf_wire_dial(hf_wires *wires, const char *address, const hf_introduction *ours);
/* Both free the wire. */
void hf_wire_close(hf_wire *wire);
hf_stream *hf_wire_release(hf_wire *wire);
/* Tells both logs why, and loses the wire. */
void hf_wire_refuse(hf_wire *wire, const char *why);

/* Add the fields to the result, then call hf_wire_send with the same `*start`. */
hf_buf *hf_wire_start(hf_wire *wire, size_t *start);
void hf_wire_send(hf_wire *wire, hf_frame_type type, size_t start);
