/* What arguments and policies resolve to, and what is refused. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "broker/rules.h"

/* Attributes from "name=value" words. Digits give an integer, digits with a point a real, "true" a
 * flag, and all else a text. The last four results hold. */
static hf_span attributes(const char *words) {
    static hf_buf results[4];
    static size_t turn;
    hf_buf *out = &results[turn++ % HF_COUNT(results)];
    out->size = 0;
    for (const char *end = words; *end != '\0'; words = end + 1) {
        const char *value = strchr(words, '=') + 1;
        end = value + strcspn(value, " ");
        hf_attribute attribute = {{(const uint8_t *)words, (size_t)(value - words - 1)},
                                  HF_KIND_TEXT,
                                  {(const uint8_t *)value, (size_t)(end - value)}};
        char *integer_end;
        char *real_end;
        uint64_t bits = (uint64_t)strtoll(value, &integer_end, 10);
        double real = strtod(value, &real_end);
        uint8_t bytes[sizeof bits];
        if (end > value && real_end == end) {
            attribute.kind = integer_end == end ? HF_KIND_INTEGER : HF_KIND_REAL;
            if (integer_end != end) memcpy(&bits, &real, sizeof bits);
            hf_put_u64(bytes, bits);
            attribute.value = (hf_span){bytes, sizeof bytes};
        } else if (hf_span_is(attribute.value, "true")) {
            attribute = (hf_attribute){attribute.name, HF_KIND_BOOL, hf_span_of("\1")};
        }
        hf_attributes_add(out, &attribute);
    }
    hf_attributes_sort(out);
    return hf_buf_span(out);
}

static hf_rules resolve(hf_subject subject, const char *arguments, const char *policy) {
    return hf_rules_resolve(subject, attributes(arguments), attributes(policy));
}

static hf_rules classic(const char *arguments, const char *policy) {
    return resolve(HF_ON_CLASSIC, arguments, policy);
}

static void nothing_is_limited_by_default(void **state) {
    (void)state;
    hf_rules rules = classic("", "");
    assert_true(rules.ttl_ms == HF_NEVER && rules.expires_ms == HF_NEVER);
    assert_true(rules.length_max == HF_UNLIMITED && rules.bytes_max == HF_UNLIMITED);
    assert_true(rules.delivery_limit == HF_UNLIMITED && rules.retry_min_ms == 0);
    assert_true(rules.deduplication_ms == 0 && rules.consumer_timeout_ms == 0);
    assert_true(rules.dead_letter_exchange.data == NULL && rules.ordering_key.data == NULL);
    assert_int_equal(resolve(HF_ON_QUORUM, "", "").delivery_limit, 20);
    assert_int_equal(resolve(HF_ON_EXCHANGE, "", "").deduplication_ms, 300000);
    assert_int_equal(hf_queue_type_of(attributes("")), HF_ON_CLASSIC);
    assert_int_equal(hf_queue_type_of(attributes("x-queue-type=quorum")), HF_ON_QUORUM);
    assert_int_equal(hf_queue_type_of(attributes("x-queue-type=stream")), HF_ON_STREAM);
}

static void the_lower_limit_wins_and_otherwise_the_argument(void **state) {
    (void)state;
    assert_int_equal(classic("x-message-ttl=9", "message-ttl=0").ttl_ms, 0);
    assert_int_equal(classic("x-max-length=3", "max-length=9").length_max, 3);
    assert_int_equal(classic("x-delivery-limit=-1", "delivery-limit=9").delivery_limit, 9);
    assert_true(resolve(HF_ON_QUORUM, "x-delivery-limit=-1", "").delivery_limit == HF_UNLIMITED);
    assert_int_equal(resolve(HF_ON_QUORUM, "", "delivery-limit=50").delivery_limit, 50);
    assert_int_equal(classic("x-overflow=reject-publish", "overflow=drop-head").overflow,
                     HF_OVERFLOW_REFUSE);
    assert_int_equal(classic("", "overflow=reject-publish-dlx").overflow,
                     HF_OVERFLOW_REFUSE_AND_DEAD_LETTER);
    hf_span exchange =
        classic("x-dead-letter-exchange=", "dead-letter-exchange=b").dead_letter_exchange;
    assert_true(exchange.data != NULL && exchange.size == 0);
}

