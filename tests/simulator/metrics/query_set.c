/* The metric set that queries count. As with Intel's libraries, libigdmd stores it in the kernel
 * driver under a fixed name, and libigdml looks for it there and removes it.
 */
#include "xe/uapi.h"
#include "standin.h"

#include <i915_drm.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#define NAME "2f01b241-7014-42a7-9eb6-a925cad3daba"
#define ID_FILE(card) "/sys/class/drm/" card "/metrics/" NAME "/id"

uint64_t query_set_id(void)
{
    uint64_t id = 0;
    FILE *file = fopen(GPU ? ID_FILE("card1") : ID_FILE("card0"), "re");
    if (!file)
        return 0;
    bool is_read = fscanf(file, "%" SCNu64, &id) == 1;
    fclose(file);
    return is_read ? id : 0;
}

void query_set_remove(const struct gpu *gpu)
{
    uint64_t id = query_set_id();
    if (id && gpu->platform->is_xe2)
        xe_observe(gpu_descriptor(), XE_OBSERVATION_REMOVE_CONFIG, &id);
    else if (id)
        ioctl(gpu_descriptor(), DRM_IOCTL_I915_PERF_REMOVE_CONFIG, &id);
}

bool query_set_store(const struct gpu *gpu)
{
    struct xe_oa_config on_xe = {0};
    struct drm_i915_perf_oa_config on_i915 = {0};
    memcpy(on_xe.uuid, NAME, sizeof on_xe.uuid);
    memcpy(on_i915.uuid, NAME, sizeof on_i915.uuid);
    query_set_remove(gpu);
    if (gpu->platform->is_xe2)
        return xe_observe(gpu_descriptor(), XE_OBSERVATION_ADD_CONFIG, &on_xe) >= 0;
    return ioctl(gpu_descriptor(), DRM_IOCTL_I915_PERF_ADD_CONFIG, &on_i915) >= 0;
}
