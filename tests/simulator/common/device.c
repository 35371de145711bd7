/* Entry point for ioctls on the device node. */
#include "i915/i915.h"
#include "xe/xe.h"

#include <string.h>

pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;

static void copy_text(char *destination, __kernel_size_t *length, const char *text)
{
    size_t needed = strlen(text);
    if (destination)
        memcpy(destination, text, *length < needed ? *length : needed);
    *length = needed;
}

static int get_version(struct drm_version *version)
{
    version->version_major = 1;
    version->version_minor = model()->uses_xe ? 1 : 6;
    version->version_patchlevel = 0;
    copy_text(version->name, &version->name_len, model()->uses_xe ? "xe" : "i915");
    copy_text(version->date, &version->date_len, "0");
    copy_text(version->desc, &version->desc_len, "Simulated Intel GPU");
    return 0;
}

int device_ioctl(unsigned long request, void *arg)
{
    int result = request == DRM_IOCTL_VERSION ? get_version(arg)
                 : model()->uses_xe           ? xe_ioctl(request, arg)
                                              : i915_ioctl(request, arg);
    trace("ioctl %#lx -> %d", request, result);
    return result;
}
