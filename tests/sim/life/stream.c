#include "sim/life/stream.h"

#include <stdio.h>

#include "sim/life/letter.h"

void sim_stream_init(sim_stream *stream, sim_stage *stage) {
    *stream = (sim_stream){.stage = stage, .age_max_ms = 1000 * sim_magnitude(&stage->random, 10)};
    stream->bytes_max =
        sim_one_in(&stage->random, 3) ? HF_UNLIMITED : 256 * sim_magnitude(&stage->random, 8);
}

void sim_stream_free(sim_stream *stream) {
    free(stream->entries.items);
}

void sim_stream_write_arguments(const sim_stream *stream, hf_buf *out) {
    char age[32];
    snprintf(age, sizeof age, "%" PRIu64 "s", stream->age_max_ms / 1000);
    sim_add_text(out, "x-", "queue-type", "stream");
    sim_add_text(out, "x-", "max-age", age);
    if (stream->bytes_max != HF_UNLIMITED)
        sim_add_number(out, "x-", "max-length-bytes", stream->bytes_max);
}

static sim_fate fate_of(const sim_stream *stream, size_t index) {
    return sim_fate_of(&stream->stage->history, stream->entries.items[index].published);
}

void sim_stream_publish(sim_stream *stream, sim_payload payload, sim_change change) {
    HF_VEC_PUSH(stream->entries,
                (sim_entry){payload, change, stream->stage->now(stream->stage), HF_NEVER, false});
    uint64_t bytes = 0;
    for (size_t i = stream->entries.count; i > 0 && !stream->entries.items[i - 1].outgrown; i--) {
        sim_entry *entry = &stream->entries.items[i - 1];
        if (fate_of(stream, i - 1) != SIM_LOST) bytes += entry->payload.size;
        entry->outgrown = bytes > stream->bytes_max;
    }
}

static bool may_have_gone(const sim_stream *stream, size_t index) {
    const sim_entry *entry = &stream->entries.items[index];
    return entry->outgrown || sim_most_since(stream->stage, entry->born) >= stream->age_max_ms;
}

/* After the last entry that is known to be stored. */
static size_t kept_end(const sim_stream *stream) {
    size_t end = stream->entries.count;
    while (end > 0 && fate_of(stream, end - 1) != SIM_KEPT) end--;
    return end;
}

sim_reading sim_stream_start(sim_stream *stream, hf_consumer *consumer) {
    sim_random *random = &stream->stage->random;
    size_t end = kept_end(stream);
    size_t index = end - hf_min(end, sim_magnitude(random, 7));
    uint64_t age_ms = 10 * sim_magnitude(random, 12);
    sim_cut cut = sim_cut_ago(stream->stage, age_ms);
    consumer->start_kind = (hf_start_kind)sim_below(random, HF_FROM_AGE + 1);
    switch (consumer->start_kind) {
    case HF_FROM_NEXT:
        return (sim_reading){.least = end, .due = stream->entries.count};
    case HF_FROM_LAST:
        return (sim_reading){
            .due = end == stream->entries.count && end > 0 ? end - 1 : stream->entries.count};
    case HF_FROM_TIME:
    case HF_FROM_AGE:
        consumer->start = consumer->start_kind == HF_FROM_AGE ? age_ms : cut.epoch_ms;
        return (sim_reading){.by_time = true, .cut = cut, .searched = end};
    default:
        if (end == 0 || consumer->start_kind == HF_FROM_FIRST ||
            stream->entries.items[index].offset == HF_NEVER)
            break;
        consumer->start = stream->entries.items[index].offset;
        stream->stage->report->marks[SIM_MARK_STREAM_SOUGHT]++;
        return (sim_reading){.least = index, .due = index};
    }
    consumer->start_kind = HF_FROM_FIRST;
    return (sim_reading){0};
}

static void see_passed(sim_stream *stream, sim_reading *reading, size_t end) {
    for (; reading->due < end; reading->due++) {
        const sim_entry *entry = &stream->entries.items[reading->due];
        if (may_have_gone(stream, reading->due) ||
            (reading->by_time && !sim_is_after(stream->stage, entry->born, reading->cut)))
            continue;
        SIM_LETTER_REQUIRE(
            entry,
            !sim_in_this_run(&stream->stage->history, entry->published) &&
                sim_history_learn(&stream->stage->history, entry->published, SIM_LOST),
            "P1, P3 or P5", "of the stream was lost or passed over");
    }
}

