/* Reads the clocks of a CPU runtime's worker threads, from the first launch on the CPU onwards.
 * This cannot be left to a sampler process, which would see them move only at the scheduler's tick.
 */
#include "opencl.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* Doubling the period after so many readings bounds the memory that a long run takes. */
enum { READINGS_AT_ONE_PERIOD = 1 << 20, READINGS_PER_CENSUS = 256, DESCRIPTOR_WORDS = 256 };

struct worker {
    uint32_t thread;
    int64_t counted_ns, waited_ns; /* -1 until they are first read */
};

static struct worker *workers; /* the sampling thread's own */
static size_t worker_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all that follows */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Atomic enum { OFF, STARTING, ON } state;
static pthread_t sampler;
static struct opencl_cpu_reading reading;
static struct cpu_helper *helpers;

/* Adds the time that the thread has run since the last call. */
static void count(uint32_t thread, int64_t *counted_ns)
{
    struct timespec used;
    if (clock_gettime(~thread << 3 | 6, &used)) /* as pthread_getcpuclockid makes the id */
        return;
    int64_t used_ns = used.tv_sec * 1000000000ll + used.tv_nsec;
    if (*counted_ns >= 0 && used_ns > *counted_ns)
        reading.used_ns += used_ns - *counted_ns;
    *counted_ns = used_ns;
}

static void count_waiting(struct worker *worker)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%u/schedstat", worker->thread);
    FILE *file = fopen(path, "re");
    long long waited_ns;
    if (!file)
        return;
    if (fscanf(file, "%*u %lld", &waited_ns) == 1) {
        reading.waited_ns += worker->waited_ns < 0 ? 0 : waited_ns - worker->waited_ns;
        worker->waited_ns = waited_ns;
    }
    fclose(file);
}

/* Workers have no names, and may be older than the tap. What marks them is the library of their
 * start routine, which glibc keeps in each thread's descriptor, a fixed way past the head of its
 * robust list. Returns NULL where that cannot be read.
 */
static void *descriptor_word(uint32_t thread, size_t position)
{
    void **head = NULL, *value = NULL;
    size_t size;
    if (syscall(SYS_get_robust_list, thread, &head, &size) || !head)
        return NULL;
    /* Unlike a plain read, this is safe if the thread has just ended. */
    struct iovec ours = {&value, sizeof value}, theirs = {head + position, sizeof value};
    return process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) < 0 ? NULL : value;
}

static bool is_worker(void *routine)
{
    Dl_info place;
    if (!routine || !dladdr(routine, &place))
        return false;
    const char *name = strrchr(place.dli_fname, '/') ?: place.dli_fname;
    return strstr(name, "pocl") || strstr(name, "libtbb") || strstr(name, "intelocl");
}

/* Called without the lock, since dladdr waits for whoever is loading a library. */
static void find_workers(DIR *threads, size_t routine_at, bool are_new)
{
    struct worker *found = NULL;
    size_t found_count = 0;
    rewinddir(threads);
    for (struct dirent *entry; (entry = readdir(threads));) {
        struct worker worker = {atoi(entry->d_name), are_new ? 0 : -1, are_new ? 0 : -1}, *grown;
        if (!worker.thread || !is_worker(descriptor_word(worker.thread, routine_at)))
            continue;
        for (size_t i = 0; i < worker_count; i++)
            worker = workers[i].thread == worker.thread ? workers[i] : worker;
        count_waiting(&worker);
        if ((grown = realloc(found, (found_count + 1) * sizeof *found)))
            (found = grown)[found_count++] = worker;
    }
    free(workers);
    workers = found;
    worker_count = found_count;
}

static bool take_reading(int file)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < worker_count; i++)
        count(workers[i].thread, &workers[i].counted_ns);
    for (struct cpu_helper *helper = helpers; helper; helper = helper->next)
        count(helper->thread, &helper->counted_ns);
    reading.time_ns = tap_now_ns();
    struct opencl_cpu_reading copy = reading;
    pthread_mutex_unlock(&lock);
    return write(file, &copy, sizeof copy) == sizeof copy;
}

static void end_start(void)
{
    if (state == STARTING) {
        state = ON;
        pthread_cond_broadcast(&changed);
    }
}

