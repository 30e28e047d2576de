/* members.h: the cluster's records. The broker knows only how many members there are. */
#pragma once

#include "broker/state.h"

void hf_members_save(hf_broker *broker, hf_buf *records);
bool hf_apply_members(hf_broker *broker, hf_span payload);
bool hf_apply_nothing(hf_broker *broker, hf_span payload);
