#include "amqp/timeout.h"

#include <inttypes.h>

#include "amqp/consumer.h"
#include "amqp/errors.h"

uint64_t amqp_timeout_of(const amqp_channel *channel, const hf_rules *rules) {
    if (rules->consumer_timeout_ms != 0) return rules->consumer_timeout_ms;
    return channel->connection->client.holds_deliveries ? HF_NEVER : AMQP_CONSUMER_TIMEOUT_MS;
}

/* A policy reaches consumers that are running, and so can free what a stuck one holds. */
static void follow_rules(amqp_channel *channel) {
    HF_MAP_EACH (entry, &channel->consumers.by_tag) {
        amqp_consumer *consumer = HF_CONTAINER(entry, amqp_consumer, entry);
        if (consumer->has_own_timeout || consumer->base.queue == NULL) continue;
        consumer->timeout_ms =
            amqp_timeout_of(channel, hf_queue_describe(consumer->base.queue).rules);
        amqp_ledger_expect_timeout(&channel->ledger, consumer->timeout_ms);
    }
}

/* The timeout that has passed, or HF_NEVER. */
static uint64_t find_overdue(const amqp_ledger *ledger, uint64_t now_ms) {
    for (size_t i = ledger->oldest; i < ledger->runs.count; i++) {
        const amqp_run *run = &ledger->runs.items[i];
        uint64_t held_ms = now_ms - run->held_since_ms;
        if (held_ms < ledger->shortest_timeout_ms) break;
        if (run->unacked == 0) continue;
        uint64_t timeout_ms = run->consumer != NULL ? run->consumer->timeout_ms : run->timeout_ms;
        if (held_ms >= timeout_ms) return timeout_ms;
    }
    return HF_NEVER;
}

void amqp_timeout_check(amqp_channel *channel) {
    if (channel->ledger.count == 0) return;
    uint64_t now_ms = amqp_server_of(channel)->now_ms;
    amqp_ledger_stamp(&channel->ledger, now_ms);
    follow_rules(channel);
    uint64_t timeout_ms = find_overdue(&channel->ledger, now_ms);
    if (timeout_ms == HF_NEVER) return;
    channel->method = AMQP_NO_METHOD;
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                      "delivery acknowledgement on channel %u timed out. Timeout value used: "
                      "%" PRIu64 " ms. This timeout value can be configured, see consumers doc "
                      "guide to learn more",
                      channel->number, timeout_ms);
}