static void what_does_not_apply_counts_as_absent(void **state) {
    (void)state;
    assert_int_equal(classic("x-message-ttl=-1", "message-ttl=7").ttl_ms, 7);
    assert_true(classic("x-max-length=many", "max-age=1s").length_max == HF_UNLIMITED);
    assert_true(classic("", "max-age=1s").ttl_ms == HF_NEVER);
    assert_int_equal(classic("x-cache-ttl=7", "").deduplication_ms, 0);
    assert_int_equal(classic("x-cache-ttl=7", "message-deduplication=true").deduplication_ms, 7);
    assert_int_equal(classic("x-max-priority=5", "").priority_max, 5);
    assert_int_equal(classic("x-max-priority=5", "ordering-key=k").priority_max, 0);
    hf_rules stream =
        resolve(HF_ON_STREAM, "x-max-age=2m", "message-ttl=1 max-length=1 max-age=1h");
    assert_true(stream.ttl_ms == 120000 && stream.length_max == HF_UNLIMITED);
}

static void a_back_off_gets_its_defaults(void **state) {
    (void)state;
    hf_rules rules = classic("x-delayed-retry-min=100", "");
    assert_true(rules.retry_min_ms == 100 && rules.retry_max_ms == 3600000);
    assert_true(rules.retry_multiplier == 2);
    assert_int_equal(classic("x-delayed-retry-min=7200000", "").retry_max_ms, 7200000);
    assert_int_equal(classic("x-delayed-retry-min=100", "delayed-retry-max=7").retry_min_ms, 7);
    assert_true(classic("", "delayed-retry-multiplier=1.5").retry_multiplier == 1.5);
    hf_attribute decimal = {.kind = HF_KIND_DECIMAL, .value = {(const uint8_t *)"\1\0\0\0\17", 5}};
    assert_true(hf_number_of(&decimal) == 1.5);
}

#define LARGEST "9223372036854775807"

static void no_time_is_longer_than_the_bound(void **state) {
    (void)state;
    hf_rules rules = classic("x-replay-window=" LARGEST " x-delayed-retry-min=" LARGEST
                             " x-consumer-timeout=" LARGEST " x-cache-ttl=" LARGEST,
                             "message-deduplication=true");
    const uint64_t times[] = {
        rules.replay_window_ms, rules.retry_min_ms,
        rules.retry_max_ms,     rules.consumer_timeout_ms,
        rules.deduplication_ms, resolve(HF_ON_STREAM, "x-max-age=" LARGEST LARGEST "Y", "").ttl_ms,
    };
    for (size_t i = 0; i < HF_COUNT(times); i++) assert_int_equal(times[i], HF_DURATION_MAX_MS);
}

static void an_objection_names_the_argument(void **state) {
    (void)state;
    const struct {
        hf_subject subject;
        hf_flaw flaw;
        const char *arguments; /* The first is to blame. */
    } cases[] = {
        {HF_ON_CLASSIC, HF_FLAW_NONE, "unknown=1 x-priority=high x-delivery-limit=-1"},
        {HF_ON_EXCHANGE, HF_FLAW_NONE, "x-message-ttl=-1"},
        {HF_ON_CLASSIC, HF_FLAW_TOO_SMALL, "x-expires=0"},
        {HF_ON_CLASSIC, HF_FLAW_TOO_LARGE, "x-message-ttl=315360000001"},
        {HF_ON_CLASSIC, HF_FLAW_TOO_LARGE, "x-max-priority=256"},
        {HF_ON_CLASSIC, HF_FLAW_NOT_INTEGER, "x-max-length=1.5"},
        {HF_ON_CLASSIC, HF_FLAW_KIND, "x-single-active-consumer=1"},
        {HF_ON_CLASSIC, HF_FLAW_KIND, "x-delayed-retry-multiplier=nan"},
        {HF_ON_CLASSIC, HF_FLAW_TOO_SMALL, "x-delayed-retry-multiplier=0.5"},
        {HF_ON_CLASSIC, HF_FLAW_VALUE, "x-ordering-key="},
        {HF_ON_CLASSIC, HF_FLAW_SUBJECT, "x-max-age=1s"},
        {HF_ON_STREAM, HF_FLAW_SUBJECT, "x-message-ttl=1"},
        {HF_ON_STREAM, HF_FLAW_VALUE, "x-max-age=0s"},
        {HF_ON_STREAM, HF_FLAW_VALUE, "x-max-age=1w"},
        {HF_ON_CONSUMER, HF_FLAW_VALUE, "x-stream-offset=s"},
        {HF_ON_CONSUMER, HF_FLAW_NOT_BUILT, "x-stream-filter=a"},
        {HF_ON_QUORUM, HF_FLAW_ALONE, "x-dead-letter-routing-key=k"},
        {HF_ON_QUORUM, HF_FLAW_CONFLICT, "x-ordering-key=k x-max-priority=1"},
        {HF_ON_QUORUM, HF_FLAW_CONFLICT, "x-delayed-retry-max=1 x-delayed-retry-min=2"},
        {HF_ON_EXCHANGE, HF_FLAW_CONFLICT, "hash-header=k hash-property=timestamp"},
    };
    for (size_t i = 0; i < HF_COUNT(cases); i++) {
        const char *arguments = cases[i].arguments;
        hf_objection objection = hf_rules_check_arguments(cases[i].subject, attributes(arguments));
        if (objection.flaw != cases[i].flaw) fail_msg("%s: flaw %d", arguments, objection.flaw);
        if (objection.flaw == HF_FLAW_NONE) continue;
        assert_true(hf_span_starts_with(hf_span_of(arguments), objection.name));
    }
}

