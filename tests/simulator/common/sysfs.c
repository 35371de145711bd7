/* A private directory tree that stands in for the device's part of /dev, /sys
 * and /proc. It is built on first use and removed when the process exits.
 */
#include "common/simulator.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define SECOND_SLOT "0000:00:03.0"
#if GPU
#define PCI_SLOT SECOND_SLOT
#define CARD "card1"
#define RENDER_NODE "renderD129"
#else
#define PCI_SLOT "0000:00:02.0"
#define CARD "card0"
#define RENDER_NODE "renderD128"
#endif
#define PCI_DIR "/sys/devices/pci0000:00/" PCI_SLOT
#define CARD_DIR PCI_DIR "/drm/" CARD
#define XE_FREQUENCY_DIR PCI_DIR "/tile0/gt0/freq0"

static const char *const redirected_prefixes[] = {
    "/sys/bus/pci/devices/" PCI_SLOT, PCI_DIR,
#if GPU
    "/dev/dri/" CARD, "/dev/dri/" RENDER_NODE, "/dev/dri/by-path/pci-" PCI_SLOT,
    "/sys/class/drm/" CARD, "/sys/class/drm/" RENDER_NODE, "/sys/dev/char/226:129",
#else
    "/dev/dri", "/proc/sys/dev/i915", "/proc/sys/dev/xe", "/sys/class/drm", "/sys/dev/char/226:",
#endif
};

static const struct {
    const char *name;
    unsigned minor;
    const char *by_path_suffix;
} nodes[] = {{CARD, GPU, "card"}, {RENDER_NODE, RENDER_MINOR, "render"}};

static pthread_once_t built = PTHREAD_ONCE_INIT;
static char root[256];
static pid_t owner;
static struct stat node_stats[COUNT(nodes)];

/* Returns the tree's version of a path, with its parent directories created.
 * The result lasts until the next call on this thread. */
