/* The pipeline's commands. A walker (kernel launch) only takes time, and most state is skipped. */
#include "common/operands.h"
#include "xe/xe.h"

#include <string.h>

#define INLINE_BYTES 32

enum { WRITE_IMMEDIATE = 1, WRITE_TIMESTAMP = 3 };
enum {
    STATE_BASE_ADDRESS = 0x6101,
    GPGPU_WALKER = 0x7105,
    COMPUTE_WALKER = 0x7208,
    PIPE_CONTROL = 0x7a00,
};

void post_sync(const struct batch *batch, unsigned operation, const uint32_t *operands)
{
    if (operation == WRITE_IMMEDIATE)
        store(batch, address_in(operands), 8, qword(operands + 2));
    else if (operation == WRITE_TIMESTAMP)
        store(batch, address_in(operands), 8, timestamp());
}

/* What the two walker commands have in common. */
struct walker {
    const uint32_t *command;
    uint32_t dimensions[3];
    unsigned threads_per_group;
    uint32_t lane_mask;
    uint64_t argument_base;
    uint64_t entry;                   /* the address of the first instruction; Xe2 only */
    const uint32_t *inline_arguments; /* INLINE_BYTES that precede the rest, or NULL */
};

static bool run_builtin(const struct batch *batch, const struct walker *walker)
{
    uint64_t arguments[16] = {0};
    size_t inlined = walker->inline_arguments ? INLINE_BYTES : 0;
    size_t size = BITS(walker->command[2], 0, 17);
    if (size > sizeof arguments - inlined)
        size = sizeof arguments - inlined;
    const void *rest = batch_memory(batch, walker->argument_base + walker->command[3], size);
    if (inlined)
        memcpy(arguments, walker->inline_arguments, inlined);
    if (rest)
        memcpy((char *)arguments + inlined, rest, size);
    return builtin_try_run(batch, arguments, COUNT(arguments));
}

static void run_kernel(struct context *context, const struct batch *batch, struct walker walker)
{
    bool indirect = BITS(walker.command[0], 10, 1);
    uint64_t groups = 1;
    for (unsigned axis = 0; axis < 3; axis++)
        groups *= indirect ? read_register(context, REG_DISPATCH_DIM_X + 4 * axis)
                           : walker.dimensions[axis];
    uint64_t threads = groups * walker.threads_per_group;
    if (threads == 1 && walker.lane_mask == 1 && run_builtin(batch, &walker))
        return;
    struct hot_spots spots = {0};
    if (model()->uses_xe)
        spots = xe_hot_spots(batch, walker.entry, groups);
    engine_spend(context, workload_dispatch(context->id, engine_time(), groups, threads, &spots));
    engine_catch_up();
}

static void run_gpgpu_walker(struct context *context, const struct batch *batch,
                             const uint32_t *command)
{
    run_kernel(context, batch,
               (struct walker){.command = command,
                               .dimensions = {command[7], command[10], command[12]},
                               .threads_per_group = BITS(command[4], 0, 6) + 1,
                               .lane_mask = command[13],
                               .argument_base = context->indirect_object_base});
}

/* Fills the start (0) or end (1) half of a timestamp packet. The context clock
 * is written last, because clients poll it for completion. */
static void store_both_clocks(struct context *context, const struct batch *batch, uint64_t packet,
                              unsigned half)
{
    size_t size = model()->timestamp_bits == 64 ? 8 : 4;
    uint64_t address = packet + half * 2 * size;
    store(batch, address + size, size, timestamp());
    store(batch, address, size, ticks_in(context->run_ns));
}

static void run_compute_walker(struct context *context, const struct batch *batch,
                               const uint32_t *command)
{
    /* The command grew on Xe2, but these three parts end it on every generation. */
    const uint32_t *inline_data = command + BITS(command[0], 0, 8) + 2 - INLINE_BYTES / 4;
    const uint32_t *sync = inline_data - 5, *descriptor = sync - 8;
    unsigned operation = BITS(sync[0], 0, 2);
    if (operation == WRITE_TIMESTAMP)
        store_both_clocks(context, batch, address_in(sync + 1), 0);
    run_kernel(context, batch,
               (struct walker){.command = command,
                               .dimensions = {command[7], command[8], command[9]},
                               .threads_per_group = BITS(descriptor[5], 0, 10),
                               .lane_mask = command[5],
                               .argument_base = context->general_state_base,
                               .entry = context->instruction_base + (descriptor[0] & ~0x3fu),
                               .inline_arguments = BITS(command[4], 25, 1) ? inline_data : NULL});
    if (operation == WRITE_TIMESTAMP)
        store_both_clocks(context, batch, address_in(sync + 1), 1);
    else
        post_sync(batch, operation, sync + 1);
}

static void set_base_address(uint64_t *base, const uint32_t *operand)
{
    if (BITS(operand[0], 0, 1))
        *base = address_in(operand) & ~0xfffull;
}

void run_pipeline_command(struct context *context, const struct batch *batch, const uint32_t *command)
{
    switch (command[0] >> 16) {
    case STATE_BASE_ADDRESS:
        set_base_address(&context->general_state_base, command + 1);
        set_base_address(&context->indirect_object_base, command + 8);
        set_base_address(&context->instruction_base, command + 10);
        break;
    case PIPE_CONTROL: post_sync(batch, BITS(command[1], 14, 2), command + 2); break;
    case GPGPU_WALKER: run_gpgpu_walker(context, batch, command); break;
    case COMPUTE_WALKER: run_compute_walker(context, batch, command); break;
    }
}
