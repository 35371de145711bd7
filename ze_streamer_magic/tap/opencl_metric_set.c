/* Chooses what OpenCL's queries count, for which OpenCL itself has no call.
 *
 * Metrics Discovery stores the set in the kernel driver, where OpenCL's driver looks at each launch.
 */
#include "opencl.h"

#include "metrics_discovery.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STORED_SET_NAME "2f01b241-7014-42a7-9eb6-a925cad3daba"
enum { FIRST_RENDER_MINOR = 128 };

#define METHOD(object, method, type) ((type)(*(void ***)(object))[method])

static const void *describe(void *object)
{
    return METHOD(object, DESCRIBE, const void *(*)(void *))(object);
}

static void *child(void *object, uint32_t index)
{
    return METHOD(object, GET_CHILD, void *(*)(void *, uint32_t))(object, index);
}

static uint32_t child_count(void *root_or_device)
{
    return ((const struct parent_description *)describe(root_or_device))->child_count;
}

static void *find_adapter(uint32_t render_minor)
{
    void *library = dlopen("libigdmd.so.1", RTLD_LAZY) ?: dlopen("libmd.so.1", RTLD_LAZY);
    int (*open_root)(void **) = library ? tap_symbol(library, "OpenAdapterGroup") : NULL;
    void *root = NULL;
    if (open_root)
        open_root(&root);
    for (uint32_t i = 0; root && i < child_count(root); i++) {
        const struct adapter_description *adapter = describe(child(root, i));
        if (adapter->minor == render_minor - FIRST_RENDER_MINOR || adapter->minor == render_minor)
            return child(root, i);
    }
    return NULL;
}

static void *find_set(void *device, const char *name)
{
    for (uint32_t i = 0; i < child_count(device); i++) {
        const struct unit_description *unit = describe(child(device, i));
        for (uint32_t j = 0; !strcmp(unit->name, "OA") && j < unit->set_count; j++) {
            const struct set_description *set = describe(child(child(device, i), j));
            if (set->uses & FOR_QUERIES && !strcmp(set->name, name))
                return child(child(device, i), j);
        }
    }
    return NULL;
}

bool opencl_has_metric_set(const struct tap_query_device *gpu)
{
    char path[sizeof gpu->sets_folder + sizeof "/" STORED_SET_NAME];
    snprintf(path, sizeof path, "%s/" STORED_SET_NAME, gpu->sets_folder);
    return !access(path, F_OK);
}

const char *opencl_store_metric_set(const struct tap_query_device *gpu)
{
    void *adapter = find_adapter(gpu->render_minor), *device = NULL;
    if (!adapter)
        return "unset";
    /* Each tile has a set of its own, and nothing tells which one the driver would look for. */
    if (((const struct adapter_description *)describe(adapter))->tile_count > 1)
        return "tiles";
    /* The device stays open, because closing it would remove the set. */
    METHOD(adapter, OPEN_DEVICE, int (*)(void *, void **))(adapter, &device);
    void *set = device ? find_set(device, gpu->group) : NULL;
    if (!set || METHOD(set, ACTIVATE, int (*)(void *))(set))
        return "unset";
    METHOD(set, DEACTIVATE, int (*)(void *))(set); /* gives up a lock, and leaves the set */
    return opencl_has_metric_set(gpu) ? NULL : "unset";
}
