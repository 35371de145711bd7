/* What each kernel launch costs, and the ground truth that tests compare against.
 *
 * FAKE_I915_KERNELS is a comma-separated list of GROUPS:MICROSECONDS:ACTIVE:STALL[:JITTER]
 * rules. A launch takes the first rule whose GROUPS is its number of work-groups
 * or 0. ACTIVE and STALL are percentages of EU time. The duration varies evenly by up
 * to JITTER percent either way, in a sequence that FAKE_I915_SEED picks.
 * FAKE_I915_TRUTH names a file that gets one line of JSON per launch.
 */
#include "xe/xe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Readers take no lock, so they keep clear of the ring's next entries. */
#define READABLE_LAUNCHES (REMEMBERED_LAUNCHES - 4096)

struct profile {
    double microseconds, active_percent, stall_percent, jitter_percent;
};

static struct profile profile_for(uint64_t groups)
{
    for (const char *rule = getenv("FAKE_I915_KERNELS"); rule && *rule;) {
        struct profile profile = {0};
        uint64_t wanted;
        int used;
        if (sscanf(rule, "%" SCNu64 ":%lf:%lf:%lf%n:%lf%n", &wanted, &profile.microseconds,
                   &profile.active_percent, &profile.stall_percent, &used,
                   &profile.jitter_percent, &used) < 4 ||
            (rule[used] && rule[used] != ',') || !(profile.microseconds >= 0) ||
            !(profile.jitter_percent >= 0 && profile.jitter_percent <= 100))
            fatal("bad FAKE_I915_KERNELS rule: %s", rule);
        if (wanted == groups || wanted == 0)
            return profile;
        rule += used + (rule[used] == ',');
    }
    return (struct profile){.microseconds = 200, .active_percent = 10, .stall_percent = 40};
}

static uint64_t draw_duration_ns(const struct profile *profile)
{
    static struct drand48_data generator;
    static bool seeded;
    double uniform = 0.5;
    if (!seeded)
        srand48_r(env_number("FAKE_I915_SEED", 1), &generator), seeded = true;
    if (profile->jitter_percent)
        drand48_r(&generator, &uniform);
    return profile->microseconds * 1000 * (1 + (2 * uniform - 1) * profile->jitter_percent / 100);
}

/* Only the process whose turn it is appends, so the lines of a shared log are in order. */
static void log_truth(const struct launch *launch, uint32_t context_id, uint64_t groups)
{
    static FILE *log;
    const char *path = getenv("FAKE_I915_TRUTH");
    if (!path)
        return;
    if (!log && !(log = fopen(path, "ae")))
        fatal("cannot write %s", path);
    fprintf(log,
            "{\"pid\": %d, \"gpu\": %d, \"context\": %u, \"groups\": %" PRIu64
            ", \"start_ns\": %" PRIu64
            ", \"end_ns\": %" PRIu64 ", \"start_ticks\": %" PRIu64 ", \"end_ticks\": %" PRIu64
            ", \"active\": %g, \"stall\": %g",
            getpid(), GPU, context_id, groups, launch->start_ns, launch->end_ns,
            ticks_at(launch->start_ns), ticks_at(launch->end_ns), launch->active_percent,
            launch->stall_percent);
    xe_hot_spots_print(log, &launch->hot_spots);
    fputs("}\n", log);
    fflush(log);
}

static struct launch *launch_number(uint64_t index)
{
    return &shared()->launches[index % REMEMBERED_LAUNCHES];
}

/* Records a launch and returns its duration. It must be this process's turn. */
uint64_t workload_dispatch(uint32_t context_id, uint64_t start_ns, uint64_t groups,
                           uint64_t threads, const struct hot_spots *hot_spots)
{
    struct shared *device = shared();
    struct profile profile = profile_for(groups);
    struct launch launch = {
        .start_ns = start_ns,
        .end_ns = start_ns + draw_duration_ns(&profile),
        .threads = threads,
        .active_percent = profile.active_percent,
        .stall_percent = profile.stall_percent,
        .before = workload_activity_until(start_ns),
        .hot_spots = *hot_spots,
    };
    *launch_number(device->launch_count) = launch;
    device->launch_count++;
    device->busy_ns = launch.end_ns;
    log_truth(&launch, context_id, groups);
    return launch.end_ns - start_ns;
}

/* When the last recorded launch ends, even if its process has died. */
uint64_t workload_end(void)
{
    uint64_t count = shared()->launch_count;
    return count ? launch_number(count - 1)->end_ns : 0;
}

/* Running totals over every launch up to the given moment. */
struct activity workload_activity_until(uint64_t ns)
{
    uint64_t limit = shared()->launch_count;
    uint64_t oldest = limit > READABLE_LAUNCHES ? limit - READABLE_LAUNCHES : 0, started = oldest;
    while (started < limit) {
        uint64_t middle = (started + limit) / 2;
        if (launch_number(middle)->start_ns <= ns)
            started = middle + 1;
        else
            limit = middle;
    }
    if (started == oldest)
        return oldest ? launch_number(oldest)->before : (struct activity){0};

    const struct launch *last = launch_number(started - 1);
    double elapsed = (ns < last->end_ns ? ns : last->end_ns) - last->start_ns;
    struct activity total = last->before;
    total.busy_ns += elapsed;
    total.active_ns += elapsed * last->active_percent / 100;
    total.stall_ns += elapsed * last->stall_percent / 100;
    total.threads += last->threads;
    return total;
}
