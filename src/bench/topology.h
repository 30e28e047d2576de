/* topology.h: the queues, exchange and bindings of a run, and the routes through them. */
#pragma once

#include "bench/client.h"

/* Each of these waits for the broker's answers. The last two sum the queues' ready messages. */
bool bench_topology_delete(bench_link *link);
bool bench_topology_declare(bench_link *link, uint64_t *messages);
bool bench_topology_count(bench_link *link, uint64_t *messages);

/* Publishers take the routes in turn. Route R leads to lane R modulo the number of lanes. */
uint64_t bench_route_count(const bench_options *options);
/* Adds the route's exchange and routing key, as basic.publish has them. */
void bench_add_route(hf_buf *out, const bench_options *options, uint64_t route);
void bench_add_queue_name(hf_buf *out, const bench_options *options, uint64_t queue);
void bench_add_entrance_name(hf_buf *out, const bench_options *options, uint64_t queue);
