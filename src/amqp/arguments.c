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

#define NO_OBJECTION ((phrase){{0}})

typedef struct {
    hf_attribute attribute;
    const char *type_name;
} argument;

/* Gives the objection to a value, in RabbitMQ's words where it has one too. */
typedef phrase checker(const argument *given);

static int64_t integer_of(const hf_attribute *attribute) {
    return (int64_t)hf_load_u64(attribute->value.data);
}

static bool is_one_of(hf_span text, const char *const *choices) {
    while (*choices != NULL && !hf_span_is(text, *choices)) choices++;
    return *choices != NULL;
}

static phrase unsupported(const argument *given) {
    (void)given;
    return say(AMQP_UNSUPPORTED);
}

static phrase any_integer(const argument *given) {
    if (given->attribute.kind == HF_KIND_INTEGER) return NO_OBJECTION;
    return say("\"expected integer, got %s\"", given->type_name);
}

static phrase not_negative(const argument *given) {
    if (given->attribute.kind != HF_KIND_INTEGER) return any_integer(given);
    int64_t value = integer_of(&given->attribute);
    return value >= 0 ? NO_OBJECTION : say("{value_negative,%" PRId64 "}", value);
}

static phrase positive(const argument *given) {
    bool zero = given->attribute.kind == HF_KIND_INTEGER && integer_of(&given->attribute) == 0;
    return zero ? say("{value_zero,0}") : not_negative(given);
}

static phrase any_text(const argument *given) {
    if (given->attribute.kind == HF_KIND_TEXT) return NO_OBJECTION;
    return say("{unacceptable_type,%s}", given->type_name);
}

static phrase choice(const argument *given, const char *what, const char *const *choices) {
    hf_span value = given->attribute.value;
    if (given->attribute.kind != HF_KIND_TEXT || is_one_of(value, choices)) return any_text(given);
    return say("\"unsupported queue %s '%.*s'\"", what, HF_SPAN_ARG(value));
}

static phrase queue_type(const argument *given) {
    return choice(given, "type", (const char *const[]){"classic", "quorum", NULL});
}

static phrase queue_mode(const argument *given) {
    return choice(given, "mode", (const char *const[]){"default", "lazy", NULL});
}

static phrase queue_version(const argument *given) {
    if (given->attribute.kind != HF_KIND_INTEGER) return any_integer(given);
    int64_t version = integer_of(&given->attribute);
    if (version < 0 || version == 1 || version == 2) return not_negative(given);
    return say("\"unsupported queue version '%" PRId64 "'\"", version);
}

static phrase leader_locator(const argument *given) {
    static const char *const locators[] = {"client-local",  "balanced",    "random",
                                           "least-leaders", "min-masters", NULL};
    if (given->attribute.kind != HF_KIND_TEXT || is_one_of(given->attribute.value, locators)) {
        return any_text(given);
    }
    return say("invalid_queue_locator_arg");
}

/* Frameworks send the flag even when it is off. */
static phrase only_off(const argument *given) {
    if (given->attribute.kind != HF_KIND_BOOL) {
        return say("{unacceptable_type,%s}", given->type_name);
    }
    return given->attribute.value.data[0] == 0 ? NO_OBJECTION : unsupported(given);
}

typedef struct {
    const char *name;
    checker *check;
    amqp_subject subjects;
    bool compared; /* A redeclare must repeat it. */
} rule;

