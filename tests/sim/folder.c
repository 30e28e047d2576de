#include "sim/folder.h"

sim_name sim_name_of(const char *text) {
    sim_name name = {0};
    HF_ASSERT(strlen(text) < sizeof name.text);
    hf_put_span((uint8_t *)name.text, hf_span_of(text));
    return name;
}

bool sim_name_ends_with(const char *name, const char *suffix) {
    size_t size = strlen(name);
    return size >= strlen(suffix) && strcmp(name + size - strlen(suffix), suffix) == 0;
}

static void free_inode(sim_inode *inode) {
    sim_file_free(&inode->file);
    free(inode);
}

void sim_folder_free(sim_folder *folder) {
    for (size_t i = 0; i < folder->inodes.count; i++) free_inode(folder->inodes.items[i]);
    free(folder->inodes.items);
    free(folder->namings.items);
    *folder = (sim_folder){0};
}

sim_inode *sim_folder_find(const sim_folder *folder, const char *name) {
    HF_ASSERT(name[0] != '\0');
    for (size_t i = 0; i < folder->inodes.count; i++) {
        if (strcmp(folder->inodes.items[i]->name.text, name) == 0) return folder->inodes.items[i];
    }
    return NULL;
}

sim_inode *sim_folder_inode(const sim_folder *folder, uint64_t id) {
    for (size_t i = 0; i < folder->inodes.count; i++) {
        if (folder->inodes.items[i]->id == id) return folder->inodes.items[i];
    }
    return NULL;
}

sim_inode *sim_folder_create(sim_folder *folder, const char *name) {
    sim_inode *inode = hf_alloc(sizeof *inode);
    inode->id = ++folder->last_id;
    HF_VEC_PUSH(folder->inodes, inode);
    sim_folder_rename(folder, inode, name);
    return inode;
}

static void apply(sim_folder *folder, const sim_naming *naming) {
    const char *name = naming->name.text;
    sim_inode *replaced = name[0] != '\0' ? sim_folder_find(folder, name) : NULL;
    if (replaced != NULL) replaced->name = (sim_name){0};
    naming->inode->name = naming->name;
}

void sim_folder_rename(sim_folder *folder, sim_inode *inode, const char *name) {
    sim_naming naming = {inode, sim_name_of(name)};
    apply(folder, &naming);
    HF_VEC_PUSH(folder->namings, naming);
}

static bool takes_room(const sim_inode *inode) {
    return inode->name.text[0] != '\0' || inode->open_count > 0;
}

void sim_folder_sync(sim_folder *folder) {
    size_t kept = 0;
    for (size_t i = 0; i < folder->inodes.count; i++) {
        sim_inode *inode = folder->inodes.items[i];
        inode->stable_name = inode->name;
        if (takes_room(inode)) {
            folder->inodes.items[kept++] = inode;
        } else {
            free_inode(inode);
        }
    }
    folder->inodes.count = kept;
    folder->namings.count = 0;
}

void sim_folder_tear(sim_folder *folder, sim_random *random) {
    for (size_t i = 0; i < folder->inodes.count; i++) {
        sim_inode *inode = folder->inodes.items[i];
        inode->name = inode->stable_name;
        sim_file_tear(&inode->file, random);
    }
    uint64_t lose_odds = sim_below(random, 4);
    for (size_t i = 0; i < folder->namings.count; i++) {
        if (!sim_one_in(random, lose_odds)) apply(folder, &folder->namings.items[i]);
    }
    sim_folder_sync(folder);
}

uint64_t sim_folder_used(const sim_folder *folder) {
    uint64_t used = 0;
    for (size_t i = 0; i < folder->inodes.count; i++) {
        const sim_inode *inode = folder->inodes.items[i];
        if (takes_room(inode)) used += hf_block_ceil(inode->file.cached.size);
    }
    return used;
}
