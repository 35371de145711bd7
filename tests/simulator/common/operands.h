/* How commands reach memory and registers. */
#ifndef OPERANDS_H
#define OPERANDS_H

#include "common/simulator.h"

#include <inttypes.h>

#define BITS(value, low, width) (((value) >> (low)) & ((1u << (width)) - 1))

static inline uint64_t qword(const uint32_t *dwords)
{
    return dwords[0] | (uint64_t)dwords[1] << 32;
}

static inline uint64_t address_in(const uint32_t *dwords)
{
    return qword(dwords) & 0xfffffffffffcull;
}

static inline void *resolve(const struct batch *batch, uint64_t address, size_t size)
{
    void *memory = batch_memory(batch, address, size);
    if (!memory)
        fatal("GPU page fault at %#" PRIx64, address);
    return memory;
}

static inline uint64_t load(const struct batch *batch, uint64_t address, size_t size)
{
    void *memory = resolve(batch, address, size);
    return size == 8 ? __atomic_load_n((uint64_t *)memory, __ATOMIC_SEQ_CST)
                     : __atomic_load_n((uint32_t *)memory, __ATOMIC_SEQ_CST);
}

static inline void store(const struct batch *batch, uint64_t address, size_t size, uint64_t value)
{
    void *memory = resolve(batch, address, size);
    if (size == 8)
        __atomic_store_n((uint64_t *)memory, value, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n((uint32_t *)memory, value, __ATOMIC_SEQ_CST);
}

static inline uint64_t timestamp(void)
{
    return timestamp_at(engine_time());
}

/* Maps the copy engine's registers onto the render engine's. */
static inline uint32_t register_offset(uint32_t operand)
{
    uint32_t offset = operand & 0x7ffffc;
    return (offset & ~(REG_ENGINE_SIZE - 1)) == 0x22000 ? offset - 0x20000 : offset;
}

/* NULL for registers outside the engine's block, which read as zero. */
static inline uint32_t *register_slot(struct context *context, uint32_t operand)
{
    uint32_t relative = register_offset(operand) - REG_ENGINE_BASE;
    return relative < REG_ENGINE_SIZE ? &context->registers[relative / 4] : NULL;
}

static inline uint32_t read_register(struct context *context, uint32_t operand)
{
    uint32_t *slot = register_slot(context, operand);
    switch (register_offset(operand)) {
    case REG_TIMESTAMP: return timestamp();
    case REG_TIMESTAMP_HIGH: return timestamp() >> 32;
    case REG_CONTEXT_TIMESTAMP: return ticks_in(context->run_ns);
    case REG_CONTEXT_TIMESTAMP_HIGH: return ticks_in(context->run_ns) >> 32;
    default: return slot ? *slot : 0;
    }
}

static inline void write_register(struct context *context, uint32_t operand, uint32_t value)
{
    uint32_t *slot = register_slot(context, operand);
    if (slot)
        *slot = value;
}

/* pipeline.c */
enum { PIPELINE_SELECT = 0x6904 };
void post_sync(const struct batch *batch, unsigned operation, const uint32_t *operands);
void run_pipeline_command(struct context *context, const struct batch *batch, const uint32_t *command);

#endif
