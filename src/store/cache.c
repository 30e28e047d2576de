#include "store/cache.h"

#include "base/log.h"

enum {
    FETCHES_MAX = 8,
    LOG_WINDOWS_MAX = 32,
    FETCH_RANGES_MAX = 1024,
    /* A fetch starts at this fraction of the full size and doubles, so that a glance is cheap. */
    FIRST_FETCH_FRACTION = 32,
    SMALL_MESSAGE_SIZE = 128,
};

struct hf_log_cache {
    hf_message_log *log;
    hf_list windows; /* Most recently used first. */
    size_t window_count;
    struct fetch_job *fetch;
    size_t fetch_size;
    bool failed;
    uint64_t failed_offset;
    hf_link waiting;
};

typedef struct {
    hf_log_cache *cache;
    hf_link in_log, in_store;
    uint8_t *memory;
    hf_fetched *messages;
    size_t count, size;
    size_t expected; /* The one after the last that was read. */
    bool read_ahead_tried;
} window;

typedef struct fetch_job {
    hf_job job;
    hf_store *store;
    hf_disk *disk;
    hf_log_cache *cache; /* NULL once the log is gone. */
    hf_catalog_view *view;
    uint64_t first_offset;
    hf_read_pin pin;
    hf_fetch fetch;
    bool ok;
    hf_error error;
} fetch_job;

static uint64_t first_of(const window *w) {
    return w->messages[0].offset;
}

static uint64_t last_of(const window *w) {
    return w->messages[w->count - 1].offset;
}

static bool serves(const window *w, bool location_only) {
    return location_only || w->memory != NULL;
}

static void free_window(hf_store *store, window *w) {
    w->cache->window_count--;
    store->reads.windows_size -= w->size;
    hf_list_remove(&w->in_log);
    hf_list_remove(&w->in_store);
    free(w->memory);
    free(w->messages);
    free(w);
}

static void free_if_unused(hf_store *store, hf_log_cache *cache) {
    if (cache->window_count > 0 || cache->fetch != NULL || cache->waiting.list != NULL ||
        cache->failed) {
        return;
    }
    store->reads.cache_count--;
    cache->log->cache = NULL;
    free(cache);
}

static void add_window(hf_store *store, hf_log_cache *cache, const hf_fetch *fetch) {
    if (cache->window_count == LOG_WINDOWS_MAX) {
        free_window(store, HF_CONTAINER(cache->windows.last, window, in_log));
    }
    window *w = hf_alloc(sizeof *w);
    *w = (window){
        .cache = cache,
        .memory = fetch->memory,
        .messages = fetch->messages.items,
        .count = fetch->messages.count,
        .size = fetch->size + fetch->messages.capacity * sizeof(hf_fetched),
    };
    hf_list_insert(&cache->windows, NULL, &w->in_log);
    hf_list_push(&store->reads.windows, &w->in_store);
    cache->window_count++;
    store->reads.windows_size += w->size;
}

static void run_fetch(hf_job *job) {
    fetch_job *self = HF_CONTAINER(job, fetch_job, job);
    self->ok = hf_fetch_run(&self->fetch, self->disk, &self->view->catalog, &self->error);
}

static void fetch_done(hf_job *job) {
    fetch_job *self = HF_CONTAINER(job, fetch_job, job);
    hf_store *store = self->store;
    hf_log_cache *cache = self->cache;
    hf_list_remove(&self->pin.link);
    store->reads.fetch_count--;
    hf_catalog_view_release(self->view);
    if (cache != NULL && self->fetch.messages.count > 0) {
        /* A fault further on is met again, and reported, when the reader gets there. */
        add_window(store, cache, &self->fetch);
    } else {
        free(self->fetch.memory);
        free(self->fetch.messages.items);
        if (cache != NULL) {
            HF_ASSERT(!self->ok);
            hf_log(HF_LOG_ERROR, "cannot read a stored message: %s", self->error.text);
            store->stats.damage_count++;
            cache->failed = true;
            cache->failed_offset = self->first_offset;
        }
    }
    if (cache != NULL) {
        cache->fetch = NULL;
        store->machine->readable(store->machine, cache->log);
    }
    free(self);
}