/* Offsets count the entries that were stored. */
static bool offset_fits(const sim_stream *stream, size_t index, uint64_t offset) {
    const sim_entry *entries = stream->entries.items;
    if (entries[index].offset != HF_NEVER) return entries[index].offset == offset;
    uint64_t least = 0;
    uint64_t most = 0;
    for (; index > 0 && entries[index - 1].offset == HF_NEVER; index--) {
        least += fate_of(stream, index - 1) == SIM_KEPT;
        most += fate_of(stream, index - 1) != SIM_LOST;
    }
    uint64_t base = index > 0 ? entries[index - 1].offset + 1 : 0;
    return base + least <= offset && offset <= base + most;
}

void sim_stream_see_delivery(sim_stream *stream, sim_reading *reading, const hf_delivery *delivery,
                             bool taken) {
    sim_stage *stage = stream->stage;
    uint64_t number = sim_envelope_read(delivery->message.envelope).number;
    sim_trace(stage->report, "%s " SIM_LETTER " of the stream at %" PRIu64,
              taken ? "take" : "refuse", number, delivery->offset);
    size_t index = hf_max(reading->least, stream->trimmed);
    while (index < stream->entries.count && stream->entries.items[index].payload.number != number)
        index++;
    SIM_REQUIRE(index < stream->entries.count,
                "P5: " SIM_LETTER
                " of the stream is out of order, before the start, or past retention",
                number);
    sim_entry *entry = &stream->entries.items[index];
    SIM_LETTER_REQUIRE(entry,
                       fate_of(stream, index) == SIM_KEPT ||
                           (!sim_in_this_run(&stage->history, entry->published) &&
                            sim_history_learn(&stage->history, entry->published, SIM_KEPT)),
                       "P2", "of the stream is seen before it is safe");
    SIM_LETTER_REQUIRE(entry, sim_payload_matches(entry->payload, &delivery->message), "P8",
                       "has wrong bytes");
    SIM_LETTER_REQUIRE(
        entry, index >= reading->searched || !sim_is_before(stage, entry->born, reading->cut),
        "stream", "is from before the start");
    see_passed(stream, reading, index);
    SIM_LETTER_REQUIRE(entry, offset_fits(stream, index, delivery->offset), "P2",
                       "has an offset that is not its own");
    entry->offset = delivery->offset;
    stage->report->marks[SIM_MARK_STREAM_READ] += taken;
    stage->report->marks[SIM_MARK_STREAM_SOUGHT] += reading->by_time;
    *reading = (sim_reading){.least = index + taken, .due = index + taken};
}

void sim_stream_see_end(sim_stream *stream, sim_reading *reading) {
    see_passed(stream, reading, stream->entries.count);
}

void sim_stream_see_count(sim_stream *stream, uint64_t count) {
    uint64_t least = 0;
    uint64_t most = 0;
    uint64_t bytes = 0;
    size_t index = stream->entries.count;
    for (; index > stream->trimmed; index--) {
        const sim_entry *entry = &stream->entries.items[index - 1];
        sim_fate fate = fate_of(stream, index - 1);
        if (fate == SIM_KEPT) bytes += entry->payload.size;
        if (fate == SIM_KEPT &&
            (bytes > stream->bytes_max ||
             sim_least_since(stream->stage, entry->born) > stream->age_max_ms + SIM_ROUNDING_MS))
            break;
        least += fate == SIM_KEPT && !may_have_gone(stream, index - 1);
        most += fate != SIM_LOST;
    }
    SIM_REQUIRE(least <= count && count <= most,
                "P3: the stream keeps %" PRIu64 " messages, not %" PRIu64 " to %" PRIu64, count,
                least, most);
    stream->stage->report->marks[SIM_MARK_STREAM_TRIMMED] += index - stream->trimmed;
    stream->trimmed = index;
}