static void a_policy_is_checked_key_by_key(void **state) {
    (void)state;
    hf_error error;
    assert_true(hf_rules_check_policy(
        attributes("queue-mode=lazy max-age=7D alternate-exchange=a delayed-retry-multiplier=1.5"),
        1, &error));
    const char *const refused[][2] = {
        {"", "empty"},
        {"max-length=1 federation-upstream=a", "'federation-upstream'"},
        {"ha-mode=some", "'ha-mode' must be one of all, exactly, nodes"},
        {"ha-mode=exactly", "'ha-params' must be a number with ha-mode exactly"},
        {"ha-mode=all ha-params=2", "and absent otherwise"},
        {"ha-mode=nodes ha-params=2", "a list of names with ha-mode nodes"},
        {"ha-mode=exactly ha-params=0", "'ha-params' must be a number of at least 1"},
        {"ha-mode=exactly ha-params=4", "asks for 4 replicas, but the cluster has 3 members"},
        {"target-group-size=4", "'target-group-size' asks for 4 replicas"},
        {"x-max-length=1", "'x-max-length'"},
        {"queue-type=quorum", "'queue-type'"},
        {"expires=0", "'expires' must be an integer of 1 to 315360000000"},
        {"max-length=1.5", "'max-length' must be an integer of at least 0"},
        {"overflow=x", "'overflow' must be one of drop-head, reject-publish, reject-publish-dlx"},
    };
    for (size_t i = 0; i < HF_COUNT(refused); i++) {
        assert_false(hf_rules_check_policy(attributes(refused[i][0]), 3, &error));
        assert_int_equal(error.code, HF_ERR_INVALID);
        if (strstr(error.text, refused[i][1]) == NULL) fail_msg("%s", error.text);
    }
}

static const char *difference(const char *received, const char *current) {
    return hf_rules_compare(HF_ON_QUEUE, attributes(received), attributes(current)).name;
}

static void a_redeclare_repeats_what_matters(void **state) {
    (void)state;
    assert_null(difference("x-queue-type=classic x-consumer-timeout=5 unknown=1", ""));
    assert_null(difference("x-delayed-retry-multiplier=2", "x-delayed-retry-multiplier=2.0"));
    assert_string_equal(difference("", "x-message-ttl=0"), "x-message-ttl");
    assert_string_equal(difference("x-max-length=1", "x-max-length=2"), "x-max-length");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_limited_by_default),
        cmocka_unit_test(the_lower_limit_wins_and_otherwise_the_argument),
        cmocka_unit_test(what_does_not_apply_counts_as_absent),
        cmocka_unit_test(a_back_off_gets_its_defaults),
        cmocka_unit_test(no_time_is_longer_than_the_bound),
        cmocka_unit_test(an_objection_names_the_argument),
        cmocka_unit_test(a_policy_is_checked_key_by_key),
        cmocka_unit_test(a_redeclare_repeats_what_matters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
