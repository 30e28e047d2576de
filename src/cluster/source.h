/* source.h: serves a peer's copy: a new checkpoint, and the files that it names.
 *
 *   COPY_ASK:   request u64 | of checkpoint u8 | file kind u8 | number u64 | position u64 | size
 * u32 COPY_DATA:  request u64 | size of the checkpoint u64 | bytes, none when it cannot be served
 *   COPY_END:   damage was found u8 */
#pragma once

#include "cluster/state.h"

void hf_copy_ask_send(hf_wire *wire, const hf_copy_ask *ask);

/* Asking for the start of the checkpoint starts a new one. */
void hf_source_receive_ask(hf_peer *peer, hf_reader *fields);
void hf_source_receive_end(hf_peer *peer, hf_reader *fields);
void hf_source_turn(hf_peer *peer);
/* Lets the files go, once a read that is under way has ended. */
void hf_source_end(hf_peer *peer);
