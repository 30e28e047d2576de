/* log.h: one line per event on stderr. Call from any thread. */
#pragma once

#include "base/base.h"

typedef enum {
    HF_LOG_INFO,
    HF_LOG_WARNING,
    HF_LOG_ERROR,
    HF_LOG_NOTHING,
} hf_log_level;

/* Control characters are escaped, so a client's text cannot forge a line. */
void hf_log(hf_log_level level, const char *format, ...) HF_PRINTF(2);

/* Hides lines below `level`. Call before starting threads. */
void hf_log_set_level(hf_log_level level);
