/* list.h: an intrusive doubly linked list. Lists and links both start zeroed. */
#pragma once

#include "base/base.h"

typedef struct hf_list hf_list;
typedef struct hf_link {
    struct hf_link *next, *previous;
    hf_list *list; /* NULL when in no list. */
} hf_link;

struct hf_list {
    hf_link *first, *last;
};

/* The body may remove `link`, but no other. */
#define HF_LIST_EACH(link, list)                                                                   \
    for (hf_link *link = (list)->first, *link##_next = NULL;                                       \
         (link) != NULL && (link##_next = (link)->next, true); (link) = link##_next)

/* Puts `link` after `previous`, or first when that is NULL. */
static inline void hf_list_insert(hf_list *list, hf_link *previous, hf_link *link) {
    HF_ASSERT(link->list == NULL);
    hf_link **slot = previous != NULL ? &previous->next : &list->first;
    *link = (hf_link){*slot, previous, list};
    *(link->next != NULL ? &link->next->previous : &list->last) = link;
    *slot = link;
}
/* Adds `link` at the end, unless it is in this list already. */
static inline void hf_list_push(hf_list *list, hf_link *link) {
    if (link->list != list) hf_list_insert(list, list->last, link);
}
/* Takes `link` out of its list, if it is in one. */
static inline void hf_list_remove(hf_link *link) {
    hf_list *list = link->list;
    if (list == NULL) return;
    *(link->previous != NULL ? &link->previous->next : &list->first) = link->next;
    *(link->next != NULL ? &link->next->previous : &list->last) = link->previous;
    *link = (hf_link){0};
}
/* Takes out the first link; NULL when the list is empty. */
static inline hf_link *hf_list_pop(hf_list *list) {
    hf_link *link = list->first;
    if (link == NULL) return NULL;
    list->first = link->next;
    *(link->next != NULL ? &link->next->previous : &list->last) = NULL;
    *link = (hf_link){0};
    return link;
}
/* Moves every link of `from` to the end of `to`. */
static inline void hf_list_move(hf_list *from, hf_list *to) {
    for (hf_link *link; (link = hf_list_pop(from)) != NULL;) hf_list_push(to, link);
}