/* A name that is not here is stored and has no effect. */
static const rule rules[] = {
    {"x-queue-type", queue_type, AMQP_ON_QUEUE, true},
    {"alternate-exchange", any_text, AMQP_ON_EXCHANGE, true},
    {"x-priority", any_integer, AMQP_ON_CONSUMER, false},

    /* Hints on storage and placement, of which holdfast has one kind. */
    {"x-queue-mode", queue_mode, AMQP_ON_CLASSIC, true},
    {"x-queue-version", queue_version, AMQP_ON_CLASSIC, true},
    {"x-queue-master-locator", any_text, AMQP_ON_CLASSIC, true},
    {"x-queue-leader-locator", leader_locator, AMQP_ON_QUEUE, true},
    {"x-quorum-initial-group-size", positive, AMQP_ON_QUORUM, true},
    {"x-max-in-memory-length", not_negative, AMQP_ON_QUORUM, true},
    {"x-max-in-memory-bytes", not_negative, AMQP_ON_QUORUM, true},

    /* Ignoring one of these would break a promise that the application relies on. */
    {"x-message-ttl", unsupported, AMQP_ON_QUEUE, true},
    {"x-expires", unsupported, AMQP_ON_QUEUE, true},
    {"x-max-length", unsupported, AMQP_ON_QUEUE, true},
    {"x-max-length-bytes", unsupported, AMQP_ON_QUEUE, true},
    {"x-overflow", unsupported, AMQP_ON_QUEUE, true},
    {"x-dead-letter-exchange", unsupported, AMQP_ON_QUEUE, true},
    {"x-dead-letter-routing-key", unsupported, AMQP_ON_QUEUE, true},
    {"x-dead-letter-strategy", unsupported, AMQP_ON_QUEUE, true},
    {"x-max-priority", unsupported, AMQP_ON_QUEUE, true},
    {"x-single-active-consumer", only_off, AMQP_ON_QUEUE, true},
    {"x-delivery-limit", unsupported, AMQP_ON_QUEUE, true},
    {"x-consumer-timeout", unsupported, AMQP_ON_QUEUE | AMQP_ON_CONSUMER, false},
    {"x-delayed-retry-min", unsupported, AMQP_ON_QUEUE, true},
    {"x-delayed-retry-max", unsupported, AMQP_ON_QUEUE, true},
    {"x-delayed-retry-multiplier", unsupported, AMQP_ON_QUEUE, true},
    {"x-message-deduplication", only_off, AMQP_ON_QUEUE, true},
    {"x-cache-ttl", unsupported, AMQP_ON_QUEUE, true},
    {"x-ordering-key", unsupported, AMQP_ON_QUEUE, true},
    {"x-replay-window", unsupported, AMQP_ON_QUEUE, true},
    {"x-max-age", unsupported, AMQP_ON_QUEUE, true},
    {"x-stream-max-segment-size-bytes", unsupported, AMQP_ON_QUEUE, true},
    {"x-stream-filter-size-bytes", unsupported, AMQP_ON_QUEUE, true},
    {"x-initial-cluster-size", unsupported, AMQP_ON_QUEUE, true},
    {"x-stream-offset", unsupported, AMQP_ON_CONSUMER, false},
};

hf_span amqp_arguments_convert(const amqp_channel *channel, hf_span table) {
    hf_buf *attributes = &amqp_server_of(channel)->scratch.attributes;
    amqp_table_to_attributes(table, attributes);
    return hf_buf_span(attributes);
}

amqp_subject amqp_queue_type_of(hf_span table) {
    hf_span type = amqp_table_get(table, "x-queue-type", AMQP_TAG_TEXT);
    return hf_span_is(type, "quorum") ? AMQP_ON_QUORUM : AMQP_ON_CLASSIC;
}

static bool find_argument(hf_span table, hf_span attributes, const char *name, argument *found) {
    amqp_field field;
    if (!amqp_table_find(table, name, &field)) return false;
    found->type_name = amqp_tag_name(field.tag);
    return hf_attributes_find(attributes, name, &found->attribute);
}

