/* queues.c: queue.declare, purge and delete. */
#include "amqp/arguments.h"
#include "amqp/methods.h"
#include "amqp/names.h"
#include "amqp/reply_to.h"
#include "amqp/streams.h"

typedef struct {
    hf_queue_spec spec;
    hf_span table;
    bool passive, no_wait;
} declaration;

static void remember_queue(amqp_channel *channel, hf_span name) {
    channel->last_queue.size = 0;
    hf_buf_add(&channel->last_queue, name);
}

static void answer_declare(amqp_channel *channel, const declaration *wanted, hf_queue_info info) {
    remember_queue(channel, wanted->spec.name);
    channel->naming = false;
    if (wanted->no_wait) return;
    hf_buf *out = amqp_channel_out(channel);
    size_t start = amqp_channel_start(channel, AMQP_QUEUE_DECLARE_OK);
    hf_buf_add_str8(out, wanted->spec.name);
    amqp_add_count(out, info.ready_count);
    amqp_add_count(out, info.consumer_count);
    amqp_channel_send(channel, start);
}

static void answer_with_queue(amqp_channel *channel, const declaration *wanted, hf_queue *queue) {
    hf_queue_touch(queue);
    answer_declare(channel, wanted, hf_queue_describe(queue));
}

static hf_subject type_wanted(const amqp_channel *channel, const declaration *wanted) {
    return hf_queue_type_of(amqp_arguments_convert(channel, wanted->table));
}

static void declare_for_replies(amqp_channel *channel, const declaration *wanted) {
    hf_span name = wanted->spec.name;
    if (amqp_is_reply_queue(name) || amqp_reply_reachable(channel, name)) {
        answer_declare(channel, wanted, (hf_queue_info){.consumer_count = 1});
    } else {
        amqp_fail_no_queue(channel, name);
    }
}

static bool check_replicated_flags(amqp_channel *channel, const hf_queue_spec *spec,
                                   const amqp_label *label) {
    const char *property = NULL;
    if (!spec->durable) property = "non-durable";
    if (spec->exclusive) property = "exclusive-owner";
    if (spec->auto_delete) property = "auto-delete";
    if (property == NULL) return true;
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "invalid property '%s' for %s", property,
                      label->text);
    return false;
}

static bool is_equivalent(amqp_redeclare redeclare, const hf_queue_spec *received,
                          const hf_queue_spec *current) {
    if (received->exclusive != current->exclusive) {
        amqp_fail_locked(redeclare.channel, received->name);
        return false;
    }
    return amqp_same_flag(redeclare, "durable", received->durable, current->durable) &&
           amqp_same_flag(redeclare, "auto_delete", received->auto_delete, current->auto_delete) &&
           amqp_same_arguments(redeclare, HF_ON_QUEUE, received->arguments, current->arguments);
}

static void declare(amqp_channel *channel, declaration *wanted) {
    hf_queue_spec *spec = &wanted->spec;
    amqp_label label = amqp_queue_label(channel, spec->name);
    hf_subject type = type_wanted(channel, wanted);
    hf_queue *queue = NULL;
    if (!amqp_find_queue(channel, spec->name, &queue) ||
        !amqp_arguments_check(channel, type, &label, wanted->table)) {
        return;
    }
    spec->arguments = amqp_arguments_convert(channel, wanted->table);
    if (queue != NULL) {
        hf_queue_info info = hf_queue_describe(queue);
        if (is_equivalent((amqp_redeclare){channel, &label}, spec, &info.spec)) {
            answer_with_queue(channel, wanted, queue);
        }
    } else if (type == HF_ON_CLASSIC || check_replicated_flags(channel, spec, &label)) {
        hf_queue_create(channel->connection->session, spec, &channel->waiter);
    }
}

/* The name is kept, because the method is handled again once the queue exists. */
static void declare_unnamed(amqp_channel *channel, declaration wanted) {
    hf_subject type = type_wanted(channel, &wanted);
    if (type != HF_ON_CLASSIC) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "Cannot declare a server-named queue for type %s",
                          amqp_queue_type_name(type));
        return;
    }
    amqp_name name;
    if (channel->naming) {
        name = amqp_name_of(hf_buf_span(&channel->last_queue));
    } else {
        name = amqp_generate_name(amqp_server_of(channel), "amq.gen-");
        remember_queue(channel, amqp_name_span(&name));
        channel->naming = true;
    }
    wanted.spec.name = amqp_name_span(&name);
    declare(channel, &wanted);
}

void amqp_queue_declare(amqp_channel *channel, hf_reader *fields) {
    amqp_skip_ticket(fields);
    amqp_name given = amqp_read_name(fields);
    hf_span name = amqp_name_span(&given);
    uint8_t bits = hf_read_u8(fields);
    declaration wanted = {.spec.name = name, .passive = amqp_take_bit(&bits)};
    bool durable = amqp_take_bit(&bits);
    wanted.spec.exclusive = amqp_take_bit(&bits);
    wanted.spec.durable = durable && !wanted.spec.exclusive;
    wanted.spec.auto_delete = amqp_take_bit(&bits);
    wanted.no_wait = amqp_take_bit(&bits);
    wanted.table = hf_read_str32(fields);

    if (hf_span_starts_with(name, AMQP_REPLY_QUEUE)) {
        declare_for_replies(channel, &wanted);
    } else if (wanted.passive) {
        hf_queue *queue = amqp_require_queue(channel, name);
        if (queue != NULL) answer_with_queue(channel, &wanted, queue);
    } else if (name.size == 0) {
        declare_unnamed(channel, wanted);
    } else if (amqp_check_unreserved(channel, "queue", name)) {
        declare(channel, &wanted);
    }
}

static void answer_removal(amqp_channel *channel, amqp_method_id method, hf_removal removal,
                           bool no_wait) {
    size_t start = amqp_channel_start(channel, method);
    amqp_add_count(amqp_channel_out(channel), removal.count);
    amqp_channel_answer(channel, removal.ticket, start, no_wait);
}

void amqp_queue_purge(amqp_channel *channel, hf_reader *fields) {
    amqp_skip_ticket(fields);
    hf_queue *queue = amqp_read_queue(channel, fields);
    if (queue == NULL) return;
    hf_queue_info info = hf_queue_describe(queue);
    if (!amqp_check_not_stream(channel, &info, "queue.purge")) return;
    uint8_t bits = hf_read_u8(fields);
    bool no_wait = amqp_take_bit(&bits);
    answer_removal(channel, AMQP_QUEUE_PURGE_OK, hf_queue_purge(queue), no_wait);
}

void amqp_queue_delete(amqp_channel *channel, hf_reader *fields) {
    amqp_skip_ticket(fields);
    amqp_name name;
    hf_queue *queue = NULL;
    if (!amqp_read_queue_name(channel, fields, &name) ||
        !amqp_find_queue(channel, amqp_name_span(&name), &queue)) {
        return;
    }
    uint8_t bits = hf_read_u8(fields);
    bool if_unused = amqp_take_bit(&bits);
    bool if_empty = amqp_take_bit(&bits);
    bool no_wait = amqp_take_bit(&bits);

    hf_removal removal = {0};
    hf_status status = queue != NULL
                           ? hf_queue_delete(queue, if_unused, if_empty, &channel->waiter, &removal)
                           : HF_DONE;
    if (status == HF_DONE) {
        answer_removal(channel, AMQP_QUEUE_DELETE_OK, removal, no_wait);
    } else if (status != HF_AGAIN) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "%s %s",
                          amqp_queue_label(channel, amqp_name_span(&name)).text,
                          status == HF_IN_USE ? "in use" : "not empty");
    }
}
