/* cluster.h: `holdfast cluster`. */
#pragma once

/* Its own name is argv[0]. Returns the exit status. */
int cli_cluster_main(int argc, char **argv);