static bool check_argument(amqp_channel *channel, amqp_subject subject, const amqp_label *label,
                           const rule *known, const argument *given) {
    if ((known->subjects & subject) == 0) {
        if ((known->subjects & AMQP_ON_QUEUE) == 0 || (subject & AMQP_ON_QUEUE) == 0) return true;
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "invalid arg '%s' for %s of queue type rabbit_%s_queue", known->name,
                          label->text, subject == AMQP_ON_QUORUM ? "quorum" : "classic");
        return false;
    }
    phrase objection = known->check(given);
    if (objection.text[0] == '\0') return true;
    if (subject == AMQP_ON_EXCHANGE) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "invalid type '%s' for arg '%s' in %s",
                          given->type_name, known->name, label->text);
    } else {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "invalid arg '%s' for %s: %s",
                          known->name, label->text, objection.text);
    }
    return false;
}

bool amqp_arguments_check(amqp_channel *channel, amqp_subject subject, const amqp_label *label,
                          hf_span table) {
    hf_span attributes = amqp_arguments_convert(channel, table);
    for (size_t i = 0; i < HF_COUNT(rules); i++) {
        argument given;
        if (find_argument(table, attributes, rules[i].name, &given) &&
            !check_argument(channel, subject, label, &rules[i], &given)) {
            return false;
        }
    }
    return true;
}

static phrase value_of(const hf_attribute *attribute) {
    if (attribute->kind == HF_KIND_INTEGER) return say("%" PRId64, integer_of(attribute));
    if (attribute->kind == HF_KIND_BOOL)
        return say("%s", attribute->value.data[0] ? "true" : "false");
    if (attribute->kind == HF_KIND_TEXT) return say("%.*s", HF_SPAN_ARG(attribute->value));
    return say("...");
}

bool amqp_arguments_check_match(amqp_channel *channel, hf_span table) {
    static const char *const modes[] = {"all", "any", "all-with-x", "any-with-x", NULL};
    argument mode;
    if (!find_argument(table, amqp_arguments_convert(channel, table), "x-match", &mode))
        return true;
    if (mode.attribute.kind != HF_KIND_TEXT) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "Invalid x-match field type %s (value %s); expected longstr",
                          mode.type_name, value_of(&mode.attribute).text);
        return false;
    }
    if (is_one_of(mode.attribute.value, modes)) return true;
    amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                      "Invalid x-match field value <<\"%.*s\">>; expected all, any, all-with-x, or "
                      "any-with-x",
                      HF_SPAN_ARG(mode.attribute.value));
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

/* An absent argument reads as its default, or as void. */
static hf_attribute effective(hf_span attributes, const rule *known) {
    hf_attribute attribute;
    if (hf_attributes_find(attributes, known->name, &attribute)) return attribute;
    if (known->check != queue_type) return (hf_attribute){.kind = HF_KIND_VOID};
    return (hf_attribute){.kind = HF_KIND_TEXT, .value = hf_span_of("classic")};
}

/* RabbitMQ names the type only when the other side has no value. */
static phrase describe(const hf_attribute *attribute, const hf_attribute *other) {
    if (attribute->kind == HF_KIND_VOID) return say("none");
    if (other->kind != HF_KIND_VOID) return say("'%s'", value_of(attribute).text);
    const char *type_name = attribute->kind == HF_KIND_TEXT ? "longstr" : "signedint";
    return say("the value '%s' of type '%s'", value_of(attribute).text,
               attribute->kind == HF_KIND_BOOL ? "bool" : type_name);
}

bool amqp_same_arguments(amqp_redeclare redeclare, amqp_subject subject, hf_span received,
                         hf_span current) {
    for (size_t i = 0; i < HF_COUNT(rules); i++) {
        if (!rules[i].compared || (rules[i].subjects & subject) == 0) continue;
        hf_attribute theirs = effective(received, &rules[i]);
        hf_attribute ours = effective(current, &rules[i]);
        if (theirs.kind != ours.kind || !hf_span_equal(theirs.value, ours.value)) {
            return fail_inequivalent(redeclare, rules[i].name, describe(&theirs, &ours),
                                     describe(&ours, &theirs));
        }
    }
    return true;
}
