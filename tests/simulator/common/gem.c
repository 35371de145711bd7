/* Buffer objects.
 *
 * The device's file descriptor is a sparse memfd in which each driver-allocated
 * object owns a range, so a client's mmap() of the device needs no interception.
 */
#include "common/simulator.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define BACKING_SIZE (1ull << 44)
#define PAGE_BYTES 4096ull

struct object {
    uint8_t *memory; /* NULL marks a free handle */
    uint64_t size;
    uint64_t file_offset; /* 0 when the memory is the client's own */
    unsigned pins;
    bool closed;
};

static int backing_fd = -1;
static struct stat backing_stat;
static uint64_t next_file_offset = PAGE_BYTES;
static struct object *objects;
static uint32_t object_count;

int gem_open_device(void)
{
    if (backing_fd < 0) {
        backing_fd = memfd_create("simulated-gpu", MFD_CLOEXEC);
        if (backing_fd < 0 || ftruncate(backing_fd, BACKING_SIZE) ||
            fstat(backing_fd, &backing_stat))
            fatal("cannot create the device's backing file");
    }
    int fd = fcntl(backing_fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

bool gem_is_device(dev_t device, ino_t inode)
{
    return inode && inode == backing_stat.st_ino && device == backing_stat.st_dev;
}

static struct object *find(uint32_t handle)
{
    if (handle == 0 || handle > object_count)
        return NULL;
    struct object *object = &objects[handle - 1];
    return object->memory && !object->closed ? object : NULL;
}

static uint32_t add(struct object object)
{
    uint32_t index = 0;
    while (index < object_count && objects[index].memory)
        index++;
    if (index == object_count && !(objects = reallocarray(objects, ++object_count, sizeof object)))
        fatal("out of memory");
    objects[index] = object;
    return index + 1;
}

static void release_if_unused(struct object *object)
{
    if (!object->closed || object->pins)
        return;
    if (object->file_offset) {
        munmap(object->memory, object->size);
        fallocate(backing_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, object->file_offset,
                  object->size);
    }
    *object = (struct object){0};
}

int gem_create(__u64 *size, __u32 *handle)
{
    *size = (*size + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);
    void *memory =
        mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, backing_fd, next_file_offset);
    if (memory == MAP_FAILED)
        return -errno;
    *handle = add((struct object){.memory = memory, .size = *size, .file_offset = next_file_offset});
    next_file_offset += *size;
    return 0;
}

static int wrap_user_memory(struct drm_i915_gem_userptr *request)
{
    if (!request->user_ptr || (request->user_ptr | request->user_size) % PAGE_BYTES)
        return -EINVAL;
    request->handle =
        add((struct object){.memory = USER_PTR(request->user_ptr), .size = request->user_size});
    return 0;
}

int gem_mmap_offset(uint32_t handle, __u64 *offset)
{
    struct object *object = find(handle);
    if (!object)
        return -ENOENT;
    *offset = object->file_offset;
    return object->file_offset ? 0 : -ENODEV;
}

static int close_handle(struct drm_gem_close *request)
{
    struct object *object = find(request->handle);
    if (!object)
        return -EINVAL;
    object->closed = true;
    release_if_unused(object);
    return 0;
}

static int wait_until_idle(struct drm_i915_gem_wait *request)
{
    uint64_t deadline = request->timeout_ns < 0 ? UINT64_MAX : now_ns() + request->timeout_ns;
    if (!find(request->bo_handle))
        return -ENOENT;
    while (objects[request->bo_handle - 1].pins)
        if (!engine_wait_for_progress(deadline))
            return -ETIME;
    return 0;
}

/* Shares memory with the other GPU, within one process: the file has its size, and its address. */
static int export_object(struct drm_prime_handle *request)
{
    struct object *object = find(request->handle);
    if (!object)
        return -ENOENT;
    request->fd = memfd_create("simulated-dma-buf", MFD_CLOEXEC);
    if (ftruncate(request->fd, object->size) || pwrite(request->fd, object, sizeof *object, 0) < 0)
        return -errno;
    return 0;
}

static int import_object(struct drm_prime_handle *request)
{
    struct object theirs;
    if (pread(request->fd, &theirs, sizeof theirs, 0) != sizeof theirs)
        return -EINVAL;
    request->handle = add((struct object){.memory = theirs.memory, .size = theirs.size});
    return 0;
}

int gem_ioctl(unsigned long request, void *arg)
{
    struct drm_i915_gem_create *plain = arg;
    struct drm_i915_gem_create_ext *extended = arg;
    struct drm_i915_gem_mmap_offset *mapping = arg;
    switch (request) {
    case DRM_IOCTL_I915_GEM_CREATE: return gem_create(&plain->size, &plain->handle);
    case DRM_IOCTL_I915_GEM_CREATE_EXT: return gem_create(&extended->size, &extended->handle);
    case DRM_IOCTL_I915_GEM_USERPTR: return wrap_user_memory(arg);
    case DRM_IOCTL_I915_GEM_MMAP_OFFSET: return gem_mmap_offset(mapping->handle, &mapping->offset);
    case DRM_IOCTL_I915_GEM_WAIT: return wait_until_idle(arg);
    case DRM_IOCTL_PRIME_HANDLE_TO_FD: return export_object(arg);
    case DRM_IOCTL_PRIME_FD_TO_HANDLE: return import_object(arg);
    case DRM_IOCTL_GEM_CLOSE: return close_handle(arg);
    case DRM_IOCTL_I915_GEM_SET_DOMAIN:
    case DRM_IOCTL_I915_GEM_SET_TILING:
    case DRM_IOCTL_I915_GEM_GET_TILING: return 0;
    default: return -EINVAL;
    }
}

int gem_pin(uint32_t handle, uint64_t gpu_address, struct binding *binding)
{
    struct object *object = find(handle);
    if (!object)
        return -ENOENT;
    object->pins++;
    *binding =
        (struct binding){handle, gpu_address & GPU_ADDRESS_MASK, object->size, object->memory};
    return 0;
}

/* Works even after the client has closed the handle. */
void gem_pin_again(const struct binding *binding)
{
    objects[binding->handle - 1].pins++;
}

void gem_unpin(const struct binding *binding)
{
    struct object *object = &objects[binding->handle - 1];
    object->pins--;
    release_if_unused(object);
}

/* NULL unless the binding covers the whole range. */
void *binding_memory(const struct binding *binding, uint64_t address, size_t size)
{
    uint64_t offset = address - binding->gpu_address;
    bool covered = offset < binding->size && size <= binding->size - offset;
    return covered ? binding->memory + offset : NULL;
}
