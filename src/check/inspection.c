#include "check/inspection.h"

#include "broker/offline.h"
#include "check/census.h"
#include "check/member.h"

static void fault(hf_survey *survey, const hf_error *damage) {
    check_report_fault(&HF_CONTAINER(survey, check_inspection, survey)->report, damage);
}

static bool adopt(hf_survey *survey, uint64_t log) {
    check_inspection *inspection = HF_CONTAINER(survey, check_inspection, survey);
    if (!hf_broker_adopt_log(inspection->broker, log)) return false;
    check_report_adopted(&inspection->report, hf_logs_find(survey->logs, log));
    return true;
}

bool check_inspection_start(check_inspection *inspection, hf_disk *disk, hf_store_sizes sizes,
                            FILE *out, hf_error *error) {
    inspection->report = (check_report){.out = out};
    check_source_init(&inspection->source, disk, &inspection->report);
    hf_store_options options = {.disk = &inspection->source.disk, .sizes = sizes};
    inspection->broker = hf_broker_create(&options);
    inspection->survey =
        (hf_survey){.store = hf_broker_store(inspection->broker), .fault = fault, .adopt = adopt};
    return check_member_copy(options.disk, &inspection->report, error) &&
           hf_survey_run(&inspection->survey, error) &&
           check_member_identity(options.disk, &inspection->survey, inspection->broker,
                                 &inspection->report, error);
}

static bool copy_ids(const hf_catalog *catalog, hf_clone *clone, hf_error *error) {
    for (size_t i = 0; i < catalog->indexes.count; i++) {
        const hf_index *index = &catalog->indexes.items[i];
        if (index->table == HF_TABLE_IDS && !hf_clone_add_ids(clone, index, error)) return false;
    }
    return true;
}

static bool salvage(check_inspection *inspection, hf_disk *target, hf_error *error) {
    /* The records of deliveries may be among what is lost. */
    hf_broker_assume_delivered(inspection->broker);
    hf_clone clone = {.store = inspection->survey.store, .disk = target};
    bool ok = hf_clone_start(&clone, error) &&
              copy_ids(inspection->survey.catalog, &clone, error) &&
              check_census(&inspection->survey, &inspection->source.disk, &inspection->report,
                           &clone, error) &&
              hf_clone_finish(&clone, error);
    hf_clone_destroy(&clone);
    return ok;
}

bool check_inspection_finish(check_inspection *inspection, hf_disk *target, hf_error *error) {
    bool ok = target != NULL ? salvage(inspection, target, error)
                             : check_census(&inspection->survey, &inspection->source.disk,
                                            &inspection->report, NULL, error);
    if (ok)
        check_report_end(&inspection->report, &inspection->survey,
                         hf_broker_queue_count(inspection->broker));
    return ok;
}

void check_inspection_free(check_inspection *inspection) {
    hf_broker_close(inspection->broker);
    check_source_free(&inspection->source);
}
