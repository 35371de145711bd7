/* The devices that can be simulated. FAKE_I915_MODEL picks one by name. */
#include "common/simulator.h"
#include "xe/uapi.h"

#include <stdlib.h>
#include <string.h>

static const struct model models[] = {
    {
        .name = "tgl", /* Tiger Lake GT2 */
        .device_id = 0x9a49,
        .revision = 1,
        .subslices = 6,
        .eus_per_subslice = 16,
        .threads_per_eu = 7,
        .timestamp_bits = 36,
        .oa_format = I915_OA_FORMAT_A32u40_A4u32_B8_C8,
        .oa_ticks_per_tick = 1,
        .counters = {.active = 7, .stall = 11, .occupancy = 15, .lanes = 4},
    },
    {
        .name = "mtl", /* Meteor Lake GT2 */
        .device_id = 0x7d45,
        .revision = 8,
        .subslices = 4,
        .eus_per_subslice = 16,
        .threads_per_eu = 8,
        .has_compute_engine = true,
        .timestamp_bits = 36,
        .oa_format = 12, /* A24u40_A14u32_B8_C8, which older headers lack */
        .oa_ticks_per_tick = 2,
        .counters = {.first_wide = 4, .active = 7, .stall = 8, .occupancy = 15, .lanes = 1},
    },
    {
        .name = "bmg", /* Battlemage G21, the Arc B580 */
        .uses_xe = true,
        .device_id = 0xe20b,
        .subslices = 20,
        .eus_per_subslice = 8,
        .threads_per_eu = 8,
        .has_compute_engine = true,
        .timestamp_bits = 64,
        .vram_bytes = 12ull << 30,
        .ip_version = {20, 1, 0},
        .oa_format = XE_OA_FORMAT_XE2_64_BIT,
        .oa_ticks_per_tick = 1,
    },
    {
        .name = "lnl", /* Lunar Lake, the Arc 140V */
        .uses_xe = true,
        .device_id = 0x64a0,
        .revision = 4,
        .subslices = 8,
        .eus_per_subslice = 8,
        .threads_per_eu = 8,
        .has_compute_engine = true,
        .timestamp_bits = 64,
        .ip_version = {20, 4, 4},
        .oa_format = XE_OA_FORMAT_XE2_64_BIT,
        .oa_ticks_per_tick = 1,
    },
};

const struct model *model(void)
{
    static const struct model *chosen;
    if (chosen)
        return chosen;
    const char *name = getenv("FAKE_I915_MODEL");
    for (size_t i = 0; i < COUNT(models); i++)
        if (!name || !strcmp(name, models[i].name))
            return chosen = &models[i];
    fatal("unknown FAKE_I915_MODEL: %s", name);
}

/* What the timestamp register holds at the given moment. */
uint64_t timestamp_at(uint64_t ns)
{
    return ticks_at(ns) & (UINT64_MAX >> (64 - model()->timestamp_bits));
}
