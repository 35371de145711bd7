/* The xe driver's description of the device: one tile with one graphics unit (GT). */
#include "xe/xe.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#define SYSTEM_MEMORY_BYTES (8ull << 30)
#define SUBSLICES_PER_SLICE 4

struct answer {
    size_t size;
    uint8_t bytes[512];
};

#define APPEND(answer, type, ...) append(answer, &(type){__VA_ARGS__}, sizeof(type))

static void append(struct answer *answer, const void *data, size_t size)
{
    memcpy(answer->bytes + answer->size, data, size);
    answer->size += size;
}

/* Most lists start with a 32-bit count and as much padding. */
static void start_list(struct answer *answer, uint32_t count)
{
    APPEND(answer, uint64_t, count);
}

static uint64_t low_bits(unsigned count)
{
    return (1ull << count) - 1;
}

static void describe_engines(struct answer *answer)
{
    static const uint16_t classes[] = {XE_ENGINE_RENDER, XE_ENGINE_COPY, XE_ENGINE_COMPUTE};
    start_list(answer, COUNT(classes));
    for (size_t i = 0; i < COUNT(classes); i++)
        APPEND(answer, struct xe_engine_entry, .engine.class = classes[i]);
}

static void describe_memory(struct answer *answer)
{
    uint64_t vram = model()->vram_bytes;
    start_list(answer, vram ? 2 : 1);
    APPEND(answer, struct xe_memory_region, .class = XE_MEMORY_SYSTEM, .min_page_size = 4096,
           .total_size = SYSTEM_MEMORY_BYTES);
    if (vram)
        APPEND(answer, struct xe_memory_region, .class = XE_MEMORY_VRAM, .instance = 1,
               .min_page_size = 65536, .total_size = vram, .cpu_visible_size = vram);
}

static void describe_config(struct answer *answer)
{
    const struct model *gpu = model();
    start_list(answer, sizeof(struct xe_config) / sizeof(uint64_t));
    APPEND(answer, struct xe_config, .revision_and_device = gpu->revision << 16 | gpu->device_id,
           .flags = gpu->vram_bytes ? XE_CONFIG_HAS_VRAM : 0,
           .min_alignment = gpu->vram_bytes ? 65536 : 4096, .address_bits = 48, .max_priority = 1);
}

static void describe_gts(struct answer *answer)
{
    const struct model *gpu = model();
    start_list(answer, 1);
    APPEND(answer, struct xe_gt, .reference_clock = TIMESTAMP_HZ,
           .near_regions = gpu->vram_bytes ? 2 : 1, .far_regions = gpu->vram_bytes ? 1 : 0,
           .ip_major = gpu->ip_version.major, .ip_minor = gpu->ip_version.minor,
           .ip_revision = gpu->ip_version.revision);
}

/* The firmware's table of limits. Each entry is a key, a length in dwords and a value. */
static void describe_limits(struct answer *answer)
{
    enum { SLICES = 1, THREADS_PER_EU = 15, SAVE_AREA_MIB = 62, L3_BANK_KIB = 64 };
    enum { SUBSLICES = 70, EUS = 71, LOCAL_MEMORY_KIB = 73 };
    const struct model *gpu = model();
    const uint32_t table[][3] = {
        {SLICES, 1, gpu->subslices / SUBSLICES_PER_SLICE},
        {SUBSLICES, 1, gpu->subslices},
        {EUS, 1, gpu->eus_per_subslice},
        {THREADS_PER_EU, 1, gpu->threads_per_eu},
        {SAVE_AREA_MIB, 1, 64},
        {L3_BANK_KIB, 1, 1024},
        {LOCAL_MEMORY_KIB, 1, 128},
    };
    append(answer, table, sizeof table);
}

static void describe_topology(struct answer *answer)
{
    const struct {
        uint16_t type;
        unsigned count;
    } masks[] = {
        {XE_MASK_GEOMETRY, model()->subslices},
        {XE_MASK_COMPUTE, model()->subslices},
        {XE_MASK_L3_BANKS, 8},
        {XE_MASK_SIMD16_EUS, model()->eus_per_subslice},
    };
    for (size_t i = 0; i < COUNT(masks); i++)
        APPEND(answer, struct xe_topology_mask, .type = masks[i].type,
               .byte_count = sizeof(uint64_t), .mask = low_bits(masks[i].count));
}

/* The one query with an input: the engine, and the host clock to pair its counter with. */
static void read_clocks(struct answer *answer, const struct xe_query *request)
{
    struct xe_engine_cycles clocks = {0};
    if (request->size == sizeof clocks) {
        memcpy(&clocks, USER_PTR(request->data), sizeof clocks);
        uint64_t raw_ns = now_ns();
        struct timespec host = {0};
        clock_gettime(clocks.clock_id, &host);
        clocks.width = model()->timestamp_bits;
        clocks.cycles = timestamp_at(raw_ns);
        clocks.cpu_ns = clocks.clock_id == CLOCK_MONOTONIC_RAW
                            ? raw_ns
                            : host.tv_sec * NS_PER_SECOND + host.tv_nsec;
        clocks.cpu_delta_ns = now_ns() - raw_ns;
    }
    append(answer, &clocks, sizeof clocks);
}

static void describe_oa_units(struct answer *answer)
{
    APPEND(answer, uint64_t, 0); /* no extensions */
    start_list(answer, 1);
    APPEND(answer, struct xe_oa_unit, .timestamp_hz = TIMESTAMP_HZ, .engine_count = 2,
           .capabilities = XE_OA_BASE | XE_OA_SETS_BUFFER_SIZE | XE_OA_SETS_WAIT_COUNT);
    APPEND(answer, struct xe_engine, .class = XE_ENGINE_RENDER);
    APPEND(answer, struct xe_engine, .class = XE_ENGINE_COMPUTE);
}

static void describe_stall_sampler(struct answer *answer)
{
    APPEND(answer, struct xe_stall_info, .capabilities = 1, .record_size = XE_STALL_RECORD_BYTES,
           .buffer_size_per_core = XE_STALL_BYTES_PER_SUBSLICE, .rate_count = XE_STALL_RATE_COUNT);
    for (unsigned steps = 1; steps <= XE_STALL_RATE_COUNT; steps++)
        APPEND(answer, uint64_t, steps * XE_STALL_RATE_STEP);
}

int xe_query(struct xe_query *request)
{
    struct answer answer = {0};
    switch (request->query) {
    case XE_QUERY_ENGINES: describe_engines(&answer); break;
    case XE_QUERY_MEMORY_REGIONS: describe_memory(&answer); break;
    case XE_QUERY_CONFIG: describe_config(&answer); break;
    case XE_QUERY_GTS: describe_gts(&answer); break;
    case XE_QUERY_HARDWARE_TABLE: describe_limits(&answer); break;
    case XE_QUERY_TOPOLOGY: describe_topology(&answer); break;
    case XE_QUERY_ENGINE_CYCLES: read_clocks(&answer, request); break;
    case XE_QUERY_OA_UNITS: describe_oa_units(&answer); break;
    case XE_QUERY_EU_STALL:
        if (env_number("FAKE_I915_NO_STALL_SAMPLER", 0)) /* as on kernels that predate it */
            return -EINVAL;
        describe_stall_sampler(&answer);
        break;
    default: trace("unknown query %u", request->query); return -EINVAL;
    }
    if (request->size == 0)
        request->size = answer.size;
    else if (request->size == answer.size)
        memcpy(USER_PTR(request->data), answer.bytes, answer.size);
    else
        return -EINVAL;
    return 0;
}
