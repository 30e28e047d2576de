#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/buf.h"

static hf_log_level shown_level = HF_LOG_INFO;

void hf_log_set_level(hf_log_level level) {
    shown_level = level;
}

void hf_log(hf_log_level level, const char *format, ...) {
    static const char *const names[] = {"info", "warning", "error"};
    if (level < shown_level || level >= HF_LOG_NOTHING) return;

    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char escaped[HF_ESCAPED_SIZE(sizeof text)];
    hf_escape(hf_span_of(text), escaped, sizeof escaped);

    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    fprintf(stderr, "%s.%03ldZ %s: %s\n", stamp, now.tv_nsec / 1000000, names[level], escaped);
}
