#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void hf_error_set(hf_error *error, hf_err code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->code = code;
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
}
