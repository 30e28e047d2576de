#include "broker/ids.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "broker/time.h"
#include "broker/waiting.h"

/* A filter grows fourfold up to the first size, then by half, and never past the second. */
#define FILTER_SIZE_AMPLE (32 * HF_MIB)
#define FILTER_SIZE_MAX (256 * HF_MIB)

enum {
    VERDICT_KEPT_MS = 2000,
    LOOKUP_MS_MAX = 10,
    REBUILD_RETRY_MS = 10000,
    /* An id has several live rows after a failed lookup, or a restart that set our time back. */
    ROWS_PER_ID_MAX = 1024,
};

typedef struct {
    hf_broker *broker;
    hf_id id;
    uint64_t expiry_ms; /* 0 when it is not in the table. */
    uint64_t needed_until_ms;
    hf_lookup lookup;
    hf_list waiters;
    hf_entry entry;
} verdict;

hf_id hf_id_of(uint64_t scope, hf_span text) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(text.data, text.size, scope);
    return (hf_id){hash.high64, hash.low64 | 1};
}

static hf_span key_of(const hf_id *id) {
    return (hf_span){(const uint8_t *)id, sizeof *id};
}

static verdict *find_verdict(const hf_ids *ids, hf_id id) {
    hf_entry *entry = hf_map_find(&ids->verdicts, key_of(&id));
    return entry == NULL ? NULL : HF_CONTAINER(entry, verdict, entry);
}

static void free_verdict(hf_ids *ids, verdict *known) {
    hf_map_remove(&ids->verdicts, &known->entry);
    hf_lookup_free(&known->lookup);
    free(known);
}

/* When the table cannot be read the id counts as new: a duplicate is better than a loss. */
static void reach_verdict(hf_lookup *lookup) {
    verdict *known = HF_CONTAINER(lookup, verdict, lookup);
    if (lookup->rows.count > 0)
        known->expiry_ms =
            hf_max(known->expiry_ms, lookup->rows.items[lookup->rows.count - 1].third);
    hf_lookup_free(lookup);
    /* A transaction needs all its answers at once, so this one waits for those still to come. */
    hf_broker *broker = known->broker;
    known->needed_until_ms =
        broker->now_ms + VERDICT_KEPT_MS + --broker->ids.lookup_count * LOOKUP_MS_MAX;
    hf_waiters_release(broker, &known->waiters);
}

static hf_lookup lookup_of(const hf_broker *broker, hf_id id) {
    return (hf_lookup){
        .table = HF_TABLE_IDS,
        .from = {id.high, id.low, broker->now_ms + 1},
        .to = {id.high, id.low, UINT64_MAX},
        .count_max = ROWS_PER_ID_MAX,
        .done = reach_verdict,
    };
}

static bool is_recent(hf_broker *broker, hf_id id) {
    hf_lookup lookup = lookup_of(broker, id);
    hf_store_look_up_recent(broker->store, &lookup);
    bool found = lookup.rows.count > 0;
    hf_lookup_free(&lookup);
    return found;
}

static verdict *look_up(hf_broker *broker, hf_id id) {
    verdict *known = hf_alloc(sizeof *known);
    *known = (verdict){.broker = broker, .id = id, .lookup = lookup_of(broker, id)};
    hf_map_add(&broker->ids.verdicts, &known->entry, key_of(&known->id));
    broker->ids.lookup_count++;
    if (hf_store_look_up(broker->store, &known->lookup)) reach_verdict(&known->lookup);
    return known;
}

hf_status hf_ids_check(hf_broker *broker, hf_id id, hf_waiter *waiter) {
    hf_ids *ids = &broker->ids;
    if (hf_number_map_get(&ids->uncommitted, id.high) == id.low) return HF_IN_USE;
    if (ids->count == 0 ||
        (ids->filter.words != NULL && !hf_filter_may_have(&ids->filter, id.high, id.low))) {
        return HF_DONE;
    }
    verdict *known = find_verdict(ids, id);
    if (known == NULL && is_recent(broker, id)) return HF_IN_USE;
    if (known == NULL) known = look_up(broker, id);
    if (known->lookup.job != NULL) {
        hf_waiter_arm(&known->waiters, waiter);
        return HF_AGAIN;
    }
    return known->expiry_ms > broker->now_ms ? HF_IN_USE : HF_DONE;
}

