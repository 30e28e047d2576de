/* lookup.c: reads a range of a table: the newest rows at once, and the index files on a worker. */
#include "base/log.h"
#include "store/state.h"

typedef struct hf_lookup_job {
    hf_job job;
    hf_store *store;
    hf_disk *disk;
    hf_lookup *lookup; /* NULL once cancelled. */
    hf_lookup wanted;  /* The worker's copy. */
    HF_VEC(hf_index) indexes;
    hf_read_pin pin;
    bool ok;
    hf_error error;
} lookup_job;

/* Sorts, drops repeats, and cuts to the most that was asked for. */
static void tidy(hf_lookup *lookup) {
    hf_keys *rows = &lookup->rows;
    hf_keys_sort(rows->items, rows->count);
    size_t kept = 0;
    for (size_t i = 0; i < rows->count && kept < lookup->count_max; i++) {
        if (kept > 0 && hf_key_compare(rows->items[kept - 1], rows->items[i]) == 0) continue;
        rows->items[kept++] = rows->items[i];
    }
    rows->count = kept;
}

void hf_store_look_up_recent(hf_store *store, hf_lookup *lookup) {
    hf_table_state *table = &store->tables[lookup->table];
    size_t count_max = lookup->visit != NULL ? SIZE_MAX : lookup->count_max;
    lookup->rows.count = 0;
    hf_memtable_find(&table->frozen, lookup->from, lookup->to, count_max, &lookup->rows);
    hf_memtable_find(&table->newest, lookup->from, lookup->to, count_max, &lookup->rows);
    if (lookup->visit == NULL) {
        tidy(lookup);
        return;
    }
    for (size_t i = 0; i < lookup->rows.count; i++)
        lookup->visit(lookup->context, lookup->rows.items[i]);
    free(lookup->rows.items);
    lookup->rows = (hf_keys){0};
}

static void read_past_damage(hf_disk *disk, const hf_index *index, hf_lookup *wanted) {
    hf_index_cursor cursor = {.disk = disk, .index = *index};
    hf_error error;
    bool ok = hf_index_seek(&cursor, wanted->from, &error);
    for (size_t count = 0; count < wanted->count_max; ok = hf_index_next(&cursor, &error)) {
        if (!ok) hf_index_pass_damage(&cursor);
        if (cursor.ended || hf_key_compare(cursor.key, wanted->to) > 0) break;
        if (hf_key_compare(cursor.key, wanted->from) < 0) continue;
        HF_VEC_PUSH(wanted->rows, cursor.key);
        count++;
    }
    hf_file_close(&cursor.file);
}

static void read_indexes(hf_job *job) {
    lookup_job *self = HF_CONTAINER(job, lookup_job, job);
    hf_lookup *wanted = &self->wanted;
    hf_index_union all;
    self->ok = hf_index_union_open(&all, self->disk, self->indexes.items, self->indexes.count,
                                   wanted->from, &self->error);
    hf_key last = HF_KEY_MAX;
    for (size_t count = 0;
         self->ok && all.least != NULL && hf_key_compare(all.least->key, wanted->to) <= 0;) {
        if (wanted->visit != NULL) {
            if (atomic_load_explicit(&self->store->stopping, memory_order_relaxed)) break;
            wanted->visit(wanted->context, all.least->key);
        } else if (hf_key_compare(all.least->key, last) != 0) {
            last = all.least->key;
            HF_VEC_PUSH(wanted->rows, last);
            if (++count == wanted->count_max) break;
        }
        self->ok = hf_index_union_next(&all, &self->error);
    }
    hf_index_union_close(&all);
    for (size_t i = 0; !self->ok && wanted->past_damage && i < self->indexes.count; i++)
        read_past_damage(self->disk, &self->indexes.items[i], wanted);
    if (wanted->visit == NULL) tidy(wanted);
}

static void indexes_read(hf_job *job) {
    lookup_job *self = HF_CONTAINER(job, lookup_job, job);
    hf_store *store = self->store;
    hf_list_remove(&self->pin.link);
    if (!self->ok) {
        hf_log(HF_LOG_ERROR, "cannot read an index: %s", self->error.text);
        store->stats.damage_count++;
    }
    hf_lookup *lookup = self->lookup;
    if (lookup != NULL) {
        lookup->job = NULL;
        lookup->rows = self->wanted.rows;
        lookup->failed = !self->ok || (lookup->visit != NULL && store->stopping);
        lookup->done(lookup);
    } else {
        free(self->wanted.rows.items);
    }
    free(self->indexes.items);
    free(self);
}

bool hf_store_look_up(hf_store *store, hf_lookup *lookup) {
    HF_ASSERT(lookup->job == NULL);
    hf_store_look_up_recent(store, lookup);
    lookup->failed = false;
    lookup_job *self = hf_alloc(sizeof *self);
    for (size_t i = 0; i < store->catalog.indexes.count; i++) {
        const hf_index *index = &store->catalog.indexes.items[i];
        if (index->table == lookup->table && hf_key_compare(index->last, lookup->from) >= 0 &&
            hf_key_compare(index->first, lookup->to) <= 0) {
            HF_VEC_PUSH(self->indexes, *index);
        }
    }
    if (self->indexes.count == 0 || store->stopping || hf_store_failed(store)) {
        lookup->failed = self->indexes.count > 0;
        free(self->indexes.items);
        free(self);
        return true;
    }
    self->job = (hf_job){.run = read_indexes, .done = indexes_read};
    self->store = store;
    self->disk = store->disk;
    self->lookup = lookup;
    self->wanted = *lookup;
    lookup->rows = (hf_keys){0};
    lookup->job = self;
    hf_store_pin(store, &self->pin);
    store->workers->submit(store->workers, HF_LANE_READ, &self->job);
    return false;
}

void hf_lookup_free(hf_lookup *lookup) {
    if (lookup->job != NULL) lookup->job->lookup = NULL;
    lookup->job = NULL;
    free(lookup->rows.items);
    lookup->rows = (hf_keys){0};
}

void hf_store_add_row(hf_store *store, hf_table table, hf_key key) {
    HF_ASSERT(table != HF_TABLE_OFFSETS);
    hf_memtable_add(&store->tables[table].newest, key);
}

uint64_t hf_store_row_count(const hf_store *store, hf_table table) {
    uint64_t count =
        store->tables[table].newest.rows.count + store->tables[table].frozen.rows.count;
    for (size_t i = 0; i < store->catalog.indexes.count; i++) {
        if (store->catalog.indexes.items[i].table == table)
            count += store->catalog.indexes.items[i].row_count;
    }
    return count;
}
