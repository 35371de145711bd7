/* The libc entry points that LD_PRELOAD replaces. Anything that does not
 * concern the simulated device goes to libc unchanged.
 */
#include "i915/i915.h"
#include "xe/xe.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* libc's own definition of a function that this file replaces. */
#define LIBC(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *next;                                                             \
        next ? next : (next = dlsym(RTLD_NEXT, #name));                                            \
    })

#define REDIRECT(path) sysfs_redirect(path, (char[PATH_MAX]){0})

/* Runs a driver call under the lock and converts its result to libc's convention. */
#define SYSTEM_CALL(call)                                                                          \
    ({                                                                                             \
        pthread_mutex_lock(&device_lock);                                                          \
        long result = (call);                                                                      \
        pthread_mutex_unlock(&device_lock);                                                        \
        result < 0 ? (errno = -result, -1) : result;                                               \
    })

static int disguise_node(int result, struct stat *info)
{
    unsigned minor = RENDER_MINOR;
    if (result == 0 && (sysfs_is_node(info->st_dev, info->st_ino, &minor) ||
                        gem_is_device(info->st_dev, info->st_ino))) {
        info->st_mode = S_IFCHR | 0666;
        info->st_rdev = makedev(DRM_CHAR_MAJOR, minor);
        info->st_size = 0;
    }
    return result;
}

static int open_path(const char *path, int flags, mode_t mode)
{
    char buffer[PATH_MAX];
    const char *actual = sysfs_redirect(path, buffer);
    struct stat info;
    unsigned minor;
    if (actual != path && LIBC(stat)(actual, &info) == 0 &&
        sysfs_is_node(info.st_dev, info.st_ino, &minor))
        return SYSTEM_CALL(gem_open_device());
    return LIBC(open)(actual, flags, mode);
}

EXPORT int open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(args, mode_t) : 0;
    va_end(args);
    return open_path(path, flags, mode);
}

EXPORT int __open_2(const char *path, int flags)
{
    return open_path(path, flags, 0);
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    return LIBC(fopen)(REDIRECT(path), mode);
}

EXPORT DIR *opendir(const char *path)
{
    return LIBC(opendir)(REDIRECT(path));
}

EXPORT int access(const char *path, int mode)
{
    return LIBC(access)(REDIRECT(path), mode);
}

EXPORT ssize_t readlink(const char *path, char *target, size_t size)
{
    struct stat info; /* Sysman finds its device's files from a descriptor's link */
    if (!strncmp(path, "/proc/", 6) && !LIBC(stat)(path, &info) && gem_is_device(info.st_dev, info.st_ino))
        return stpncpy(target, sysfs_render_node(), size) - target;
    return LIBC(readlink)(REDIRECT(path), target, size);
}

EXPORT char *realpath(const char *path, char *resolved)
{
    char buffer[PATH_MAX];
    const char *actual = sysfs_redirect(path, buffer);
    resolved = LIBC(realpath)(actual, resolved);
    if (actual != path)
        sysfs_unredirect(resolved);
    return resolved;
}

EXPORT char *__realpath_chk(const char *path, char *resolved, size_t size)
{
    (void)size;
    return realpath(path, resolved);
}

EXPORT int stat(const char *path, struct stat *info)
{
    return disguise_node(LIBC(stat)(REDIRECT(path), info), info);
}

EXPORT int lstat(const char *path, struct stat *info)
{
    return disguise_node(LIBC(lstat)(REDIRECT(path), info), info);
}

EXPORT int fstat(int fd, struct stat *info)
{
    return disguise_node(LIBC(fstat)(fd, info), info);
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list args;
    va_start(args, request);
    void *arg = va_arg(args, void *);
    va_end(args);

    struct stat info;
    struct xe_stream *stream = xe_stream_find(fd);
    if (stream)
        return SYSTEM_CALL(xe_stream_ioctl(stream, (uint32_t)request, arg));
    if (oa_is_stream(fd))
        return SYSTEM_CALL(oa_stream_ioctl((uint32_t)request));
    if (_IOC_TYPE(request) == DRM_IOCTL_BASE && LIBC(fstat)(fd, &info) == 0 &&
        gem_is_device(info.st_dev, info.st_ino))
        return SYSTEM_CALL(device_ioctl((uint32_t)request, arg));
    return LIBC(ioctl)(fd, request, arg);
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    struct xe_stream *stream = xe_stream_find(fd);
    if (stream)
        return SYSTEM_CALL(xe_stream_read(stream, buffer, size));
    if (oa_is_stream(fd))
        return SYSTEM_CALL(oa_stream_read(buffer, size));
    return LIBC(read)(fd, buffer, size);
}

EXPORT int close(int fd)
{
    struct xe_stream *stream = xe_stream_find(fd);
    if (stream)
        (void)SYSTEM_CALL((xe_stream_closed(stream), 0));
    if (oa_is_stream(fd))
        (void)SYSTEM_CALL((oa_stream_closed(), 0));
    return LIBC(close)(fd);
}

/* On 64-bit Linux the large-file variants are the same functions. */
#define SAME_AS(alias, name) __asm__(".globl " #alias "\n.set " #alias ", " #name)
SAME_AS(open64, open);
SAME_AS(__open64_2, __open_2);
SAME_AS(fopen64, fopen);
SAME_AS(stat64, stat);
SAME_AS(lstat64, lstat);
SAME_AS(fstat64, fstat);
