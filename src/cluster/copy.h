/* copy.h: fetches a peer's checkpoint and files, for a node that is new, far behind or damaged. It
 * goes round until what it has is recent enough for the journal to do the rest. Meanwhile the node
 * keeps its old files, votes by them, and takes no entries. */
#pragma once

#include "cluster/state.h"

/* Leaves the step at HF_COPY_WHOLE when the staged files are to be put in place. */
void hf_copy_turn(hf_node *node);
void hf_copy_receive(hf_peer *from, hf_reader *fields);
/* What is staged stays, for the next try. A job may go on for a moment. */
void hf_copy_abandon(hf_node *node);
void hf_copy_free(hf_copy *copy);
