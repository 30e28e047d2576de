/* acks.c: basic.ack, nack, reject and recover: from delivery tags to settled messages. */
#include <inttypes.h>

#include "amqp/consumer.h"
#include "amqp/errors.h"
#include "amqp/methods.h"
#include "amqp/tx.h"

typedef struct {
    amqp_ledger_visitor visitor;
    amqp_channel *channel;
    hf_outcome outcome;
} settlement;

static void give_credit(amqp_ledger_visitor *visitor, amqp_consumer *consumer, hf_held held) {
    (void)visitor;
    if (consumer != NULL) amqp_consumer_credit(consumer, held.count);
}

static void settle_now(amqp_ledger_visitor *visitor, amqp_consumer *consumer, hf_held held) {
    const settlement *wanted = HF_CONTAINER(visitor, settlement, visitor);
    hf_settle(amqp_broker_of(wanted->channel), held, wanted->outcome);
    give_credit(visitor, consumer, held);
}

static void settle_at_commit(amqp_ledger_visitor *visitor, amqp_consumer *consumer, hf_held held) {
    (void)consumer;
    const settlement *wanted = HF_CONTAINER(visitor, settlement, visitor);
    amqp_tx_settle(wanted->channel->tx, held, wanted->outcome);
}

static bool take(amqp_channel *channel, amqp_tags tags, hf_outcome outcome) {
    /* Before the credit, which wakes a consumer that has had its share already. */
    amqp_line_wake(&channel->consumers.limited);
    settlement wanted = {{settle_now}, channel, outcome};
    return amqp_ledger_take(&channel->ledger, tags, &wanted.visitor);
}

static bool stage(amqp_channel *channel, amqp_tags tags, hf_outcome outcome) {
    settlement wanted = {{settle_at_commit}, channel, outcome};
    if (!amqp_ledger_stage(&channel->ledger, tags, &wanted.visitor)) return false;
    amqp_tx_check_size(channel);
    return true;
}

static void settle(amqp_channel *channel, amqp_tags tags, hf_outcome outcome) {
    if (channel->tx != NULL ? stage(channel, tags, outcome) : take(channel, tags, outcome)) return;
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "unknown delivery tag %" PRIu64, tags.tag);
}

void amqp_requeue_all(amqp_channel *channel) {
    take(channel, AMQP_ALL_TAGS, HF_REQUEUE);
}

void amqp_commit_acks(amqp_channel *channel) {
    amqp_line_wake(&channel->consumers.limited);
    amqp_ledger_commit(&channel->ledger, &(amqp_ledger_visitor){give_credit});
}

void amqp_basic_ack(amqp_channel *channel, hf_reader *fields) {
    uint64_t tag = hf_read_u64(fields);
    uint8_t bits = hf_read_u8(fields);
    settle(channel, (amqp_tags){tag, .multiple = amqp_take_bit(&bits)}, HF_ACCEPT);
}

static void refuse(amqp_channel *channel, hf_reader *fields, bool has_multiple_bit) {
    uint64_t tag = hf_read_u64(fields);
    uint8_t bits = hf_read_u8(fields);
    bool multiple = has_multiple_bit && amqp_take_bit(&bits);
    bool requeue = amqp_take_bit(&bits);
    settle(channel, (amqp_tags){tag, multiple}, requeue ? HF_REQUEUE : HF_REJECT);
}

void amqp_basic_nack(amqp_channel *channel, hf_reader *fields) {
    refuse(channel, fields, true);
}

void amqp_basic_reject(amqp_channel *channel, hf_reader *fields) {
    refuse(channel, fields, false);
}

void amqp_basic_recover(amqp_channel *channel, hf_reader *fields) {
    uint8_t bits = hf_read_u8(fields);
    bool requeue = amqp_take_bit(&bits);
    if (!requeue) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_NOT_IMPLEMENTED,
                             "requeue=false");
        return;
    }
    amqp_requeue_all(channel);
    if (channel->method == AMQP_BASIC_RECOVER) amqp_channel_signal(channel, AMQP_BASIC_RECOVER_OK);
}
