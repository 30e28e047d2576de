/* Recovery of a damaged folder. The input is a list of edits to a small valid one. An edit may put
 * the checksums right afterwards, so that the parsers behind them are reached. The broker may
 * refuse the folder or serve from it, but may not crash, hang or allocate without bound. */
#include "base/log.h"
#include "sim/node.h"
#include "store/segment.h"

enum {
    QUEUES = 3,
    FILES_MAX = 32,
    EDITS_MAX = 16,
    HELD_MAX = 256,
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    sim_name name;
    hf_buf content;
} image;

typedef struct {
    image files[FILES_MAX];
    size_t count;
    size_t last_segment;
} folder;

static folder valid;

/* ---- Using the broker ---- */

typedef struct {
    sim_node node;
    hf_session *session;
    hf_waiter waiter;
    uint8_t published;
} user;

static void ignore_wake(hf_waiter *waiter) {
    (void)waiter;
}

static void user_init(user *self) {
    *self = (user){.waiter = {.wake = ignore_wake}};
    sim_node_init(&self->node, 1);
    self->node.sizes.segment_size = 32 * HF_KIB;
}

static void settle(user *self) {
    sim_node_settle(&self->node);
    hf_waiter_cancel(&self->waiter);
}

/* NULL when it cannot be used. */
static hf_queue *find(user *self, uint8_t name) {
    hf_queue *queue = NULL;
    hf_status status = hf_queue_find(self->session, (hf_span){&name, 1}, &self->waiter, &queue);
    hf_waiter_cancel(&self->waiter);
    return status == HF_DONE ? queue : NULL;
}

static void add_text(hf_buf *attributes, const char *name, const char *text) {
    hf_attributes_add(attributes,
                      &(hf_attribute){hf_span_of(name), HF_KIND_TEXT, hf_span_of(text)});
}

static void add_number(hf_buf *attributes, const char *name, uint64_t number) {
    uint8_t value[sizeof number];
    hf_put_u64(value, number);
    hf_attributes_add(attributes,
                      &(hf_attribute){hf_span_of(name), HF_KIND_INTEGER, {value, sizeof value}});
}

/* Between them, the queues use every kind of record and table. */
static hf_buf arguments_of(uint8_t name) {
    hf_buf arguments = {0};
    if (name == 0) {
        add_number(&arguments, "x-max-priority", 2);
        add_number(&arguments, "x-replay-window", 20000);
    } else if (name == 1) {
        add_text(&arguments, "x-ordering-key", "key");
        add_number(&arguments, "x-delayed-retry-min", 3000);
        add_number(&arguments, "x-delivery-limit", 1);
        hf_attributes_add(&arguments, &(hf_attribute){hf_span_of("x-message-deduplication"),
                                                      HF_KIND_BOOL, hf_span_of("\1")});
    } else {
        add_number(&arguments, "x-max-length-bytes", 24);
        add_text(&arguments, "x-dead-letter-exchange", "\1");
    }
    hf_attributes_sort(&arguments);
    return arguments;
}

static void declare(user *self, uint8_t name) {
    hf_span span = {&name, 1};
    hf_queue *queue = NULL;
    if (hf_queue_find(self->session, span, &self->waiter, &queue) == HF_NOT_FOUND) {
        hf_buf arguments = arguments_of(name);
        hf_queue_spec spec = {
            .name = span, .durable = name < QUEUES, .arguments = hf_buf_span(&arguments)};
        hf_queue_create(self->session, &spec, &self->waiter);
        hf_buf_free(&arguments);
    }
    settle(self);
    if (hf_exchange_find(self->session, span) == NULL) {
        hf_exchange_spec spec = {.name = span,
                                 .type = name % HF_EXCHANGE_TYPE_COUNT,
                                 .durable = true,
                                 .delayed = name == 2};
        hf_exchange_create(self->session, &spec, &self->waiter);
    }
    settle(self);
    hf_binding_spec binding = {.source = hf_exchange_find(self->session, span),
                               .queue = find(self, name),
                               .key = hf_span_of("#")};
    if (binding.source != NULL && binding.queue != NULL) hf_bind(&binding, &self->waiter);
    settle(self);
}

