#include "amqp/reply_to.h"

#include "amqp/consumer.h"

struct amqp_reply_slot {
    hf_entry entry;
    amqp_consumer *consumer;
    amqp_name address;
};

void amqp_reply_register(amqp_consumer *consumer) {
    amqp_server *server = amqp_server_of(consumer->channel);
    amqp_reply_slot *slot = hf_alloc(sizeof *slot);
    slot->consumer = consumer;
    do {
        slot->address = amqp_generate_name(server, AMQP_REPLY_PREFIX);
    } while (hf_map_find(&server->requesters, amqp_name_span(&slot->address)) != NULL);
    hf_map_add(&server->requesters, &slot->entry, amqp_name_span(&slot->address));
    consumer->reply_slot = slot;
    consumer->channel->consumers.requester = consumer;
}

void amqp_reply_unregister(amqp_consumer *consumer) {
    hf_map_remove(&amqp_server_of(consumer->channel)->requesters, &consumer->reply_slot->entry);
    free(consumer->reply_slot);
    consumer->reply_slot = NULL;
    consumer->channel->consumers.requester = NULL;
}

hf_span amqp_reply_address(const amqp_channel *channel) {
    return amqp_name_span(&channel->consumers.requester->reply_slot->address);
}

static amqp_consumer *find_requester(const amqp_channel *from, hf_span address) {
    hf_entry *entry = hf_map_find(&amqp_server_of(from)->requesters, address);
    if (entry == NULL) return NULL;
    amqp_consumer *consumer = HF_CONTAINER(entry, amqp_reply_slot, entry)->consumer;
    const amqp_connection *to = consumer->channel->connection;
    bool same_vhost = hf_span_equal(hf_buf_span(&to->vhost), hf_buf_span(&from->connection->vhost));
    return same_vhost && to->state == AMQP_RUNNING ? consumer : NULL;
}

bool amqp_reply_reachable(const amqp_channel *from, hf_span address) {
    return find_requester(from, address) != NULL;
}

void amqp_reply_send(const amqp_channel *from, hf_span address, const hf_message *message) {
    amqp_consumer *requester = find_requester(from, address);
    if (requester == NULL || amqp_connection_swamped(requester->channel->connection)) {
        hf_broker_count_drop(amqp_broker_of(from), HF_DROP_REPLY_UNDELIVERABLE);
    } else {
        amqp_consumer_deliver(requester, &(hf_delivery){.message = *message});
    }
}