static size_t next_fetch_size(const hf_store *store, hf_log_cache *cache) {
    const hf_store_sizes *sizes = &store->sizes;
    size_t least = hf_max(sizes->window_size / FIRST_FETCH_FRACTION, 1);
    /* Each log needs one window in use, one being acknowledged and one on its way. */
    size_t share = hf_min(sizes->windows_size / (3 * store->reads.cache_count), sizes->window_size);
    cache->fetch_size = hf_max(hf_min(2 * cache->fetch_size, share), least);
    return cache->fetch_size;
}

/* Chooses the offsets from `offset` on that are neither in a window nor in the journal's memory. */
static void choose(const hf_store *store, const hf_log_cache *cache, uint64_t offset,
                   const hf_ranges *upcoming, hf_fetch *fetch) {
    const hf_message_log *log = cache->log;
    bool indexed = offset < hf_log_first_recent(log);
    uint64_t end = indexed ? hf_log_first_recent(log) : log->end;
    HF_LIST_EACH (link, &cache->windows) {
        const window *w = HF_CONTAINER(link, window, in_log);
        /* A window of scattered messages that are done with must not cut the fetch short. */
        uint64_t unread = w->messages[w->expected < w->count ? w->expected : 0].offset;
        if (serves(w, fetch->locations_only) && unread > offset && hf_ranges_has(upcoming, unread))
            end = hf_min(end, unread);
    }
    size_t left = fetch->size_max / SMALL_MESSAGE_SIZE + 1;
    size_t size = 0;
    for (hf_range run = hf_ranges_next(upcoming, offset);
         run.first < run.end && run.first < end && left > 0 &&
         fetch->offsets.count < FETCH_RANGES_MAX;
         run = hf_ranges_next(upcoming, run.end)) {
        hf_range taken = {run.first, hf_min(hf_min(run.end, end), run.first + left)};
        left -= taken.end - taken.first;
        if (indexed) HF_VEC_PUSH(fetch->offsets, taken);
        for (uint64_t next = taken.first; !indexed && next < taken.end; next++) {
            const hf_location *at = hf_log_recent(log, next);
            if (size >= fetch->size_max || hf_journal_find(&store->journal, at->handle) != NULL)
                return;
            HF_VEC_PUSH(fetch->rows, (hf_row){{log->id, next}, *at});
            size += at->size;
        }
    }
}

static void start_fetch(hf_store *store, hf_log_cache *cache, uint64_t offset,
                        const hf_ranges *upcoming, bool location_only) {
    if (store->view == NULL) store->view = hf_catalog_view_create(&store->catalog);
    store->view->references++;
    fetch_job *self = hf_alloc(sizeof *self);
    self->job = (hf_job){.run = run_fetch, .done = fetch_done};
    self->store = store;
    self->disk = store->disk;
    self->cache = cache;
    self->view = store->view;

    self->first_offset = offset;
    self->fetch = (hf_fetch){.log = cache->log->id,
                             .size_max = next_fetch_size(store, cache),
                             .locations_only = location_only};
    choose(store, cache, offset, upcoming, &self->fetch);
    cache->fetch = self;
    hf_store_pin(store, &self->pin);
    store->reads.fetch_count++;
    store->stats.cold_read_count++;
    store->workers->submit(store->workers, HF_LANE_READ, &self->job);
}

static int compare_offset(const void *key, const void *item) {
    uint64_t offset = *(const uint64_t *)key;
    uint64_t other = ((const hf_fetched *)item)->offset;
    return (offset > other) - (offset < other);
}

static const hf_fetched *find(const hf_log_cache *cache, uint64_t offset, bool location_only,
                              window **holder) {
    HF_LIST_EACH (link, &cache->windows) {
        window *w = *holder = HF_CONTAINER(link, window, in_log);
        if (!serves(w, location_only)) continue;
        if (w->expected < w->count && w->messages[w->expected].offset == offset) {
            return &w->messages[w->expected];
        }
        if (offset < first_of(w) || offset > last_of(w)) continue;
        const hf_fetched *found =
            bsearch(&offset, w->messages, w->count, sizeof *found, compare_offset);
        if (found != NULL) return found;
    }
    return NULL;
}

static bool may_fetch(const hf_store *store) {
    return !hf_store_failed(store) && !store->stopping && store->reads.fetch_count < FETCHES_MAX;
}