/* Each queue gets plain messages, and ones with a key, an id, a TTL and a delay. */
static void publish(user *self, uint8_t name) {
    hf_exchange *exchange = hf_exchange_find(self->session, (hf_span){&name, 1});
    if (exchange == NULL) return;
    uint8_t number = ++self->published;
    bool plain = number % 2 == 0;
    hf_buf headers = {0};
    if (!plain) add_text(&headers, "key", "a");
    sim_envelope envelope = {.exchange = {&name, 1},
                             .key = hf_span_of("#"),
                             .priority = number % 3,
                             .delay_ms = plain ? 0 : 100U * number,
                             .id = {&number, !plain},
                             .headers = hf_buf_span(&headers)};
    hf_buf bytes = {0};
    sim_envelope_write(&envelope, &bytes);
    hf_publication publication = {.message = {.encoding = HF_ENCODING_AMQP,
                                              .envelope = hf_buf_span(&bytes),
                                              .body = hf_span_of("body")},
                                  .keys = &envelope.key,
                                  .key_count = 1,
                                  .ttl_ms = plain ? HF_NEVER : 200U * number};
    hf_ticket ticket = 0;
    hf_publish(self->node.broker, hf_route(exchange, &publication), &publication, &self->waiter,
               &ticket);
    hf_waiter_cancel(&self->waiter);
    hf_buf_free(&bytes);
    hf_buf_free(&headers);
}

/* Takes up to `most` messages and accepts every other one. */
static void consume(user *self, uint8_t name, size_t most) {
    hf_held held[HELD_MAX];
    size_t count = 0;
    for (size_t tries = 0; tries < 4 * most && count < most && find(self, name) != NULL; tries++) {
        hf_delivery delivery;
        hf_status status = hf_queue_get(find(self, name), &self->waiter, &delivery);
        if (status == HF_DONE) {
            /* Touches every byte, for the sanitizer. */
            hf_buf copy = {0};
            hf_buf_add(&copy, delivery.message.envelope);
            hf_buf_add(&copy, delivery.message.body);
            hf_buf_add(&copy, delivery.message.notes);
            hf_buf_free(&copy);
            held[count++] = (hf_held){delivery.log_id, delivery.offset, 1};
        } else if (status == HF_AGAIN) {
            settle(self);
        } else {
            break;
        }
    }
    for (size_t i = 0; i < count; i++) {
        hf_settle(self->node.broker, held[i], i % 2 == 0 ? HF_ACCEPT : HF_REQUEUE);
    }
}

static void work(user *self) {
    for (uint8_t name = 0; name < (uint8_t)QUEUES; name++) {
        for (int i = 0; i < 3; i++) publish(self, name);
    }
    settle(self);
    for (uint8_t name = 0; name < (uint8_t)QUEUES; name++) consume(self, name, 2);
    hf_broker_barrier(self->node.broker);
    settle(self);
}

/* ---- The valid folder: packs, indexes, a checkpoint, and a journal after it ---- */

static void keep_files(const sim_folder *from) {
    bool has_pack = false;
    bool has_index = false;
    const char *last_segment = "";
    for (size_t i = 0; i < from->inodes.count; i++) {
        const sim_inode *inode = from->inodes.items[i];
        const char *name = inode->name.text;
        if (name[0] == '\0' || sim_name_ends_with(name, ".spare")) continue;
        has_pack |= sim_name_ends_with(name, ".pack");
        has_index |= sim_name_ends_with(name, ".idx");
        if (sim_name_ends_with(name, ".seg") && strcmp(name, last_segment) > 0) {
            last_segment = name;
            valid.last_segment = valid.count;
        }
        HF_ASSERT(valid.count < FILES_MAX);
        image *file = &valid.files[valid.count++];
        file->name = inode->name;
        hf_buf_add(&file->content, hf_buf_span(&inode->file.cached));
    }
    HF_ASSERT(has_pack && has_index);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    hf_log_set_level(HF_LOG_NOTHING);
    user self;
    user_init(&self);
    hf_error error;
    bool started = sim_node_start(&self.node, &error);
    HF_ASSERT(started);
    self.session = hf_session_open(self.node.broker, hf_span_of("/"));
    for (uint8_t name = 0; name < (uint8_t)QUEUES; name++) declare(&self, name);
    for (int round = 0; round < 8; round++) work(&self);
    sim_node_pass(&self.node, 10000);
    declare(&self, QUEUES);
    work(&self);
    keep_files(&self.node.disk.folder);
    hf_session_close(self.session);
    sim_node_free(&self.node);
    return 0;
}

