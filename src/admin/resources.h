/* resources.h: the handlers that routes.c names. */
#pragma once

#include "admin/request.h"

/* metrics.c */
admin_handler admin_get_ready, admin_get_metrics;

/* cluster.c */
admin_handler admin_get_cluster, admin_add_member, admin_remove_member, admin_transfer_leader;

/* policies.c */
admin_handler admin_list_policies, admin_get_policy, admin_put_policy, admin_delete_policy;

/* queues.c */
admin_handler admin_get_queue, admin_rewind_queue, admin_skip_queue, admin_restore_expired;

/* delayed.c */
admin_handler admin_list_delayed, admin_cancel_delayed;
