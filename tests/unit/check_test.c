/* Check and salvage against a model of the queues, on seeded folders with seeded damage. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/log.h"
#include "broker/state.h"
#include "check/inspection.h"
#include "sim/node.h"

enum {
    QUEUES = 3,
    ROUNDS = 12,
    ROUND_MESSAGES_MAX = 60,
    BODY_SIZE_MAX = 600,
    SEEDS = 12,
    TTL_MS = 60000,
};

static const char *const names[QUEUES] = {"a", "b", "c"};

/* What a queue holds: the numbers of its messages. */
typedef struct {
    uint64_t id;
    hf_ranges numbers;
} contents;

typedef struct {
    sim_node node, copy;
    sim_random random;
    hf_waiter waiter;
    hf_buf body;
    uint64_t published;
    contents model[QUEUES];
    uint64_t bad_block; /* Of `bad_file`, which cannot be read there. */
    const sim_inode *bad_file;
    uint64_t calls_left; /* Before the power goes during a salvage. */

    check_report report;
    char *text;
    uint64_t missing_count, returned_count; /* Of the last salvage, against the model. */
    hf_ranges missing;
} rig;

static void ignore_wake(hf_waiter *waiter) {
    (void)waiter;
}

static void add_number(hf_ranges *set, uint64_t number) {
    hf_ranges_add(set, (hf_range){number, number + 1});
}

/* Bodies have a valid record inside, which would delete the first queue if it were believed. Equal
 * sizes are common, so that a wrong size often points at another record. */
static hf_span body_of(rig *r, uint64_t number) {
    r->body.size = 0;
    hf_buf_add_u64(&r->body, number);
    uint8_t id[8];
    hf_put_u64(id, r->model[0].id);
    hf_record_add(&r->body, HF_RECORD_QUEUE_DELETE, (hf_span){id, sizeof id});
    sim_random random = sim_random_of(number);
    size_t size = number % 16 < 8 ? 56 : sim_below(&random, BODY_SIZE_MAX);
    sim_fill(&random, hf_buf_extend(&r->body, size), size);
    return hf_buf_span(&r->body);
}

static bool is_mortal(uint64_t number) {
    return number % 3 == 0;
}

static hf_queue *find(rig *r, hf_session *session, const char *name) {
    hf_queue *queue = NULL;
    hf_queue_find(session, hf_span_of(name), &r->waiter, &queue);
    return queue;
}

static bool take(rig *r, sim_node *node, hf_queue *queue, hf_delivery *delivery) {
    hf_status status;
    while ((status = hf_queue_get(queue, &r->waiter, delivery)) == HF_AGAIN) sim_node_settle(node);
    assert_true(status == HF_DONE || status == HF_EMPTY);
    return status == HF_DONE;
}

/* Some have a time to live, so that there are indexes of timers too. */
static void publish(rig *r, hf_queue *const *queues, size_t count, uint64_t number) {
    hf_target targets[QUEUES];
    for (size_t q = 0; q < count; q++) targets[q] = (hf_target){queues[q], NULL};
    hf_span key = hf_span_of("key");
    hf_publication publication = {
        .message = {.encoding = HF_ENCODING_AMQP, .body = body_of(r, number)},
        .keys = &key,
        .key_count = 1,
        .ttl_ms = is_mortal(number) ? TTL_MS : HF_NEVER,
    };
    hf_ticket ticket = 0;
    assert_int_equal(
        hf_publish(r->node.broker, (hf_targets){targets, count}, &publication, &r->waiter, &ticket),
        HF_DONE);
}

static void publish_some(rig *r, hf_queue *const *queues) {
    for (uint64_t left = sim_between(&r->random, 1, ROUND_MESSAGES_MAX); left > 0; left--) {
        size_t first = sim_below(&r->random, QUEUES);
        size_t count = sim_one_in(&r->random, 3) ? QUEUES - first : 1;
        for (size_t q = first; q < first + count; q++) {
            add_number(&r->model[q].numbers, r->published);
        }
        publish(r, queues + first, count, r->published++);
        if (sim_one_in(&r->random, 12)) sim_node_settle(&r->node);
    }
    sim_node_settle(&r->node);
}

