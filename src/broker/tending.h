/* tending.h: a queue's turn: it delivers, sheds, moves, and goes if its time has come. */
#pragma once

#include "broker/state.h"

/* Gives each active queue one turn. */
void hf_queues_tend(hf_broker *broker);
