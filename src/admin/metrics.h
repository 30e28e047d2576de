/* metrics.h: the broker's counters in Prometheus's text format. */
#pragma once

#include "base/buf.h"
#include "broker/broker.h"

#define ADMIN_METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

void admin_write_metrics(const hf_stats *stats, hf_buf *out);
