/* sender.h: streams the leader's entries to a follower. libraft says which to send; how fast they
 * go is up to the follower's window, the socket and the disk. Heartbeats go in between. */
#pragma once

#include "cluster/state.h"

/* libraft wants the `count` entries after `previous` sent. */
void hf_sender_want(hf_peer *peer, uint64_t previous, uint64_t count);
void hf_sender_want_copy(hf_peer *peer);
/* For an answer of the current term. */
void hf_sender_note_answer(hf_peer *peer, const hf_packet *answer);
/* Sends what it can to each follower. Returns when to call again. */
uint64_t hf_senders_turn(hf_node *node);
void hf_sender_reset(hf_sender *sender);
