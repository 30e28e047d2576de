#include "broker/policy_pattern.h"

#include <ctype.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/number_map.h"

enum {
    HEAP_MAX_KIB = 256,
    PREFIX_SIZE_MAX = 64,
    /* A verdict that took more steps is remembered, so that a change of other policies does not
     * pay for it again on every queue. */
    CHEAP_STEPS_MAX = 128,
    REMEMBERED_MAX = 256 * 1024,
};

struct hf_name_pattern {
    uint8_t prefix[PREFIX_SIZE_MAX]; /* Every name that matches starts with it. */
    size_t prefix_size;
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *scratch;
    uint64_t steps, last_step;
    hf_number_map remembered; /* Verdicts, by the hash of the name. */
};

/* PCRE2's own match limit starts again at each position in the name, so it bounds too little. */
static int count_step(pcre2_callout_block *block, void *context) {
    (void)block;
    hf_name_pattern *pattern = context;
    return ++pattern->steps > pattern->last_step ? PCRE2_ERROR_MATCHLIMIT : 0;
}

/* Most policies are of the form ^literal. Comparing that first keeps a thousand of them cheap. */
static void find_prefix(hf_name_pattern *pattern, hf_span source) {
    if (!hf_span_starts_with(source, "^") || memchr(source.data, '|', source.size) != NULL) return;
    size_t size = 0;
    for (size_t at = 1; at < source.size && size < PREFIX_SIZE_MAX; at++) {
        uint8_t next = source.data[at];
        if (next == '\\' && at + 1 < source.size && ispunct(source.data[at + 1])) {
            next = source.data[++at];
        } else if (!isalnum(next) && next != '-' && next != '_') {
            break;
        }
        pattern->prefix[size++] = next;
    }
    /* A quantifier may follow the last one. */
    pattern->prefix_size = size > 0 ? size - 1 : 0;
}

static PCRE2_SPTR text_of(hf_span span) {
    return span.size > 0 ? span.data : (PCRE2_SPTR) "";
}

static pcre2_code *compile(hf_span source, hf_error *error) {
    if (source.size > HF_NAME_PATTERN_SIZE_MAX) {
        hf_error_set(error, HF_ERR_INVALID, "pattern is longer than %d bytes",
                     HF_NAME_PATTERN_SIZE_MAX);
        return NULL;
    }
    int failure = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code =
        pcre2_compile(text_of(source), source.size, PCRE2_AUTO_CALLOUT, &failure, &offset, NULL);
    if (code == NULL) {
        PCRE2_UCHAR why[256];
        pcre2_get_error_message(failure, why, sizeof why);
        hf_error_set(error, HF_ERR_INVALID, "pattern is not a regular expression: %s at byte %zu",
                     (const char *)why, offset);
        return NULL;
    }
    uint32_t group_count = 0;
    pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &group_count);
    if (group_count <= HF_NAME_PATTERN_GROUPS_MAX) return code;
    pcre2_code_free(code);
    hf_error_set(error, HF_ERR_INVALID, "pattern has more than %d capturing groups: use (?:...)",
                 HF_NAME_PATTERN_GROUPS_MAX);
    return NULL;
}

hf_name_pattern *hf_name_pattern_compile(hf_span source, hf_error *error) {
    pcre2_code *code = compile(source, error);
    if (code == NULL) return NULL;
    hf_name_pattern *pattern = hf_alloc(sizeof *pattern);
    pattern->code = code;
    pattern->limits = pcre2_match_context_create(NULL);
    pattern->scratch = pcre2_match_data_create(1, NULL);
    HF_ASSERT(pattern->limits != NULL && pattern->scratch != NULL);
    pcre2_set_callout(pattern->limits, count_step, pattern);
    pcre2_set_match_limit(pattern->limits, 2 * HF_NAME_PATTERN_STEPS_MAX);
    pcre2_set_heap_limit(pattern->limits, HEAP_MAX_KIB);
    find_prefix(pattern, source);
    return pattern;
}

void hf_name_pattern_free(hf_name_pattern *pattern) {
    if (pattern == NULL) return;
    pcre2_match_data_free(pattern->scratch);
    pcre2_match_context_free(pattern->limits);
    pcre2_code_free(pattern->code);
    hf_number_map_clear(&pattern->remembered);
    free(pattern);
}

static hf_name_verdict match(hf_name_pattern *pattern, hf_span name) {
    pattern->last_step = pattern->steps + HF_NAME_PATTERN_STEPS_MAX;
    int result = pcre2_match(pattern->code, text_of(name), name.size, 0, 0, pattern->scratch,
                             pattern->limits);
    if (result >= 0) return HF_NAME_MATCHES;
    return result == PCRE2_ERROR_MATCHLIMIT || result == PCRE2_ERROR_DEPTHLIMIT ||
                   result == PCRE2_ERROR_HEAPLIMIT
               ? HF_NAME_TOO_COSTLY
               : HF_NAME_DIFFERS;
}

hf_name_verdict hf_name_pattern_try(hf_name_pattern *pattern, hf_span name) {
    const hf_span start = {name.data, hf_min(name.size, pattern->prefix_size)};
    if (!hf_span_equal(start, (hf_span){pattern->prefix, pattern->prefix_size})) {
        return HF_NAME_DIFFERS;
    }
    uint64_t key = XXH3_64bits(name.data, name.size);
    uint64_t known = hf_number_map_get(&pattern->remembered, key);
    if (known != 0) return (hf_name_verdict)known;

    uint64_t steps_before = pattern->steps;
    hf_name_verdict verdict = match(pattern, name);
    if (pattern->steps - steps_before > CHEAP_STEPS_MAX) {
        if (pattern->remembered.count == REMEMBERED_MAX) hf_number_map_clear(&pattern->remembered);
        hf_number_map_set(&pattern->remembered, key, verdict);
    }
    return verdict;
}

uint64_t hf_name_pattern_steps(const hf_name_pattern *pattern) {
    return pattern->steps;
}
