/* A chained hash table keyed by MPI handles, which are integers or pointers. */
#include "recorder.h"

/* FNV-1a, for names that stand where a handle would. */
Word hash_of(const char *text) {
    Word hash = 14695981039346656037ULL;
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 1099511628211ULL;
    return hash;
}

static size_t bucket(const Table *table, uintptr_t handle) {
    return (handle * 0x9e3779b97f4a7c15ULL >> 32) & table->mask;
}

static void grow(Table *table) {
    Entry **old = table->buckets;
    size_t count = old ? table->mask + 1 : 0;
    table->mask = old ? 4 * count - 1 : 255;
    table->buckets = calloc(table->mask + 1, sizeof *old);
    table->used = 0;
    for (size_t index = 0; index < count; index++)
        for (Entry *entry = old[index], *next; entry; entry = next) {
            next = entry->next;
            table_add(table, entry);
        }
    free(old);
}

/* Where the handle's entry is linked; that place holds NULL if there is none. */
Entry **table_find(Table *table, uintptr_t handle) {
    if (UNLIKELY(!table->buckets)) grow(table);
    Entry **place = &table->buckets[bucket(table, handle)];
    while (*place && (*place)->handle != handle) place = &(*place)->next;
    return place;
}

void table_add(Table *table, Entry *entry) {
    if (UNLIKELY(table->used >= table->mask)) grow(table);
    Entry **first = &table->buckets[bucket(table, entry->handle)];
    entry->next = *first;
    *first = entry;
    table->used++;
}

Entry *table_remove(Table *table, Entry **place) {
    Entry *entry = *place;
    if (entry) *place = entry->next, table->used--;
    return entry;
}
