/* GPU address spaces. On xe a buffer is bound to one ahead of time and stays
 * there, where i915 lists the buffers with every batch.
 */
#include "xe/xe.h"

#include <errno.h>
#include <stdlib.h>

struct mapping {
    struct mapping *next;
    uint32_t vm;
    struct binding binding; /* the handle is 0 when the memory is the client's own */
};

static struct mapping *mappings;

uint32_t xe_vm_create(void)
{
    static uint32_t last_id;
    return ++last_id;
}

static void add(uint32_t vm, struct binding binding)
{
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        fatal("out of memory");
    *mapping = (struct mapping){mappings, vm, binding};
    mappings = mapping;
}

/* Maps [start, end), which must lie within the given binding, to the same memory. */
static void add_part(uint32_t vm, const struct binding *whole, uint64_t start, uint64_t end)
{
    if (whole->handle)
        gem_pin_again(whole);
    add(vm, (struct binding){whole->handle, start, end - start,
                             whole->memory + (start - whole->gpu_address)});
}

static void unmap(uint32_t vm, uint64_t start, uint64_t end)
{
    for (struct mapping **link = &mappings, *mapping; (mapping = *link);) {
        const struct binding *old = &mapping->binding;
        uint64_t old_end = old->gpu_address + old->size;
        if (mapping->vm != vm || old_end <= start || end <= old->gpu_address) {
            link = &mapping->next;
            continue;
        }
        *link = mapping->next;
        if (old->gpu_address < start)
            add_part(vm, old, old->gpu_address, start);
        if (end < old_end)
            add_part(vm, old, end, old_end);
        if (old->handle)
            gem_unpin(old);
        free(mapping);
    }
}

int xe_vm_destroy(uint32_t vm)
{
    unmap(vm, 0, UINT64_MAX);
    return 0;
}

static int map_object(uint32_t vm, const struct xe_bind_operation *request)
{
    struct binding object;
    if (gem_pin(request->handle, 0, &object))
        return -ENOENT;
    if (request->offset > object.size || request->size > object.size - request->offset) {
        gem_unpin(&object);
        return -EINVAL;
    }
    add(vm, (struct binding){request->handle, request->address, request->size,
                             object.memory + request->offset});
    return 0;
}

static int apply(uint32_t vm, const struct xe_bind_operation *request)
{
    if (request->operation == XE_BIND_PREFETCH)
        return 0;
    if (request->operation > XE_BIND_MAP_USER)
        return -EINVAL;
    unmap(vm, request->address, request->address + request->size);
    if (request->operation == XE_BIND_MAP_USER)
        add(vm, (struct binding){0, request->address, request->size, USER_PTR(request->offset)});
    return request->operation == XE_BIND_MAP ? map_object(vm, request) : 0;
}

/* Takes effect at once, so the fences are signalled before it returns. */
int xe_vm_bind(const struct xe_vm_bind *request)
{
    const struct xe_bind_operation *operations =
        request->count == 1 ? &request->only : USER_PTR(request->operations);
    const struct xe_sync *syncs = USER_PTR(request->syncs);
    for (uint32_t i = 0; i < request->count; i++) {
        int error = apply(request->vm, &operations[i]);
        if (error)
            return error;
    }
    for (uint32_t i = 0; i < request->sync_count; i++)
        if (syncs[i].type == XE_SYNC_USER_FENCE)
            __atomic_store_n((uint64_t *)USER_PTR(syncs[i].address), syncs[i].value,
                             __ATOMIC_SEQ_CST);
    return 0;
}

/* Translates a GPU address; NULL unless one mapping covers the whole range. */
void *xe_vm_memory(uint32_t vm, uint64_t address, size_t size)
{
    void *memory = NULL;
    for (const struct mapping *mapping = mappings; mapping && !memory; mapping = mapping->next)
        if (mapping->vm == vm)
            memory = binding_memory(&mapping->binding, address, size);
    return memory;
}