/* False once sampling is to stop. */
static bool sleep_for(uint64_t period_ns)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + period_ns) / 1000000000;
    until.tv_nsec = (until.tv_nsec + period_ns) % 1000000000;
    pthread_mutex_lock(&lock);
    end_start();
    if (state == ON)
        pthread_cond_timedwait(&changed, &lock, &until);
    pthread_mutex_unlock(&lock);
    return state == ON;
}

static void sample_until_stopped(int file, DIR *threads, size_t routine_at)
{
    uint64_t period_ns = opencl_settings.cpu_period_ns;
    nlink_t links[2] = {0}; /* the folder has one for each thread */
    bool goes_on = true;
    for (uint64_t taken = 0;; taken++) {
        struct stat folder = {0};
        fstat(dirfd(threads), &folder);
        /* Twice after a change, since a thread is listed before it has a robust list. */
        bool has_changed = folder.st_nlink != links[0] || folder.st_nlink != links[1];
        if (has_changed || taken % READINGS_PER_CENSUS == 0 || !goes_on)
            find_workers(threads, routine_at, taken > 0);
        links[1] = links[0], links[0] = folder.st_nlink;
        if (!take_reading(file) || !goes_on)
            return;
        period_ns <<= taken && taken % READINGS_AT_ONE_PERIOD == 0;
        goes_on = sleep_for(period_ns);
    }
}

static void *sample(void *unused)
{
    size_t routine_at = 0;
    while (routine_at < DESCRIPTOR_WORDS && descriptor_word(opencl_thread(), routine_at) != sample)
        routine_at++;
    char path[sizeof opencl_settings.log.folder + NAME_MAX];
    snprintf(path, sizeof path, "%s/cpu-%d-%llu.clocks", opencl_settings.log.folder, getpid(),
             (unsigned long long)tap_now_ns());
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    DIR *threads = opendir("/proc/self/task");
    worker_count = 0;
    if (file >= 0 && threads && routine_at < DESCRIPTOR_WORDS)
        sample_until_stopped(file, threads, routine_at);
    if (file >= 0)
        close(file);
    if (threads)
        closedir(threads);
    pthread_mutex_lock(&lock);
    end_start();
    pthread_mutex_unlock(&lock);
    return unused;
}

/* Returns after the first reading, so that the first launch is covered. */
void opencl_sample_cpu(uint32_t cores)
{
    pthread_mutex_lock(&lock);
    if (state == OFF && opencl_settings.cpu_period_ns && opencl_is_tracing()) {
        reading = (struct opencl_cpu_reading){.cores = cores};
        state = tap_start_thread(&sampler, sample, NULL) ? STARTING : OFF;
        struct timespec until = {.tv_sec = time(NULL) + 2}; /* we may hold the linker's lock */
        while (state == STARTING && !pthread_cond_timedwait(&changed, &lock, &until))
            continue;
    }
    reading.cores = cores > reading.cores ? cores : reading.cores;
    pthread_mutex_unlock(&lock);
}

void opencl_stop_sampling_cpu(void)
{
    pthread_mutex_lock(&lock);
    bool was_on = state != OFF;
    state = OFF;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    if (was_on)
        pthread_join(sampler, NULL);
}

/* Intel's runtime has a thread that waits for kernels help to run them. */
void opencl_cpu_helper_joins(struct cpu_helper *helper)
{
    if (state != ON)
        return;
    pthread_mutex_lock(&lock);
    *helper = (struct cpu_helper){.next = helpers, .thread = opencl_thread(), .counted_ns = -1};
    for (const struct cpu_helper *other = helpers; other; other = other->next)
        helper->thread = other->thread == helper->thread ? 0 : helper->thread; /* a nested wait */
    if (helper->thread) {
        count(helper->thread, &helper->counted_ns);
        helpers = helper;
    }
    pthread_mutex_unlock(&lock);
}

void opencl_cpu_helper_leaves(struct cpu_helper *helper)
{
    if (!helper->thread)
        return;
    pthread_mutex_lock(&lock);
    count(helper->thread, &helper->counted_ns);
    struct cpu_helper **link = &helpers;
    while (*link && *link != helper)
        link = &(*link)->next;
    if (*link)
        *link = helper->next;
    pthread_mutex_unlock(&lock);
}

void opencl_forget_parents_cpu(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&changed, NULL);
    state = OFF;
    helpers = NULL;
    workers = NULL;
}