static void settle_some(rig *r, hf_queue *queue, contents *model) {
    hf_delivery delivery;
    for (uint64_t left = sim_below(&r->random, ROUND_MESSAGES_MAX);
         left > 0 && take(r, &r->node, queue, &delivery); left--) {
        if (sim_one_in(&r->random, 5)) continue;
        uint64_t number = hf_load_u64(delivery.message.body.data);
        hf_ranges_remove(&model->numbers, (hf_range){number, number + 1});
        hf_settle(r->node.broker, (hf_held){delivery.log_id, delivery.offset, 1}, HF_ACCEPT);
    }
    hf_broker_barrier(r->node.broker);
    sim_node_settle(&r->node);
}

/* Leaves segments, packs, indexes and, for an odd seed, a journal after the checkpoint. */
static rig *build(uint64_t seed) {
    rig *r = hf_alloc(sizeof *r);
    r->random = sim_random_of(seed);
    r->waiter.wake = ignore_wake;
    sim_node_init(&r->node, seed);
    sim_node_init(&r->copy, seed);
    hf_error error;
    assert_true(sim_node_start(&r->node, &error));
    hf_session *session = hf_session_open(r->node.broker, hf_span_of("/"));
    hf_queue *queues[QUEUES];
    for (size_t q = 0; q < QUEUES; q++) {
        hf_queue_spec spec = {.name = hf_span_of(names[q]), .durable = true};
        hf_queue_create(session, &spec, &r->waiter);
        sim_node_settle(&r->node);
        queues[q] = find(r, session, names[q]);
        r->model[q].id = hf_queue_describe(queues[q]).id;
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        publish_some(r, queues);
        size_t q = sim_below(&r->random, QUEUES);
        settle_some(r, queues[q], &r->model[q]);
        if (round == ROUNDS / 2) sim_node_pass(&r->node, 6000);
    }
    hf_session_close(session);
    (seed % 2 == 1 ? sim_node_kill : sim_node_stop)(&r->node);
    return r;
}

static void destroy(rig *r) {
    sim_node_free(&r->node);
    sim_node_free(&r->copy);
    for (size_t q = 0; q < QUEUES; q++) hf_ranges_clear(&r->model[q].numbers);
    hf_ranges_clear(&r->missing);
    hf_buf_free(&r->body);
    free(r->text);
    free(r);
}

static uint64_t model_size(const rig *r) {
    uint64_t size = 0;
    for (size_t q = 0; q < QUEUES; q++) size += r->model[q].numbers.size;
    return size;
}

static sim_verdict allow_reading(void *context, const sim_call *call) {
    const rig *r = context;
    assert_true(call->kind == SIM_CALL_OPEN || call->kind == SIM_CALL_READ ||
                call->kind == SIM_CALL_SIZE || call->kind == SIM_CALL_LIST);
    bool hit = call->kind == SIM_CALL_READ && call->inode == r->bad_file &&
               call->position < r->bad_block + HF_DISK_BLOCK &&
               call->position + call->size > r->bad_block;
    return hit ? SIM_FAIL : SIM_PROCEED;
}

static bool inspect(rig *r, sim_node *node, hf_disk *target) {
    free(r->text);
    size_t size = 0;
    FILE *out = open_memstream(&r->text, &size);
    node->disk.meddle = allow_reading;
    node->disk.context = r;
    check_inspection inspection;
    hf_error error;
    bool ok = check_inspection_start(&inspection, &node->disk.disk, node->sizes, out, &error) &&
              check_inspection_finish(&inspection, target, &error);
    r->report = inspection.report;
    check_inspection_free(&inspection);
    node->disk.meddle = NULL;
    fclose(out);
    assert_int_equal(node->disk.open_count, 0);
    return ok;
}

static void compare_queue(rig *r, hf_queue *queue, const contents *model) {
    hf_ranges saved = {0};
    uint64_t least = 0;
    for (hf_delivery delivery; queue != NULL && take(r, &r->copy, queue, &delivery);) {
        uint64_t number = hf_load_u64(delivery.message.body.data);
        assert_true(number >= least && delivery.redelivered);
        assert_true(hf_span_equal(delivery.message.body, body_of(r, number)));
        least = number + 1;
        add_number(&saved, number);
        r->returned_count += !hf_ranges_has(&model->numbers, number);
    }
    for (uint64_t number = 0; number < r->published; number++) {
        if (!hf_ranges_has(&model->numbers, number) || hf_ranges_has(&saved, number)) continue;
        add_number(&r->missing, number);
        r->missing_count++;
    }
    hf_ranges_clear(&saved);
}

