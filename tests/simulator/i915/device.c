/* Entry point for the i915 driver's ioctls, and those that describe the device or submit work. */
#include "i915/i915.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int get_param(struct drm_i915_getparam *request)
{
    int subslices = model()->subslices;
    const struct {
        int param, value;
    } params[] = {
        {I915_PARAM_CHIPSET_ID, model()->device_id},
        {I915_PARAM_REVISION, model()->revision},
        {I915_PARAM_EU_TOTAL, subslices * model()->eus_per_subslice},
        {I915_PARAM_SUBSLICE_TOTAL, subslices},
        {I915_PARAM_SLICE_MASK, 1},
        {I915_PARAM_SUBSLICE_MASK, (1 << subslices) - 1},
        {I915_PARAM_CS_TIMESTAMP_FREQUENCY, TIMESTAMP_HZ},
        {57 /* OA timestamp frequency */, TIMESTAMP_HZ * model()->oa_ticks_per_tick},
        {I915_PARAM_HAS_EXEC_SOFTPIN, 1},
        {I915_PARAM_HAS_POOLED_EU, 0},
        {I915_PARAM_HAS_SCHEDULER, I915_SCHEDULER_CAP_ENABLED | I915_SCHEDULER_CAP_PRIORITY |
                                       I915_SCHEDULER_CAP_PREEMPTION},
        {I915_PARAM_MMAP_GTT_VERSION, 4},
        {I915_PARAM_PERF_REVISION, 5},
    };
    for (size_t i = 0; i < COUNT(params); i++) {
        if (params[i].param == request->param) {
            *request->value = params[i].value;
            return 0;
        }
    }
    trace("unknown parameter %d", request->param);
    return -EINVAL;
}

static size_t describe_topology(struct drm_i915_query_topology_info *info)
{
    int subslices = model()->subslices, eu_mask_bytes = model()->eus_per_subslice / 8;
    *info = (struct drm_i915_query_topology_info){
        .max_slices = 1,
        .max_subslices = subslices,
        .max_eus_per_subslice = model()->eus_per_subslice,
        .subslice_offset = 1,
        .subslice_stride = 1,
        .eu_offset = 2,
        .eu_stride = eu_mask_bytes,
    };
    info->data[0] = 1;
    info->data[info->subslice_offset] = (1 << subslices) - 1;
    memset(info->data + info->eu_offset, 0xff, subslices * eu_mask_bytes);
    return sizeof *info + info->eu_offset + subslices * eu_mask_bytes;
}

static size_t describe_engines(struct drm_i915_query_engine_info *info)
{
    info->num_engines = model()->has_compute_engine ? 3 : 2;
    info->engines[0].engine.engine_class = I915_ENGINE_CLASS_RENDER;
    info->engines[1].engine.engine_class = I915_ENGINE_CLASS_COPY;
    info->engines[2].engine.engine_class = I915_ENGINE_CLASS_COMPUTE;
    return sizeof *info + info->num_engines * sizeof info->engines[0];
}

static size_t describe_memory(struct drm_i915_query_memory_regions *info)
{
    info->num_regions = 1;
    info->regions[0].region.memory_class = I915_MEMORY_CLASS_SYSTEM;
    info->regions[0].probed_size = info->regions[0].unallocated_size = 8ull << 30;
    return sizeof *info + sizeof info->regions[0];
}

/* Returns what belongs in the item's length field. */
static int answer_query(const struct drm_i915_query_item *item)
{
    uint64_t storage[64] = {0};
    void *answer = storage;
    int size;
    switch (item->query_id) {
    case DRM_I915_QUERY_GEOMETRY_SUBSLICES:
    case DRM_I915_QUERY_TOPOLOGY_INFO: size = describe_topology(answer); break;
    case DRM_I915_QUERY_ENGINE_INFO: size = describe_engines(answer); break;
    case DRM_I915_QUERY_MEMORY_REGIONS: size = describe_memory(answer); break;
    default: trace("unknown query %#llx", item->query_id); return -EINVAL;
    }
    if (item->length == 0)
        return size;
    if (item->length < size)
        return -EINVAL;
    memcpy(USER_PTR(item->data_ptr), answer, size);
    return size;
}

static int query(struct drm_i915_query *request)
{
    struct drm_i915_query_item *items = USER_PTR(request->items_ptr);
    for (uint32_t i = 0; i < request->num_items; i++)
        items[i].length = answer_query(&items[i]);
    return 0;
}

static int get_context_param(struct drm_i915_gem_context_param *request)
{
    switch (request->param) {
    case I915_CONTEXT_PARAM_GTT_SIZE: request->value = 1ull << 48; return 0;
    case I915_CONTEXT_PARAM_PERSISTENCE:
    case I915_CONTEXT_PARAM_VM: request->value = 1; return 0;
    default: return -EINVAL;
    }
}

static int read_register(struct drm_i915_reg_read *request)
{
    if ((request->offset & ~I915_REG_READ_8B_WA) != REG_TIMESTAMP)
        return -EINVAL;
    request->val = timestamp_at(now_ns());
    return 0;
}

static int submit(const struct drm_i915_gem_execbuffer2 *request)
{
    const struct drm_i915_gem_exec_object2 *objects = USER_PTR(request->buffers_ptr);
    uint32_t count = request->buffer_count;
    if (!count)
        return -ENOENT;

    struct batch *batch = calloc(1, sizeof *batch + count * sizeof batch->bindings[0]);
    if (!batch)
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++, batch->binding_count++) {
        if (gem_pin(objects[i].handle, objects[i].offset, &batch->bindings[i])) {
            batch_free(batch);
            return -ENOENT;
        }
    }
    uint32_t commands = request->flags & I915_EXEC_BATCH_FIRST ? 0 : count - 1;
    batch->address = batch->bindings[commands].gpu_address + request->batch_start_offset;
    return engine_enqueue(i915_execbuffer2_get_context_id(*request), batch);
}

int i915_ioctl(unsigned long request, void *arg)
{
    static uint32_t last_vm_id;
    switch (request) {
    case DRM_IOCTL_I915_GETPARAM: return get_param(arg);
    case DRM_IOCTL_I915_QUERY: return query(arg);
    case DRM_IOCTL_I915_REG_READ: return read_register(arg);
    case DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM: return get_context_param(arg);
    case DRM_IOCTL_I915_GEM_CONTEXT_CREATE_EXT:
        ((struct drm_i915_gem_context_create_ext *)arg)->ctx_id = engine_create_context(0);
        return 0;
    case DRM_IOCTL_I915_GEM_VM_CREATE:
        ((struct drm_i915_gem_vm_control *)arg)->vm_id = ++last_vm_id;
        return 0;
    case DRM_IOCTL_I915_GEM_CONTEXT_SETPARAM:
    case DRM_IOCTL_I915_GEM_CONTEXT_DESTROY:
    case DRM_IOCTL_I915_GEM_VM_DESTROY:
    case DRM_IOCTL_I915_GET_RESET_STATS: return 0;
    case DRM_IOCTL_I915_GEM_EXECBUFFER2:
    case DRM_IOCTL_I915_GEM_EXECBUFFER2_WR: return submit(arg);
    case DRM_IOCTL_I915_PERF_OPEN:
    case DRM_IOCTL_I915_PERF_ADD_CONFIG:
    case DRM_IOCTL_I915_PERF_REMOVE_CONFIG: return oa_ioctl(request, arg);
    default: return gem_ioctl(request, arg);
    }
}
