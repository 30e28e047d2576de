/* machine.h: the broker as the store's state machine. Applying is deterministic, reads no disk and
 * calls no protocol: it leaves what is to be done in the broker's lists, for the next turn. */
#pragma once

#include "broker/state.h"

hf_machine hf_broker_machine(void);
/* Frees all that applying has built, but for the logs and the ids. */
void hf_machine_clear(hf_broker *broker);