__attribute__((format(printf, 1, 2))) static const char *place(const char *format, ...)
{
    static __thread char path[512];
    size_t root_length = strlen(strcpy(path, root));
    va_list args;
    va_start(args, format);
    vsnprintf(path + root_length, sizeof path - root_length, format, args);
    va_end(args);
    for (char *slash = path + root_length; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    return path;
}

__attribute__((format(printf, 2, 3))) static void put(const char *path, const char *format, ...)
{
    FILE *file = fopen(path, "w");
    if (!file)
        fatal("cannot write %s", path);
    va_list args;
    va_start(args, format);
    vfprintf(file, format, args);
    va_end(args);
    fclose(file);
}

__attribute__((format(printf, 2, 3))) static void link_to(const char *path, const char *format, ...)
{
    char target[256];
    va_list args;
    va_start(args, format);
    vsnprintf(target, sizeof target, format, args);
    va_end(args);
    if (symlink(target, path))
        fatal("cannot create %s", path);
}

static void add_pci_device(void)
{
    const char *driver = model()->uses_xe ? "xe" : "i915";
    put(place(PCI_DIR "/vendor"), "0x8086\n");
    put(place(PCI_DIR "/device"), "%#06x\n", model()->device_id);
    put(place(PCI_DIR "/revision"), "%#04x\n", model()->revision);
    put(place(PCI_DIR "/subsystem_vendor"), "0x8086\n");
    put(place(PCI_DIR "/subsystem_device"), "0x0000\n");
    put(place(PCI_DIR "/uevent"), "DRIVER=%s\nPCI_SLOT_NAME=" PCI_SLOT "\n", driver);
    place("/sys/bus/pci/drivers/%s/", driver);
    link_to(place(PCI_DIR "/driver"), "../../../bus/pci/drivers/%s", driver);
    link_to(place(PCI_DIR "/subsystem"), "../../../bus/pci");
    link_to(place("/sys/bus/pci/devices/" PCI_SLOT), "../../../devices/pci0000:00/" PCI_SLOT);
}

static void add_node(size_t index)
{
    const char *name = nodes[index].name;
    const char *node = place("/dev/dri/%s", name);
    put(node, "\n");
    stat(node, &node_stats[index]);
    link_to(place("/dev/dri/by-path/pci-" PCI_SLOT "-%s", nodes[index].by_path_suffix), "../%s",
            name);
    link_to(place(PCI_DIR "/drm/%s/device", name), "../../../" PCI_SLOT);
    link_to(place("/sys/class/drm/%s", name), "../../devices/pci0000:00/" PCI_SLOT "/drm/%s", name);
    link_to(place("/sys/dev/char/%d:%u", DRM_CHAR_MAJOR, nodes[index].minor),
            "../../devices/pci0000:00/" PCI_SLOT "/drm/%s", name);
}

/* Only so that directories list them. The second GPU's library answers for these paths. */
static void list_second_gpu(void)
{
    put(place("/dev/dri/by-path/pci-" SECOND_SLOT "-render"), "\n");
    put(place("/dev/dri/renderD129"), "\n");
    put(place("/sys/class/drm/renderD129"), "\n");
}

/* The test that names the file plants the microjoules in it. */
static void add_energy_counter(const char *file)
{
    put(place(PCI_DIR "/hwmon/hwmon0/name"), model()->uses_xe ? "xe\n" : "i915\n");
    link_to(place(PCI_DIR "/hwmon/hwmon0/energy1_input"), "%s", file);
}

static void add_i915_settings(bool paranoid)
{
    static const char *const full_speed[] = {"act", "cur", "max", "boost", "RP0"};
    static const char *const lowest_speed[] = {"min", "RPn"};
    for (size_t i = 0; i < COUNT(full_speed); i++)
        put(place(CARD_DIR "/gt_%s_freq_mhz", full_speed[i]), "%d\n", CORE_MHZ);
    for (size_t i = 0; i < COUNT(lowest_speed); i++)
        put(place(CARD_DIR "/gt_%s_freq_mhz", lowest_speed[i]), "100\n");
    put(place("/proc/sys/dev/i915/perf_stream_paranoid"), "%d\n", paranoid);
    put(place("/proc/sys/dev/i915/oa_max_sample_rate"), "100000\n");
}

static void add_xe_settings(bool paranoid)
{
    static const char *const full_speed[] = {"act", "cur", "max", "rp0"};
    static const char *const lowest_speed[] = {"min", "rpe", "rpn"};
    for (size_t i = 0; i < COUNT(full_speed); i++)
        put(place(XE_FREQUENCY_DIR "/%s_freq", full_speed[i]), "%d\n", CORE_MHZ);
    for (size_t i = 0; i < COUNT(lowest_speed); i++)
        put(place(XE_FREQUENCY_DIR "/%s_freq", lowest_speed[i]), "100\n");
    put(place("/proc/sys/dev/xe/observation_paranoid"), "%d\n", paranoid);
}

static void build(void)
{
    bool paranoid = env_number("FAKE_I915_PARANOID", 0);
    const char *parent = getenv("TMPDIR");

    snprintf(root, sizeof root, "%s/simulated-gpu-tree-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(root))
        fatal("cannot create %s", root);
    owner = getpid();
    flock(open(root, O_RDONLY | O_CLOEXEC), LOCK_SH); /* tells `run` not to sweep the tree away */

    add_pci_device();
    for (size_t i = 0; i < COUNT(nodes); i++)
        add_node(i);
    place(CARD_DIR "/metrics/");
    if (!GPU && env_number("FAKE_I915_GPUS", 1) > 1)
        list_second_gpu();
    if (getenv("FAKE_I915_ENERGY"))
        add_energy_counter(getenv("FAKE_I915_ENERGY"));
    if (model()->uses_xe)
        add_xe_settings(paranoid);
    else
        add_i915_settings(paranoid);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

__attribute__((destructor)) static void clean_up(void)
{
    if (owner == getpid())
        remove_tree(root);
}

/* `buffer` holds PATH_MAX bytes. Paths that are not ours come back unchanged. */
const char *sysfs_redirect(const char *path, char *buffer)
{
    for (size_t i = 0; path && i < COUNT(redirected_prefixes); i++) {
        if (strncmp(path, redirected_prefixes[i], strlen(redirected_prefixes[i])))
            continue;
        pthread_once(&built, build);
        snprintf(buffer, PATH_MAX, "%s%s", root, path);
        trace("path %s", path);
        return buffer;
    }
    return path;
}

const char *sysfs_render_node(void)
{
    return "/dev/dri/" RENDER_NODE;
}

void sysfs_unredirect(char *path)
{
    size_t length = strlen(root);
    if (path && length && !strncmp(path, root, length))
        memmove(path, path + length, strlen(path + length) + 1);
}

bool sysfs_is_node(dev_t device, ino_t inode, unsigned *minor)
{
    for (size_t i = 0; i < COUNT(nodes); i++) {
        if (inode && node_stats[i].st_ino == inode && node_stats[i].st_dev == device) {
            *minor = nodes[i].minor;
            return true;
        }
    }
    return false;
}

void sysfs_add_metric_set(const char *uuid, int id)
{
    put(place(CARD_DIR "/metrics/%s/id", uuid), "%d\n", id);
}

void sysfs_remove_metric_set(const char *uuid)
{
    remove_tree(place(CARD_DIR "/metrics/%s", uuid));
}