void hf_ids_record(hf_broker *broker, hf_id id, uint64_t window_ms) {
    hf_number_map_set(&broker->ids.uncommitted, id.high, id.low);
    hf_put_key(hf_buf_extend(hf_record_start(broker), HF_KEY_SIZE),
               (hf_key){id.high, id.low, hf_time_after(broker->now_ms, window_ms)});
    hf_record_propose(broker, HF_RECORD_ID);
}

bool hf_apply_id(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    hf_key row = hf_read_key(&reader);
    if (!hf_reader_finished(&reader)) return false;
    hf_store_add_row(broker->store, HF_TABLE_IDS, row);

    hf_ids *ids = &broker->ids;
    hf_id id = {row.first, row.second};
    hf_number_map_take(&ids->uncommitted, id.high);
    ids->count++;
    if (ids->filter.words != NULL) hf_filter_add(&ids->filter, id.high, id.low);
    if (ids->rebuild.job != NULL) HF_VEC_PUSH(ids->since_rebuild, id);
    verdict *known = find_verdict(ids, id);
    if (known != NULL) known->expiry_ms = row.third;
    return true;
}

/* A follower keeps its filter too, to be quick as soon as it leads. */
void hf_ids_start(hf_broker *broker) {
    broker->ids.count = hf_store_row_count(broker->store, HF_TABLE_IDS);
}

/* On a worker. */
static void add_to_next_filter(void *context, hf_key row) {
    hf_ids *ids = context;
    if (row.third <= ids->rebuild_from_ms) return;
    hf_filter_add(&ids->next_filter, row.first, row.second);
    ids->next_count++;
}

static void switch_filters(hf_lookup *lookup) {
    hf_ids *ids = HF_CONTAINER(lookup, hf_ids, rebuild);
    if (lookup->failed) {
        hf_filter_free(&ids->next_filter);
        ids->rebuild_from_ms += REBUILD_RETRY_MS;
    } else {
        hf_filter_free(&ids->filter);
        ids->filter = ids->next_filter;
        ids->next_filter = (hf_filter){0};
        ids->count = ids->next_count + ids->since_rebuild.count;
        for (size_t i = 0; i < ids->since_rebuild.count; i++) {
            hf_id id = ids->since_rebuild.items[i];
            hf_filter_add(&ids->filter, id.high, id.low);
        }
    }
    free(ids->since_rebuild.items);
    memset(&ids->since_rebuild, 0, sizeof ids->since_rebuild);
}

void hf_ids_turn(hf_broker *broker) {
    hf_ids *ids = &broker->ids;
    if (ids->count <= ids->filter.capacity || ids->rebuild.job != NULL ||
        broker->now_ms < ids->rebuild_from_ms) {
        return;
    }
    uint64_t rows = hf_store_row_count(broker->store, HF_TABLE_IDS);
    uint64_t ample = hf_min(4 * rows, FILTER_SIZE_AMPLE * 8 / HF_FILTER_BITS_PER_HASH);
    uint64_t capacity = hf_max(hf_max(ample, rows + rows / 2), broker->row_budget / 2);
    ids->next_filter = hf_filter_create(capacity, FILTER_SIZE_MAX);
    ids->next_count = 0;
    ids->rebuild_from_ms = broker->now_ms;
    ids->rebuild = (hf_lookup){.table = HF_TABLE_IDS,
                               .to = HF_KEY_MAX,
                               .done = switch_filters,
                               .visit = add_to_next_filter,
                               .context = ids};
    if (hf_store_look_up(broker->store, &ids->rebuild)) switch_filters(&ids->rebuild);
}

void hf_ids_tick(hf_broker *broker) {
    hf_ids *ids = &broker->ids;
    HF_MAP_EACH (entry, &ids->verdicts) {
        verdict *known = HF_CONTAINER(entry, verdict, entry);
        if (known->lookup.job != NULL || broker->now_ms < known->needed_until_ms) break;
        free_verdict(ids, known);
    }
    uint64_t rows = ids->count == 0 ? 0 : hf_store_row_count(broker->store, HF_TABLE_IDS);
    /* Once most ids have expired, a smaller filter will do. */
    if (ids->filter.capacity > 16 * hf_max(rows, broker->row_budget)) {
        ids->filter.capacity = 0;
    }
}

void hf_ids_free(hf_ids *ids) {
    HF_MAP_EACH (entry, &ids->verdicts) free_verdict(ids, HF_CONTAINER(entry, verdict, entry));
    hf_number_map_clear(&ids->uncommitted);
    hf_filter_free(&ids->filter);
    hf_filter_free(&ids->next_filter);
    hf_lookup_free(&ids->rebuild);
    free(ids->since_rebuild.items);
}