static void read_ahead(hf_store *store, window *w, const hf_ranges *upcoming) {
    hf_log_cache *cache = w->cache;
    w->read_ahead_tried = true;
    hf_range next = hf_ranges_next(upcoming, last_of(w) + 1);
    window *holder = NULL;
    bool location_only = w->memory == NULL;
    if (next.first == next.end || cache->failed || store->reads.waiting.first != NULL ||
        !may_fetch(store) || find(cache, next.first, location_only, &holder) != NULL) {
        return;
    }
    const hf_location *at = hf_log_recent(cache->log, next.first);
    if (at == NULL || (!location_only && hf_journal_find(&store->journal, at->handle) == NULL)) {
        start_fetch(store, cache, next.first, upcoming, location_only);
    }
}

hf_read_result hf_cache_read(hf_store *store, hf_message_log *log, uint64_t offset,
                             const hf_ranges *upcoming, bool location_only,
                             const hf_fetched **fetched) {
    if (log->cache == NULL) {
        log->cache = hf_alloc(sizeof *log->cache);
        log->cache->log = log;
        store->reads.cache_count++;
    }
    hf_log_cache *cache = log->cache;
    window *w = NULL;
    const hf_fetched *found = find(cache, offset, location_only, &w);
    if (found != NULL) {
        *fetched = found;
        w->expected = (size_t)(found - w->messages) + 1;
        if (cache->windows.first != &w->in_log || store->reads.windows.last != &w->in_store) {
            hf_list_remove(&w->in_log);
            hf_list_insert(&cache->windows, NULL, &w->in_log);
            hf_list_remove(&w->in_store);
            hf_list_push(&store->reads.windows, &w->in_store);
        }
        /* Ahead of a reader that goes through the window, and not of one that only looks. */
        bool reading = w->memory != NULL ? !location_only : w->expected > w->count / 4 + 1;
        if (reading && !w->read_ahead_tried && cache->fetch == NULL) read_ahead(store, w, upcoming);
        return HF_READ_DONE;
    }
    /* It stays for the reader that met it: a log can have several, which must not take turns for
     * ever. */
    if (cache->failed && cache->failed_offset == offset) {
        cache->failed = false;
        free_if_unused(store, cache);
        return HF_READ_FAILED;
    }
    if (cache->fetch != NULL) return HF_READ_PENDING;
    hf_list_remove(&cache->waiting);
    if (may_fetch(store)) {
        start_fetch(store, cache, offset, upcoming, location_only);
    } else {
        hf_list_push(&store->reads.waiting, &cache->waiting);
    }
    return HF_READ_PENDING;
}

bool hf_cache_offer_fetches(hf_store *store) {
    if (store->reads.waiting.first == NULL || !may_fetch(store)) return false;
    for (size_t count = store->reads.fetch_count; count < FETCHES_MAX; count++) {
        hf_link *link = hf_list_pop(&store->reads.waiting);
        if (link == NULL) break;
        hf_log_cache *cache = HF_CONTAINER(link, hf_log_cache, waiting);
        store->machine->readable(store->machine, cache->log);
        free_if_unused(store, cache);
    }
    return true;
}

void hf_cache_released(hf_store *store, hf_message_log *log) {
    hf_log_cache *cache = log->cache;
    if (cache == NULL) return;
    HF_LIST_EACH (link, &cache->windows) {
        window *w = HF_CONTAINER(link, window, in_log);
        hf_range live = hf_ranges_next(&log->live, first_of(w));
        if (live.first == live.end || live.first > last_of(w)) free_window(store, w);
    }
    cache->failed &= hf_ranges_has(&log->live, cache->failed_offset);
    free_if_unused(store, cache);
}

void hf_cache_forget(hf_store *store, hf_message_log *log) {
    hf_log_cache *cache = log->cache;
    if (cache == NULL) return;
    HF_LIST_EACH (link, &cache->windows) free_window(store, HF_CONTAINER(link, window, in_log));
    if (cache->fetch != NULL) cache->fetch->cache = NULL;
    cache->fetch = NULL;
    cache->failed = false;
    hf_list_remove(&cache->waiting);
    free_if_unused(store, cache);
}

void hf_cache_trim(hf_store *store, size_t size) {
    HF_LIST_EACH (link, &store->reads.windows) {
        if (store->reads.windows_size <= size) return;
        window *w = HF_CONTAINER(link, window, in_store);
        hf_log_cache *cache = w->cache;
        if (w->expected < w->count) cache->fetch_size /= 4;
        free_window(store, w);
        free_if_unused(store, cache);
    }
}
