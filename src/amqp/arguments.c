#include "amqp/arguments.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "amqp/table.h"

typedef struct {
    char text[AMQP_NAME_MAX + 1];
} phrase;

__attribute__((format(printf, 1, 2))) static phrase say(const char *format, ...) {
    phrase result;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

static phrase value_of(const hf_attribute *attribute) {
    switch (attribute->kind) {
    case HF_KIND_INTEGER:
        return say("%" PRId64, (int64_t)hf_load_u64(attribute->value.data));
    case HF_KIND_REAL:
    case HF_KIND_DECIMAL:
        return say("%g", hf_number_of(attribute));
    case HF_KIND_BOOL:
        return say("%s", attribute->value.data[0] ? "true" : "false");
    case HF_KIND_TEXT:
        return say("%.*s", HF_SPAN_ARG(attribute->value));
    default:
        return say("...");
    }
}

/* Where RabbitMQ has words for one argument alone. The value goes before `after`, if that is set.
 */
static const struct {
    const char *name;
    hf_flaw flaw;
    const char *text, *after;
} own_words[] = {
    {"x-queue-type", HF_FLAW_VALUE, "\"unsupported queue type '", "'\""},
    {"x-queue-mode", HF_FLAW_VALUE, "\"unsupported queue mode '", "'\""},
    {"x-queue-version", HF_FLAW_TOO_SMALL, "\"unsupported queue version '", "'\""},
    {"x-queue-version", HF_FLAW_TOO_LARGE, "\"unsupported queue version '", "'\""},
    {"x-queue-leader-locator", HF_FLAW_VALUE, "invalid_queue_locator_arg", NULL},
    {"x-overflow", HF_FLAW_VALUE, "invalid_overflow", NULL},
    {"x-dead-letter-strategy", HF_FLAW_VALUE, "invalid_dlx_strategy", NULL},
    {"x-dead-letter-routing-key", HF_FLAW_ALONE, "routing_key_but_no_dlx_defined", NULL},
    {"x-max-priority", HF_FLAW_TOO_LARGE, "{max_value_exceeded,", "}"},
    {"x-max-age", HF_FLAW_VALUE, "invalid_max_age", NULL},
    {"hash-property", HF_FLAW_VALUE, "Unsupported property: ", ""},
    {"hash-header", HF_FLAW_CONFLICT, "hash-header and hash-property are mutually exclusive", NULL},
};

static phrase explain(const hf_objection *objection, const char *type_name) {
    phrase value = value_of(&objection->given);
    for (size_t i = 0; i < HF_COUNT(own_words); i++) {
        if (own_words[i].flaw != objection->flaw || strcmp(own_words[i].name, objection->name) != 0)
            continue;
        const char *after = own_words[i].after;
        return say("%s%s%s", own_words[i].text, after != NULL ? value.text : "",
                   after != NULL ? after : "");
    }
    double number = hf_number_of(&objection->given);
    switch (objection->flaw) {
    case HF_FLAW_NOT_BUILT:
        return say(AMQP_UNSUPPORTED);
    case HF_FLAW_NOT_INTEGER:
        return say("\"expected integer, got %s\"", type_name);
    case HF_FLAW_KIND:
        return say("{unacceptable_type,%s}", type_name);
    case HF_FLAW_TOO_SMALL:
        if (number == 0) return say("{value_zero,0}");
        return say("{value_%s,%s}", number < 0 ? "negative" : "too_small", value.text);
    case HF_FLAW_TOO_LARGE:
        return say("{value_too_large,%s}", value.text);
    case HF_FLAW_CONFLICT:
        return say("conflicts with '%s'", objection->other);
    default:
        return say("\"unsupported value '%s'\"", value.text);
    }
}

hf_span amqp_arguments_convert(const amqp_channel *channel, hf_span table) {
    hf_buf *attributes = &amqp_server_of(channel)->scratch.attributes;
    amqp_table_to_attributes(table, attributes);
    return hf_buf_span(attributes);
}

const char *amqp_queue_type_name(hf_subject type) {
    if (type == HF_ON_STREAM) return "rabbit_stream_queue";
    return type == HF_ON_QUORUM ? "rabbit_quorum_queue" : "rabbit_classic_queue";
}

void amqp_fail_for_queue_type(amqp_channel *channel, const char *argument, const amqp_label *label,
                              hf_subject type) {
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "invalid arg '%s' for %s of queue type %s",
                      argument, label->text, amqp_queue_type_name(type));
}

