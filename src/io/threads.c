#include "io/threads.h"

#include <pthread.h>

#define STACK_SIZE (512 * HF_KIB)

/* One thread per entry. Reads have two, so that one slow read does not hold up every queue. */
static const struct {
    hf_lane lane;
    const char *name;
} roster[] = {
    {HF_LANE_JOURNAL, "hf-journal"},
    {HF_LANE_READ, "hf-read"},
    {HF_LANE_READ, "hf-read"},
    {HF_LANE_CHECKPOINT, "hf-checkpoint"},
    {HF_LANE_COMPACTION, "hf-compaction"},
    {HF_LANE_COPY, "hf-copy"},
};

typedef struct thread_pool thread_pool;

typedef struct {
    thread_pool *pool;
    uv_mutex_t mutex; /* Guards `waiting` and `stopping`. */
    uv_cond_t changed;
    hf_list waiting;
    bool stopping;
} lane_queue;

struct thread_pool {
    hf_workers workers;
    lane_queue lanes[HF_LANE_COUNT];
    uv_thread_t threads[HF_COUNT(roster)];
    uv_async_t wake;
    uv_mutex_t mutex; /* Guards `finished`. */
    hf_list finished;
};

/* NULL once the pool stops. */
static hf_link *await_job(lane_queue *lane) {
    uv_mutex_lock(&lane->mutex);
    while (lane->waiting.first == NULL && !lane->stopping) {
        uv_cond_wait(&lane->changed, &lane->mutex);
    }
    hf_link *link = hf_list_pop(&lane->waiting);
    uv_mutex_unlock(&lane->mutex);
    return link;
}

static void work(void *argument) {
    lane_queue *lane = argument;
    thread_pool *pool = lane->pool;
    for (hf_link *link; (link = await_job(lane)) != NULL;) {
        hf_job *job = HF_CONTAINER(link, hf_job, link);
        job->run(job);
        uv_mutex_lock(&pool->mutex);
        hf_list_push(&pool->finished, link);
        uv_mutex_unlock(&pool->mutex);
        uv_async_send(&pool->wake);
    }
}

static void finish_jobs(uv_async_t *wake) {
    thread_pool *pool = HF_CONTAINER(wake, thread_pool, wake);
    /* Taken all at once: a job that keeps resubmitting itself must not hold the loop here. */
    hf_list batch = {0};
    uv_mutex_lock(&pool->mutex);
    hf_list_move(&pool->finished, &batch);
    uv_mutex_unlock(&pool->mutex);
    for (hf_link *link; (link = hf_list_pop(&batch)) != NULL;) {
        hf_job *job = HF_CONTAINER(link, hf_job, link);
        job->done(job);
    }
}

static void submit(hf_workers *workers, hf_lane which, hf_job *job) {
    lane_queue *lane = &HF_CONTAINER(workers, thread_pool, workers)->lanes[which];
    job->link = (hf_link){0};
    uv_mutex_lock(&lane->mutex);
    hf_list_push(&lane->waiting, &job->link);
    uv_mutex_unlock(&lane->mutex);
    uv_cond_signal(&lane->changed); /* After unlocking, or the worker would wake only to wait. */
}

hf_workers *hf_threads_start(uv_loop_t *loop) {
    thread_pool *pool = hf_alloc(sizeof *pool);
    pool->workers.submit = submit;
    HF_UV(uv_async_init(loop, &pool->wake, finish_jobs));
    HF_UV(uv_mutex_init(&pool->mutex));
    for (size_t i = 0; i < HF_LANE_COUNT; i++) {
        pool->lanes[i].pool = pool;
        HF_UV(uv_mutex_init(&pool->lanes[i].mutex));
        HF_UV(uv_cond_init(&pool->lanes[i].changed));
    }
    const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_SIZE};
    for (size_t i = 0; i < HF_COUNT(roster); i++) {
        HF_UV(uv_thread_create_ex(&pool->threads[i], &options, work, &pool->lanes[roster[i].lane]));
        pthread_setname_np(pool->threads[i], roster[i].name);
    }
    return &pool->workers;
}

void hf_threads_stop(hf_workers *workers) {
    thread_pool *pool = HF_CONTAINER(workers, thread_pool, workers);
    for (size_t i = 0; i < HF_LANE_COUNT; i++) {
        uv_mutex_lock(&pool->lanes[i].mutex);
        pool->lanes[i].stopping = true;
        uv_cond_broadcast(&pool->lanes[i].changed);
        uv_mutex_unlock(&pool->lanes[i].mutex);
    }
    for (size_t i = 0; i < HF_COUNT(roster); i++) HF_UV(uv_thread_join(&pool->threads[i]));
    HF_ASSERT(pool->finished.first == NULL);
    for (size_t i = 0; i < HF_LANE_COUNT; i++) {
        uv_mutex_destroy(&pool->lanes[i].mutex);
        uv_cond_destroy(&pool->lanes[i].changed);
    }
    uv_mutex_destroy(&pool->mutex);
    hf_handle_close_and_free(&pool->wake, pool);
}
