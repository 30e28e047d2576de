/* Patterns hang on a tree of words: many levels for a topic exchange, one for a direct exchange,
 * whose whole key is the word, and the root alone for the others. */
#include "broker/matcher.h"

struct hf_match_node {
    hf_match_node *parent;
    hf_match_node *star, *hash; /* The children `*` and `#`. */
    size_t child_count;
    bool is_hash;
    uint64_t step; /* When it was last reached. */
    hf_list patterns;
    hf_entry entry;
    uint8_t name[];
};

enum {
    NAME_SIZE_MAX = sizeof(uintptr_t) + UINT8_MAX
};

static hf_span name_of(const hf_match_node *parent, hf_span word, uint8_t *name) {
    uintptr_t address = (uintptr_t)parent;
    hf_put_span(hf_put_bytes(name, &address, sizeof address), word);
    return (hf_span){name, sizeof address + word.size};
}

static hf_match_node *find_child(const hf_matcher *matcher, const hf_match_node *parent,
                                 hf_span word) {
    if (parent->child_count == 0 || word.size > UINT8_MAX) return NULL;
    uint8_t name[NAME_SIZE_MAX];
    hf_entry *entry = hf_map_find(&matcher->nodes, name_of(parent, word, name));
    return entry == NULL ? NULL : HF_CONTAINER(entry, hf_match_node, entry);
}

static hf_match_node *open_child(hf_matcher *matcher, hf_match_node *parent, hf_span word) {
    hf_match_node *child = find_child(matcher, parent, word);
    if (child != NULL) return child;
    child = hf_alloc(sizeof *child + sizeof(uintptr_t) + word.size);
    child->parent = parent;
    child->is_hash = hf_span_is(word, "#");
    if (child->is_hash) parent->hash = child;
    if (hf_span_is(word, "*")) parent->star = child;
    parent->child_count++;
    hf_map_add(&matcher->nodes, &child->entry, name_of(parent, word, child->name));
    return child;
}

/* Words may be empty, but the empty key has none. */
typedef struct {
    hf_span rest;
    bool ended;
} words;

static words words_of(hf_span key) {
    return (words){key, key.size == 0};
}

static bool next_word(words *from, hf_span *word) {
    if (from->ended) return false;
    *word = (hf_span){from->rest.data, 0};
    while (word->size < from->rest.size && word->data[word->size] != '.') word->size++;
    from->ended = word->size == from->rest.size;
    if (!from->ended)
        from->rest = (hf_span){word->data + word->size + 1, from->rest.size - word->size - 1};
    return true;
}

void hf_matcher_add(hf_matcher *matcher, hf_pattern *pattern) {
    if (matcher->root == NULL) matcher->root = hf_alloc(sizeof *matcher->root);
    hf_match_node *node = matcher->root;
    if (matcher->type == HF_EXCHANGE_DIRECT) node = open_child(matcher, node, pattern->key);
    if (matcher->type == HF_EXCHANGE_TOPIC) {
        words key = words_of(pattern->key);
        for (hf_span word; next_word(&key, &word);) node = open_child(matcher, node, word);
    }
    hf_attribute mode;
    if (hf_attributes_find(pattern->arguments, "x-match", &mode)) {
        pattern->any = hf_span_starts_with(mode.value, "any");
        pattern->with_x =
            hf_span_is(mode.value, "any-with-x") || hf_span_is(mode.value, "all-with-x");
    }
    pattern->node = node;
    hf_list_push(&node->patterns, &pattern->link);
}

void hf_matcher_remove(hf_matcher *matcher, hf_pattern *pattern) {
    hf_list_remove(&pattern->link);
    hf_match_node *node = pattern->node;
    while (node != NULL && node->child_count == 0 && node->patterns.first == NULL) {
        hf_match_node *parent = node->parent;
        if (parent == NULL) {
            matcher->root = NULL;
        } else {
            if (parent->star == node) parent->star = NULL;
            if (parent->hash == node) parent->hash = NULL;
            parent->child_count--;
            hf_map_remove(&matcher->nodes, &node->entry);
        }
        free(node);
        node = parent;
    }
}

