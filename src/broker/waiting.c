#include "broker/waiting.h"

static hf_waiter *waiter_of(const hf_link *link) {
    return HF_CONTAINER(link, hf_waiter, link);
}

void hf_waiter_arm(hf_list *list, hf_waiter *waiter) {
    hf_waiter_cancel(waiter);
    hf_list_push(list, &waiter->link);
}

bool hf_broker_committed(const hf_broker *broker, hf_ticket ticket) {
    return ticket <= hf_store_applied_index(broker->store);
}

hf_status hf_broker_await(hf_broker *broker, hf_ticket ticket, hf_waiter *waiter) {
    if (hf_broker_committed(broker, ticket)) return HF_DONE;
    hf_waiter_cancel(waiter);
    waiter->ticket = ticket;
    hf_list *list = &broker->awaiting_commit;
    hf_link *before = list->last;
    if (before != NULL && waiter_of(list->first)->ticket >= ticket &&
        waiter_of(before)->ticket > ticket) {
        before = NULL;
    }
    while (before != NULL && waiter_of(before)->ticket > ticket) before = before->previous;
    hf_list_insert(list, before, &waiter->link);
    return HF_AGAIN;
}

hf_status hf_broker_admit(hf_broker *broker, size_t size, hf_waiter *waiter) {
    if (hf_store_room(broker->store, size) == HF_ROOM) return HF_DONE;
    waiter->ticket = size;
    hf_waiter_arm(&broker->awaiting_room, waiter);
    return HF_AGAIN;
}

bool hf_broker_disk_short(const hf_broker *broker) {
    const hf_link *longest = broker->awaiting_room.first;
    return hf_store_room(broker->store, longest == NULL ? 0 : waiter_of(longest)->ticket) ==
           HF_NO_ROOM;
}

void hf_waiters_release(hf_broker *broker, hf_list *waiters) {
    HF_LIST_EACH (link, waiters) hf_waiter_arm(&broker->due, waiter_of(link));
}

void hf_waiters_wake(hf_broker *broker) {
    HF_LIST_EACH (link, &broker->awaiting_commit) {
        if (!hf_broker_committed(broker, waiter_of(link)->ticket)) break;
        hf_waiter_arm(&broker->due, waiter_of(link));
    }
    if (hf_store_room(broker->store, 0) == HF_ROOM) {
        HF_LIST_EACH (link, &broker->awaiting_room) {
            if (hf_store_room(broker->store, waiter_of(link)->ticket) != HF_ROOM) continue;
            hf_waiter_arm(&broker->due, waiter_of(link));
        }
    }
    for (hf_link *link; (link = hf_list_pop(&broker->due)) != NULL;) {
        waiter_of(link)->wake(waiter_of(link));
    }
}
