/* calls.h: requests from a follower's host to the leader's.
 *
 *   CALL, ANSWER:  id u64 | bytes */
#pragma once

#include "cluster/state.h"

void hf_calls_receive_call(hf_peer *from, hf_reader *fields);
void hf_calls_receive_answer(hf_peer *from, hf_reader *fields);
/* Ends the calls to a node that has stopped leading. */
void hf_calls_turn(hf_node *node);