static const char *type_name_in(hf_span table, const char *name) {
    amqp_field field;
    return amqp_tag_name(amqp_table_find(table, name, &field) ? field.tag : AMQP_TAG_VOID);
}

bool amqp_arguments_check(amqp_channel *channel, hf_subject subject, const amqp_label *label,
                          hf_span table) {
    hf_objection objection =
        hf_rules_check_arguments(subject, amqp_arguments_convert(channel, table));
    if (objection.flaw == HF_FLAW_NONE) return true;
    const char *type_name = type_name_in(table, objection.name);
    bool names_exchange = strstr(objection.name, "-exchange") != NULL;
    if (objection.flaw == HF_FLAW_SUBJECT) {
        amqp_fail_for_queue_type(channel, objection.name, label, subject);
    } else if (objection.flaw == HF_FLAW_KIND && names_exchange) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "invalid type '%s' for arg '%s' in %s",
                          type_name, objection.name, label->text);
    } else {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "invalid arg '%s' for %s: %s",
                          objection.name, label->text, explain(&objection, type_name).text);
    }
    return false;
}

bool amqp_arguments_check_match(amqp_channel *channel, hf_span table) {
    static const char *const modes[] = {"all", "any", "all-with-x", "any-with-x"};
    hf_attribute mode;
    if (!hf_attributes_find(amqp_arguments_convert(channel, table), "x-match", &mode)) return true;
    if (mode.kind != HF_KIND_TEXT) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "Invalid x-match field type %s (value %s); expected longstr",
                          type_name_in(table, "x-match"), value_of(&mode).text);
        return false;
    }
    for (size_t i = 0; i < HF_COUNT(modes); i++) {
        if (hf_span_is(mode.value, modes[i])) return true;
    }
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                      "Invalid x-match field value <<\"%.*s\">>; expected all, any, all-with-x, or "
                      "any-with-x",
                      HF_SPAN_ARG(mode.value));
    return false;
}

static bool fail_inequivalent(amqp_redeclare redeclare, const char *name, phrase received,
                              phrase current) {
    amqp_channel_fail(redeclare.channel, AMQP_PRECONDITION_FAILED,
                      "inequivalent arg '%s' for %s: received %s but current is %s", name,
                      redeclare.label->text, received.text, current.text);
    return false;
}

bool amqp_same_text(amqp_redeclare redeclare, const char *name, hf_span received, hf_span current) {
    return hf_span_equal(received, current) ||
           fail_inequivalent(redeclare, name, say("'%.*s'", HF_SPAN_ARG(received)),
                             say("'%.*s'", HF_SPAN_ARG(current)));
}

bool amqp_same_flag(amqp_redeclare redeclare, const char *name, bool received, bool current) {
    return amqp_same_text(redeclare, name, hf_span_of(received ? "true" : "false"),
                          hf_span_of(current ? "true" : "false"));
}

/* RabbitMQ names the type only when the other side has no value. */
static phrase describe(const hf_attribute *attribute, const hf_attribute *other) {
    if (attribute->kind == HF_KIND_VOID) return say("none");
    if (other->kind != HF_KIND_VOID) return say("'%s'", value_of(attribute).text);
    static const char *const type_names[HF_KIND_TABLE + 1] = {
        [HF_KIND_BOOL] = "bool",       [HF_KIND_INTEGER] = "signedint", [HF_KIND_REAL] = "double",
        [HF_KIND_DECIMAL] = "decimal", [HF_KIND_TEXT] = "longstr",
    };
    const char *type_name = type_names[attribute->kind];
    return say("the value '%s' of type '%s'", value_of(attribute).text,
               type_name != NULL ? type_name : "other");
}

bool amqp_same_arguments(amqp_redeclare redeclare, hf_subject subject, hf_span received,
                         hf_span current) {
    hf_difference found = hf_rules_compare(subject, received, current);
    return found.name == NULL ||
           fail_inequivalent(redeclare, found.name, describe(&found.received, &found.current),
                             describe(&found.current, &found.received));
}