void hf_match_scratch_free(hf_match_scratch *scratch) {
    free(scratch->matched.items);
    free(scratch->reached.items);
    free(scratch->next.items);
}

static void take_patterns(const hf_match_node *node, hf_match_scratch *scratch) {
    if (node == NULL) return;
    HF_LIST_EACH (link, &node->patterns) {
        HF_VEC_PUSH(scratch->matched, HF_CONTAINER(link, hf_pattern, link));
    }
}

/* A `#` below a node is reached with it, since it may stand for no words. */
static void reach(hf_match_node *node, hf_match_scratch *scratch) {
    for (; node != NULL && node->step != scratch->step; node = node->hash) {
        node->step = scratch->step;
        HF_VEC_PUSH(scratch->next, node);
    }
}

static void start_step(hf_match_scratch *scratch) {
    hf_match_nodes reached = scratch->next;
    scratch->next = scratch->reached;
    scratch->reached = reached;
    scratch->next.count = 0;
    scratch->step++;
}

/* Follows all paths at once, so that many `#` cost no backtracking. */
static void match_topic(const hf_matcher *matcher, hf_span key, hf_match_scratch *scratch) {
    start_step(scratch);
    reach(matcher->root, scratch);
    words rest = words_of(key);
    for (hf_span word; scratch->next.count > 0 && next_word(&rest, &word);) {
        start_step(scratch);
        for (size_t i = 0; i < scratch->reached.count; i++) {
            hf_match_node *node = scratch->reached.items[i];
            if (node->is_hash) reach(node, scratch);
            reach(node->star, scratch);
            reach(find_child(matcher, node, word), scratch);
        }
    }
    for (size_t i = 0; i < scratch->next.count; i++) take_patterns(scratch->next.items[i], scratch);
}

/* Both sides are sorted, so one pass does. */
static bool headers_match(const hf_pattern *pattern, hf_span headers) {
    hf_reader wanted_ones = hf_reader_of(pattern->arguments);
    hf_reader given_ones = hf_reader_of(headers);
    hf_attribute given;
    bool has_given = hf_attributes_next(&given_ones, &given);
    for (hf_attribute wanted; hf_attributes_next(&wanted_ones, &wanted);) {
        if (pattern->with_x ? hf_span_is(wanted.name, "x-match")
                            : hf_span_starts_with(wanted.name, "x-")) {
            continue;
        }
        while (has_given && hf_span_compare(given.name, wanted.name) < 0) {
            has_given = hf_attributes_next(&given_ones, &given);
        }
        bool met = has_given && hf_span_equal(given.name, wanted.name) &&
                   (wanted.kind == HF_KIND_VOID ||
                    (wanted.kind == given.kind && hf_span_equal(wanted.value, given.value)));
        if (met == pattern->any) return met;
    }
    return !pattern->any;
}

void hf_matcher_match(const hf_matcher *matcher, hf_span key, hf_span headers,
                      hf_match_scratch *scratch) {
    if (matcher->root == NULL) return;
    switch (matcher->type) {
    case HF_EXCHANGE_DIRECT:
        take_patterns(find_child(matcher, matcher->root, key), scratch);
        break;
    case HF_EXCHANGE_TOPIC:
        match_topic(matcher, key, scratch);
        break;
    case HF_EXCHANGE_HEADERS:
        HF_LIST_EACH (link, &matcher->root->patterns) {
            hf_pattern *pattern = HF_CONTAINER(link, hf_pattern, link);
            if (headers_match(pattern, headers)) HF_VEC_PUSH(scratch->matched, pattern);
        }
        break;
    default:
        take_patterns(matcher->root, scratch);
    }
}
