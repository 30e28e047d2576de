#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

void hf_buf_free(hf_buf *buf) {
    free(buf->data);
    *buf = (hf_buf){0};
}

void hf_buf_consume(hf_buf *buf, size_t size) {
    HF_ASSERT(size <= buf->size);
    buf->size -= size;
    if (size > 0 && buf->size > 0) memmove(buf->data, buf->data + size, buf->size);
}

void hf_buf_printf(hf_buf *buf, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    HF_ASSERT(size >= 0);
    hf_buf_add(buf, (hf_span){(const uint8_t *)text, (size_t)size});
    free(text);
}

void hf_escape(hf_span text, char *out, size_t out_size) {
    size_t used = 0;
    for (size_t i = 0; i < text.size && used + HF_ESCAPED_SIZE((size_t)1) <= out_size; i++) {
        uint8_t byte = text.data[i];
        if (byte < ' ' || byte == 0x7f) {
            used += (size_t)snprintf(out + used, out_size - used, "\\x%02x", byte);
        } else {
            out[used++] = (char)byte;
        }
    }
    out[used] = '\0';
}
