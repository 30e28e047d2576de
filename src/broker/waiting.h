/* waiting.h: waiters, from being armed to being woken. */
#pragma once

#include "broker/state.h"

void hf_waiter_arm(hf_list *list, hf_waiter *waiter);
/* All of `waiters` wake with the next call to hf_waiters_wake. */
void hf_waiters_release(hf_broker *broker, hf_list *waiters);
/* Wakes those whose ticket has committed, that have room, or that were released. */
void hf_waiters_wake(hf_broker *broker);