/* ---- Making checksums right ---- */

/* Returns their digest. */
static uint64_t seal_records(uint8_t *data, size_t size) {
    uint64_t digest = 0;
    hf_reader reader = {data, size, false};
    for (hf_record record; hf_record_next(&reader, &record);) {
        hf_crc_seal(data + (record.whole.data - data), record.whole.size);
        digest = hf_digest_add(digest, record.whole.data);
    }
    return digest;
}

/* Where docs/disk-format.md puts these fields. */
enum {
    SEGMENT_SUMMED_SIZE = 28,
    SEGMENT_GENERATION_AT = HF_PREAMBLE_SIZE + 12,
    ENTRY_GENERATION_AT = 8,
    ENTRY_ADDRESS_AT = 16,
    ENTRY_TERM_AT = 24,
    ENTRY_INDEX_AT = 32,
    ENTRY_DIGEST_AT = 48,
};

/* Returns the position of the last entry, or 0. */
static size_t seal_segment(hf_buf *content) {
    size_t last = 0;
    hf_crc_seal(content->data + HF_PREAMBLE_SIZE, SEGMENT_SUMMED_SIZE);
    uint64_t generation = hf_load_u64(content->data + SEGMENT_GENERATION_AT);
    for (size_t at = HF_DISK_BLOCK; at + HF_DISK_BLOCK <= content->size;) {
        uint8_t *head = content->data + at;
        if (hf_load_u64(head + ENTRY_GENERATION_AT) != generation) break;
        size_t size = hf_min(hf_load_u32(head + 4), content->size - at - HF_ENTRY_HEAD_SIZE);
        hf_put_u64(head + ENTRY_DIGEST_AT, seal_records(head + HF_ENTRY_HEAD_SIZE, size));
        hf_crc_seal(head, HF_ENTRY_HEAD_SIZE);
        last = at;
        at += hf_block_ceil(HF_ENTRY_HEAD_SIZE + size);
    }
    return last;
}

static void seal(image *file) {
    hf_buf *content = &file->content;
    const char *name = file->name.text;
    if (content->size < HF_DISK_BLOCK) return;
    if (sim_name_ends_with(name, ".seg")) {
        seal_segment(content);
    } else if (sim_name_ends_with(name, ".pack")) {
        seal_records(content->data, content->size);
    } else if (sim_name_ends_with(name, ".idx")) {
        for (size_t at = 0; at + HF_DISK_BLOCK <= content->size; at += HF_DISK_BLOCK) {
            hf_crc_seal(content->data + at, HF_DISK_BLOCK);
        }
    } else {
        uint8_t *summed = content->data + HF_PREAMBLE_SIZE;
        hf_crc_seal(summed,
                    hf_min(8 + (size_t)hf_load_u32(summed + 4), content->size - HF_PREAMBLE_SIZE));
    }
}

/* ---- Edits ---- */

