#include "amqp/confirms.h"

#include "amqp/channel.h"
#include "amqp/errors.h"
#include "amqp/methods.h"

static void answer_up_to(amqp_channel *channel, const amqp_confirm_group *group) {
    uint64_t sequence = group->last_sequence;
    hf_buf *out = amqp_channel_out(channel);
    bool multiple = sequence > channel->confirms.confirmed_sequence + 1;
    size_t start = amqp_channel_start(channel, group->refused ? AMQP_BASIC_NACK : AMQP_BASIC_ACK);
    hf_buf_add_u64(out, sequence);
    hf_buf_add_u8(out, multiple);
    amqp_channel_send(channel, start);
    channel->confirms.confirmed_sequence = sequence;
}

void amqp_confirms_flush(amqp_confirms *confirms) {
    amqp_channel *channel = HF_CONTAINER(confirms, amqp_channel, confirms);
    amqp_confirm_group *groups = confirms->groups.items;
    hf_waiter_cancel(&confirms->waiter);
    size_t due = 0;
    while (due < confirms->groups.count &&
           hf_broker_await(amqp_broker_of(channel), groups[due].ticket, &confirms->waiter) ==
               HF_DONE) {
        due++;
    }
    if (due == 0) return;
    for (size_t i = 0; i < due; i++) {
        if (i + 1 == due || groups[i + 1].refused != groups[i].refused)
            answer_up_to(channel, &groups[i]);
    }
    confirms->groups.count -= due;
    memmove(groups, groups + due, confirms->groups.count * sizeof *groups);
}

static void wake(hf_waiter *waiter) {
    amqp_confirms_flush(HF_CONTAINER(waiter, amqp_confirms, waiter));
}

void amqp_confirms_add(amqp_confirms *confirms, hf_ticket ticket, bool refused) {
    uint64_t sequence = ++confirms->published_sequence;
    size_t count = confirms->groups.count;
    amqp_confirm_group *last = count > 0 ? &confirms->groups.items[count - 1] : NULL;
    if (last != NULL && last->ticket == ticket && last->refused == refused) {
        last->last_sequence = sequence;
        return;
    }
    HF_VEC_PUSH(confirms->groups, (amqp_confirm_group){ticket, sequence, refused});
    if (count == 0) amqp_confirms_flush(confirms);
}

void amqp_confirms_free(amqp_confirms *confirms) {
    hf_waiter_cancel(&confirms->waiter);
    free(confirms->groups.items);
    *confirms = (amqp_confirms){0};
}

void amqp_confirm_select(amqp_channel *channel, hf_reader *fields) {
    uint8_t bits = hf_read_u8(fields);
    bool no_wait = amqp_take_bit(&bits);
    if (channel->tx != NULL) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "cannot switch from tx to confirm mode");
        return;
    }
    channel->confirms.selected = true;
    channel->confirms.waiter.wake = wake;
    if (!no_wait) amqp_channel_signal(channel, AMQP_CONFIRM_SELECT_OK);
}