/* Serves the open copy, and holds what comes out against the model. */
static void compare(rig *r) {
    r->missing_count = r->returned_count = 0;
    hf_ranges_clear(&r->missing);
    hf_session *session = hf_session_open(r->copy.broker, hf_span_of("/"));
    for (size_t q = 0; q < QUEUES; q++) {
        char adopted[32];
        snprintf(adopted, sizeof adopted, "salvaged.%u", (unsigned)r->model[q].id);
        hf_queue *queue = find(r, session, names[q]);
        compare_queue(r, queue != NULL ? queue : find(r, session, adopted), &r->model[q]);
    }
    hf_session_close(session);
}

static void empty_copy(rig *r) {
    sim_node_free(&r->copy);
    sim_node_init(&r->copy, sim_next(&r->random));
}

/* The copy must be sound and durable, and a report that claims to be exact must be so. */
static void salvage(rig *r) {
    empty_copy(r);
    assert_true(inspect(r, &r->node, &r->copy.disk.disk));
    check_report report = r->report;
    char *text = r->text;
    r->text = NULL;
    sim_disk_cut_power(&r->copy.disk);
    assert_true(inspect(r, &r->copy, NULL));
    assert_int_equal(r->report.fault_count, 0);
    assert_int_equal(r->report.intact_count, report.intact_count);
    free(r->text);
    r->text = text;
    r->report = report;

    hf_error error;
    assert_true(sim_node_start(&r->copy, &error));
    compare(r);
    assert_int_equal(report.intact_count, model_size(r) - r->missing_count + r->returned_count);
    if (report.uncertain) return;
    assert_int_equal(report.lost_count, r->missing_count);
    assert_int_equal(r->returned_count, 0);
}

static void salvage_all(rig *r) {
    salvage(r);
    assert_int_equal(r->missing_count, 0);
}

static sim_inode *file_at(rig *r, size_t at, const char *suffix) {
    sim_inode *inode = r->node.disk.folder.inodes.items[at];
    return inode->name.text[0] != '\0' && sim_name_ends_with(inode->name.text, suffix) ? inode
                                                                                       : NULL;
}

static sim_inode *some_file(rig *r, const char *suffix) {
    size_t count = r->node.disk.folder.inodes.count;
    size_t first = sim_below(&r->random, count);
    for (size_t i = 0; i < count; i++) {
        sim_inode *inode = file_at(r, (first + i) % count, suffix);
        if (inode != NULL) return inode;
    }
    return NULL;
}

static void sound_folders_are_copied_whole(void **state) {
    (void)state;
    size_t with_packs = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        rig *r = build(seed);
        with_packs += some_file(r, ".pack") != NULL;
        salvage_all(r);
        assert_int_equal(r->report.fault_count, 0);
        assert_false(r->report.uncertain);
        destroy(r);
    }
    assert_true(with_packs > 0);
}

/* Mostly in or near headers, and seldom in padding. */
static uint64_t some_position(rig *r, const hf_buf *bytes) {
    uint64_t position = sim_below(&r->random, bytes->size);
    if (sim_one_in(&r->random, 4))
        return hf_block_floor(position) + sim_below(&r->random, HF_ENTRY_HEAD_SIZE + 16);
    while (position > 0 && bytes->data[position] == 0) position = sim_below(&r->random, position);
    while (position > 0 && bytes->data[position] != 0 && !sim_one_in(&r->random, 200)) position--;
    return position;
}

static void salvage_flipped(rig *r, sim_inode *inode, uint64_t position) {
    uint8_t mask = (uint8_t)(1U << sim_below(&r->random, 8));
    sim_file_flip(&inode->file, position, mask);
    salvage(r);
    sim_file_flip(&inode->file, position, mask);
    assert_in_range(r->report.fault_count, r->missing.size + (r->returned_count > 0), 1);
    if (r->report.fault_count > 0) assert_non_null(strstr(r->text, inode->name.text));
}