/* Adds an entry of arbitrary records to the end of the journal. */
static void forge_entry(hf_buf *segment, hf_reader *input) {
    size_t last = segment->size >= HF_DISK_BLOCK ? seal_segment(segment) : 0;
    if (last == 0) return;
    const uint8_t *head = segment->data + last;
    size_t step = hf_block_ceil(HF_ENTRY_HEAD_SIZE + hf_load_u32(head + 4));
    if (last + step > segment->size) return;
    hf_entry_header entry = {.address = hf_load_u64(head + ENTRY_ADDRESS_AT) + step,
                             .term = hf_load_u64(head + ENTRY_TERM_AT),
                             .index = hf_load_u64(head + ENTRY_INDEX_AT) + 1};
    hf_buf forged = {0};
    hf_buf_extend(&forged, HF_ENTRY_HEAD_SIZE);
    for (size_t count = 1 + hf_read_u8(input) % 8; count > 0; count--) {
        uint8_t type = hf_read_u8(input) % (2 * HF_RECORD_FIRST_FOREIGN);
        hf_record_add(&forged, type, hf_read_str8(input));
    }
    entry.payload_size = forged.size - HF_ENTRY_HEAD_SIZE;
    hf_entry_header_encode(forged.data, hf_load_u64(head + ENTRY_GENERATION_AT), &entry);
    size_t padding = hf_entry_size(&entry) - forged.size;
    segment->size = last + step;
    hf_buf_add(segment, hf_buf_span(&forged));
    memset(hf_buf_extend(segment, padding), 0, padding);
    seal_segment(segment);
    hf_buf_free(&forged);
}

/* Writes bytes over the file's own, or ahead of them. Its size stays. */
static void patch(hf_buf *content, hf_reader *input, bool insert) {
    size_t at = hf_read_u8(input) * HF_DISK_BLOCK;
    at += hf_read_u16(input) % HF_DISK_BLOCK;
    hf_span bytes = hf_read_span(input, 1 + hf_read_u8(input) % 32);
    if (content->size == 0) return;
    at %= content->size;
    bytes.size = hf_min(bytes.size, content->size - at);
    if (insert) {
        memmove(content->data + at + bytes.size, content->data + at,
                content->size - at - bytes.size);
    }
    hf_put_span(content->data + at, bytes);
}

static void edit(folder *files, hf_reader *input) {
    HF_ASSERT(files->count > 0);
    uint8_t kind = hf_read_u8(input) % 8;
    image *file = &files->files[hf_read_u8(input) % files->count];
    if (kind == 0) {
        forge_entry(&files->files[files->last_segment].content, input);
    } else if (kind == 1) {
        file->content.size = hf_min(file->content.size, hf_read_u16(input));
    } else if (kind == 2) {
        /* The one file goes missing, and the other is mistaken for it. */
        image *other = &files->files[hf_read_u8(input) % files->count];
        file->name = other->name;
        other->name = (sim_name){0};
    } else {
        patch(&file->content, input, kind == 3);
        if (kind != 4) seal(file);
    }
}

static void lay_out(sim_disk *disk, hf_reader input) {
    folder files = valid;
    for (size_t i = 0; i < files.count; i++) {
        files.files[i].content = (hf_buf){0};
        hf_buf_add(&files.files[i].content, hf_buf_span(&valid.files[i].content));
    }
    for (int i = 0; i < EDITS_MAX && input.left > 0; i++) edit(&files, &input);
    for (size_t i = 0; i < files.count; i++) {
        image *file = &files.files[i];
        if (file->name.text[0] != '\0')
            sim_disk_put(disk, file->name.text, hf_buf_span(&file->content));
        hf_buf_free(&file->content);
    }
}

static void serve(user *self) {
    HF_ASSERT(hf_broker_ready(self->node.broker));
    self->session = hf_session_open(self->node.broker, hf_span_of("/"));
    for (uint8_t name = 0; name < (uint8_t)QUEUES; name++) {
        declare(self, name);
        consume(self, name, HELD_MAX);
    }
    work(self);
    sim_node_pass(&self->node, 5000);
    hf_session_close(self->session);
    sim_node_stop(&self->node);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    user self;
    user_init(&self);
    lay_out(&self.node.disk, (hf_reader){data, size, false});
    hf_error error;
    if (sim_node_start(&self.node, &error)) {
        serve(&self);
    } else {
        HF_ASSERT(size > 0 && (error.code == HF_ERR_DAMAGED || error.code == HF_ERR_FORMAT));
    }
    sim_node_free(&self.node);
    return 0;
}
