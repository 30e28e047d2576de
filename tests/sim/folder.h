/* folder.h: the names of the fake disk: those that are seen, and those a power cut would leave. */
#pragma once

#include "io/disk.h"
#include "sim/file.h"

/* An empty text for no name. */
typedef struct {
    char text[HF_FILE_NAME_SIZE];
} sim_name;

typedef struct {
    sim_file file;
    uint64_t id; /* Never used again. */
    sim_name name, stable_name;
    size_t open_count;
} sim_inode;

/* An unsynced create, rename or remove. */
typedef struct {
    sim_inode *inode;
    sim_name name;
} sim_naming;

/* Starts zeroed. An inode stays until it is closed and no power cut can bring it back. */
typedef struct {
    HF_VEC(sim_inode *) inodes;
    HF_VEC(sim_naming) namings;
    uint64_t last_id;
} sim_folder;

sim_name sim_name_of(const char *text);
bool sim_name_ends_with(const char *name, const char *suffix);

void sim_folder_free(sim_folder *folder);
/* Both give NULL when there is none. */
sim_inode *sim_folder_find(const sim_folder *folder, const char *name);
sim_inode *sim_folder_inode(const sim_folder *folder, uint64_t id);
sim_inode *sim_folder_create(sim_folder *folder, const char *name);
/* Takes the name from any file that has it. The name "" removes the file. */
void sim_folder_rename(sim_folder *folder, sim_inode *inode, const char *name);
void sim_folder_sync(sim_folder *folder);
/* Leaves any part of the unsynced names and bytes, as a power cut does. */
void sim_folder_tear(sim_folder *folder, sim_random *random);
/* Bytes in whole blocks, of files that have a name or are open. */
uint64_t sim_folder_used(const sim_folder *folder);