static void a_flipped_bit_costs_at_most_its_record(void **state) {
    (void)state;
    static const char *const kinds[] = {".seg", ".seg", ".seg", ".pack", ".idx", "checkpoint"};
    size_t losses = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        rig *r = build(seed);
        for (size_t trial = 0; trial < 60; trial++) {
            sim_inode *inode = some_file(r, kinds[trial % HF_COUNT(kinds)]);
            if (inode == NULL) continue;
            salvage_flipped(r, inode, some_position(r, &inode->file.stable));
            losses += r->missing.size;
        }
        destroy(r);
    }
    assert_true(losses > 0);
}

/* Each byte of the segment's header, and of the start of its first three entries. */
static void a_flipped_bit_after_the_checkpoint_costs_no_more(void **state) {
    (void)state;
    rig *r = build(0);
    hf_error error;
    assert_true(sim_node_start(&r->node, &error));
    hf_session *session = hf_session_open(r->node.broker, hf_span_of("/"));
    hf_queue *queues[QUEUES];
    for (size_t q = 0; q < QUEUES; q++) queues[q] = find(r, session, names[q]);
    settle_some(r, queues[2], &r->model[2]);
    publish_some(r, queues);
    hf_session_close(session);
    sim_node_kill(&r->node);

    sim_inode *newest = some_file(r, ".seg");
    for (size_t i = 0; i < r->node.disk.folder.inodes.count; i++) {
        sim_inode *inode = file_at(r, i, ".seg");
        if (inode != NULL && strcmp(inode->name.text, newest->name.text) > 0) newest = inode;
    }
    size_t losses = 0;
    size_t returns = 0;
    for (size_t block = 0; block < 4; block++) {
        for (size_t byte = 0; byte < 256; byte++) {
            salvage_flipped(r, newest, block * HF_DISK_BLOCK + byte);
            losses += r->missing.size;
            returns += r->returned_count > 0;
        }
    }
    assert_true(losses > 0 && returns > 0);
    destroy(r);
}

static bool file_has(rig *r, const hf_buf *bytes, uint64_t number) {
    hf_span body = body_of(r, number);
    return memmem(bytes->data, bytes->size, body.data, body.size) != NULL;
}

static void assert_only_these_are_missing(rig *r, const hf_buf *bytes) {
    HF_RANGES_EACH (run, &r->missing) {
        for (uint64_t n = run.first; n < run.end; n++) assert_true(file_has(r, bytes, n));
    }
}

static void a_missing_file_costs_only_its_messages(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        rig *r = build(seed);
        sim_folder *folder = &r->node.disk.folder;
        for (size_t i = 0; i < folder->inodes.count; i++) {
            sim_inode *inode = folder->inodes.items[i];
            sim_name name = inode->name;
            bool is_index = file_at(r, i, ".idx") != NULL;
            if (!is_index && file_at(r, i, ".seg") == NULL && file_at(r, i, ".pack") == NULL) {
                continue;
            }
            inode->name = sim_name_of("hidden");
            salvage(r);
            inode->name = name;
            assert_only_these_are_missing(r, &inode->file.stable);
            if (is_index) assert_false(r->report.uncertain);
            assert_true(r->missing_count == 0 || r->report.fault_count > 0);
        }
        destroy(r);
    }
}

static void a_bad_sector_costs_only_what_touches_it(void **state) {
    (void)state;
    size_t losses = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        rig *r = build(seed);
        for (size_t trial = 0; trial < 8; trial++) {
            r->bad_file = some_file(r, ".seg");
            hf_buf bytes = r->bad_file->file.stable;
            r->bad_block = hf_block_floor(sim_below(&r->random, bytes.size));
            salvage(r);
            uint64_t reach = 2 * BODY_SIZE_MAX;
            uint64_t from = r->bad_block - hf_min(r->bad_block, reach);
            hf_buf near = {bytes.data + from, hf_min(bytes.size - from, HF_DISK_BLOCK + 2 * reach),
                           0};
            assert_only_these_are_missing(r, &near);
            losses += r->missing_count;
        }
        destroy(r);
    }
    assert_true(losses > 0);
}

static void messages_outlive_the_checkpoint(void **state) {
    (void)state;
    size_t unnamed = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        rig *r = build(seed);
        sim_disk_put(&r->node.disk, HF_CHECKPOINT_NAME, hf_span_of("rubbish"));
        salvage_all(r);
        assert_true(r->report.uncertain);
        unnamed += strstr(r->text, "unnamed: queue \"salvaged.") != NULL;
        destroy(r);
    }
    assert_true(unnamed > 0);
}

static void timers_outlive_every_index(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        rig *r = build(seed);
        for (size_t i = 0; i < r->node.disk.folder.inodes.count; i++) {
            sim_inode *index = file_at(r, i, ".idx");
            if (index != NULL) sim_file_flip(&index->file, 0, 1);
        }
        assert_true(inspect(r, &r->node, &r->copy.disk.disk));
        assert_true(r->report.may_stall);
        hf_error error;
        assert_true(sim_node_start(&r->copy, &error));
        sim_node_pass(&r->copy, TTL_MS + 1);
        for (uint64_t number = 0; number < r->published; number++) {
            for (size_t q = 0; q < QUEUES && is_mortal(number); q++) {
                hf_ranges_remove(&r->model[q].numbers, hf_range_at(number));
            }
        }
        compare(r);
        assert_int_equal(r->missing_count + r->returned_count, 0);
        destroy(r);
    }
}

static sim_verdict halt_in_time(void *context, const sim_call *call) {
    (void)call;
    return ((rig *)context)->calls_left-- == 0 ? SIM_HALT : SIM_PROCEED;
}

static void a_power_cut_leaves_a_sound_folder(void **state) {
    (void)state;
    size_t torn = 0;
    rig *r = build(1);
    for (size_t trial = 0; trial < 60; trial++) {
        hf_error error;
        assert_true(sim_node_start(&r->node, &error));
        hf_session *session = hf_session_open(r->node.broker, hf_span_of("/"));
        hf_queue *queue = find(r, session, names[0]);
        for (size_t i = 0; i < 40; i++) publish(r, &queue, 1, i);
        r->calls_left = sim_between(&r->random, 6, 14);
        r->node.disk.meddle = halt_in_time;
        r->node.disk.context = r;
        sim_node_settle(&r->node);
        hf_session_close(session);
        sim_node_kill(&r->node);
        sim_disk_cut_power(&r->node.disk);

        assert_true(inspect(r, &r->node, NULL));
        assert_int_equal(r->report.fault_count, 0);
        torn += strstr(r->text, "harmless: ") != NULL;
        assert_true(sim_node_start(&r->node, &error));
        assert_int_equal(hf_broker_stats(r->node.broker).stored_count, r->report.intact_count);
        sim_node_kill(&r->node);
    }
    assert_true(torn > 0);
    destroy(r);
}

static void an_interrupted_salvage_is_refused(void **state) {
    (void)state;
    rig *r = build(1);
    size_t refusals = 0;
    for (uint64_t calls = 0, finished = 0; !finished; calls++) {
        empty_copy(r);
        r->calls_left = calls;
        r->copy.disk.meddle = halt_in_time;
        r->copy.disk.context = r;
        finished = inspect(r, &r->node, &r->copy.disk.disk);
        r->copy.disk.meddle = NULL;
        r->copy.disk.halted = false;
        sim_disk_cut_power(&r->copy.disk);
        /* Before the first name is durable, the folder is as empty as it was. */
        if (calls < 2 && r->copy.disk.folder.inodes.count == 0) continue;
        hf_error error;
        if (sim_node_start(&r->copy, &error)) {
            compare(r);
            assert_int_equal(r->missing_count, 0);
        } else {
            assert_false(finished);
            refusals++;
        }
    }
    assert_true(refusals > 10);
    destroy(r);
}

int main(void) {
    hf_log_set_level(HF_LOG_NOTHING);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_folders_are_copied_whole),
        cmocka_unit_test(a_flipped_bit_costs_at_most_its_record),
        cmocka_unit_test(a_flipped_bit_after_the_checkpoint_costs_no_more),
        cmocka_unit_test(a_missing_file_costs_only_its_messages),
        cmocka_unit_test(a_bad_sector_costs_only_what_touches_it),
        cmocka_unit_test(messages_outlive_the_checkpoint),
        cmocka_unit_test(timers_outlive_every_index),
        cmocka_unit_test(a_power_cut_leaves_a_sound_folder),
        cmocka_unit_test(an_interrupted_salvage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
