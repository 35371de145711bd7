/* Interpreter for Gen12LP, Xe-LPG and Xe2 command buffers.
 *
 * It carries out the commands that branch, wait, or move values between
 * registers and memory. A walker (kernel launch) only takes time. Most pipeline
 * state and all blitter copies are skipped. An unknown MI command aborts the
 * process, since skipping it could silently change the results.
 */
#include "i915/i915.h"
#include "xe/xe.h"

#include <inttypes.h>
#include <string.h>

#define BITS(value, low, width) (((value) >> (low)) & ((1u << (width)) - 1))
#define COMMAND_NS 10
#define INLINE_BYTES 32
#define LARGEST_REPORT_BYTES 576

enum { TYPE_MI = 0, TYPE_BLITTER = 2, TYPE_PIPELINE = 3, TYPE_RESOURCE_BARRIER = 5 };
enum { WRITE_IMMEDIATE = 1, WRITE_TIMESTAMP = 3 };
enum {
    STATE_BASE_ADDRESS = 0x6101,
    PIPELINE_SELECT = 0x6904,
    GPGPU_WALKER = 0x7105,
    COMPUTE_WALKER = 0x7208,
    PIPE_CONTROL = 0x7a00,
};
enum {
    MI_NOOP = 0x00,
    MI_SET_PREDICATE = 0x01,
    MI_USER_INTERRUPT = 0x02,
    MI_ARB_CHECK = 0x05,
    MI_ARB_ON_OFF = 0x08,
    MI_MEM_FENCE = 0x09,
    MI_BATCH_BUFFER_END = 0x0a,
    MI_FIRST_WITH_OPERANDS = 0x10,
    MI_MATH = 0x1a,
    MI_SEMAPHORE_WAIT = 0x1c,
    MI_STORE_DATA_IMM = 0x20,
    MI_LOAD_REGISTER_IMM = 0x22,
    MI_STORE_REGISTER_MEM = 0x24,
    MI_FLUSH_DW = 0x26,
    MI_REPORT_PERF_COUNT = 0x28,
    MI_LOAD_REGISTER_MEM = 0x29,
    MI_LOAD_REGISTER_REG = 0x2a,
    MI_COPY_MEM_MEM = 0x2e,
    MI_ATOMIC = 0x2f,
    MI_BATCH_BUFFER_START = 0x31,
};

static uint64_t qword(const uint32_t *dwords)
{
    return dwords[0] | (uint64_t)dwords[1] << 32;
}

static uint64_t address_in(const uint32_t *dwords)
{
    return qword(dwords) & 0xfffffffffffcull;
}

static void *resolve(const struct batch *batch, uint64_t address, size_t size)
{
    void *memory = batch_memory(batch, address, size);
    if (!memory)
        fatal("GPU page fault at %#" PRIx64, address);
    return memory;
}

static uint64_t load(const struct batch *batch, uint64_t address, size_t size)
{
    void *memory = resolve(batch, address, size);
    return size == 8 ? __atomic_load_n((uint64_t *)memory, __ATOMIC_SEQ_CST)
                     : __atomic_load_n((uint32_t *)memory, __ATOMIC_SEQ_CST);
}

static void store(const struct batch *batch, uint64_t address, size_t size, uint64_t value)
{
    void *memory = resolve(batch, address, size);
    if (size == 8)
        __atomic_store_n((uint64_t *)memory, value, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n((uint32_t *)memory, value, __ATOMIC_SEQ_CST);
}

static uint64_t timestamp(void)
{
    return timestamp_at(engine_time());
}

/* Maps the copy engine's registers onto the render engine's. */
static uint32_t register_offset(uint32_t operand)
{
    uint32_t offset = operand & 0x7ffffc;
    return (offset & ~(REG_ENGINE_SIZE - 1)) == 0x22000 ? offset - 0x20000 : offset;
}

/* NULL for registers outside the engine's block, which read as zero. */
static uint32_t *register_slot(struct context *context, uint32_t operand)
{
    uint32_t relative = register_offset(operand) - REG_ENGINE_BASE;
    return relative < REG_ENGINE_SIZE ? &context->registers[relative / 4] : NULL;
}

static uint32_t read_register(struct context *context, uint32_t operand)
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

static void write_register(struct context *context, uint32_t operand, uint32_t value)
{
    uint32_t *slot = register_slot(context, operand);
    if (slot)
        *slot = value;
}

static void run_math(struct context *context, const uint32_t *program, unsigned count)
{
    enum { NOOP = 0, LOAD = 0x80, LOAD0 = 0x81, ADD = 0x100, SUB, AND, OR, XOR, STORE = 0x180 };
    enum { INVERT = 0x400, GPR_COUNT = 16, SRCA = 0x20, SRCB, ACCU = 0x31, ZF, CF, OPERAND_COUNT };
    uint64_t values[OPERAND_COUNT] = {0};
    uint32_t *gprs = register_slot(context, REG_GPR0);

    memcpy(values, gprs, GPR_COUNT * sizeof values[0]);
    for (unsigned i = 0; i < count; i++) {
        unsigned opcode = program[i] >> 20;
        unsigned to = BITS(program[i], 10, 10), from = BITS(program[i], 0, 10);
        uint64_t flip = opcode & INVERT ? UINT64_MAX : 0, a = values[SRCA], b = values[SRCB];
        if (to >= OPERAND_COUNT || from >= OPERAND_COUNT)
            fatal("unknown ALU operand in %#x", program[i]);
        switch (opcode & ~INVERT) {
        case NOOP: continue;
        case LOAD:
        case STORE: values[to] = values[from] ^ flip; continue;
        case LOAD0: values[to] = flip; continue;
        case ADD: values[ACCU] = a + b, values[CF] = -(uint64_t)(a + b < a); break;
        case SUB: values[ACCU] = a - b, values[CF] = -(uint64_t)(a < b); break;
        case AND: values[ACCU] = a & b; break;
        case OR: values[ACCU] = a | b; break;
        case XOR: values[ACCU] = a ^ b; break;
        default: fatal("unknown ALU instruction %#x", program[i]);
        }
        values[ZF] = -(uint64_t)(values[ACCU] == 0);
    }
    memcpy(gprs, values, GPR_COUNT * sizeof values[0]);
}

static bool semaphore_passes(const struct batch *batch, const uint32_t *command)
{
    uint32_t actual = load(batch, address_in(command + 2), 4), wanted = command[1];
    switch (BITS(command[0], 12, 3)) {
    case 0: return actual > wanted;
    case 1: return actual >= wanted;
    case 2: return actual < wanted;
    case 3: return actual <= wanted;
    case 4: return actual == wanted;
    default: return actual != wanted;
    }
}

static void run_atomic(const struct batch *batch, const uint32_t *command)
{
    enum { MOVE = 4, INCREMENT, DECREMENT, ADD };
    uint64_t address = address_in(command + 1);
    size_t size = BITS(command[0], 19, 2) ? 8 : 4;
    uint64_t operand = BITS(command[0], 18, 1) ? command[3] | (uint64_t)command[5] << 32 : 0;
    uint64_t value = load(batch, address, size);
    switch (BITS(command[0], 8, 5)) {
    case MOVE: value = operand; break;
    case INCREMENT: value++; break;
    case DECREMENT: value--; break;
    case ADD: value += operand; break;
    default: fatal("unknown atomic operation %#x", command[0]);
    }
    store(batch, address, size, value);
}

static void post_sync(const struct batch *batch, unsigned operation, const uint32_t *operands)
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

static void run_pipeline_command(struct context *context, const struct batch *batch,
                                 const uint32_t *command)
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

static void jump(struct context *context, struct batch *batch, const uint32_t *command)
{
    bool predicated = BITS(command[0], 15, 1), is_call = BITS(command[0], 22, 1);
    if (predicated && !(read_register(context, REG_PREDICATE_RESULT_2) & 1))
        return;
    if (is_call) {
        if (batch->depth == COUNT(batch->return_address))
            fatal("batch buffers nested too deeply");
        batch->return_address[batch->depth++] = batch->address;
    }
    batch->address = address_in(command + 1);
}

/* The EUs idle on both sides of a report, so a query outlasts its kernel, as on hardware. */
static void report_counters(struct context *context, const struct batch *batch, uint64_t address)
{
    uint64_t pause_ns = env_number("FAKE_I915_QUERY_US", 40) * 1000 / 2;
    engine_spend(context, pause_ns);
    engine_catch_up();
    void *report = resolve(batch, address, LARGEST_REPORT_BYTES);
    (model()->uses_xe ? xe_oa_report : oa_report)(ticks_at(engine_time()), report);
    engine_spend(context, pause_ns);
}

static enum step finish(const struct batch *batch)
{
    if (batch->fence_address)
        store(batch, batch->fence_address, 8, batch->fence_value);
    return STEP_FINISHED;
}

/* On entry, batch->address already points past the command. */
static enum step run_mi(struct context *context, struct batch *batch, const uint32_t *command,
                        unsigned length)
{
    switch (BITS(command[0], 23, 6)) {
    case MI_NOOP:
    case MI_USER_INTERRUPT:
    case MI_MEM_FENCE:
    case MI_ARB_CHECK:
    case MI_ARB_ON_OFF: break;
    case MI_SET_PREDICATE:
        if (BITS(command[0], 0, 4))
            fatal("MI_SET_PREDICATE is not supported");
        break;
    case MI_BATCH_BUFFER_START: jump(context, batch, command); break;
    case MI_BATCH_BUFFER_END:
        if (batch->depth == 0)
            return finish(batch);
        batch->address = batch->return_address[--batch->depth];
        break;
    case MI_SEMAPHORE_WAIT:
        if (!semaphore_passes(batch, command)) {
            batch->address -= 4 * length;
            return STEP_BLOCKED;
        }
        /* On xe, clients submit work by releasing a semaphore in a batch that never ends. */
        if (model()->uses_xe)
            engine_skip_to_now();
        break;
    case MI_STORE_DATA_IMM:
        if (BITS(command[0], 21, 1))
            store(batch, address_in(command + 1), 8, qword(command + 3));
        else
            store(batch, address_in(command + 1), 4, command[3]);
        break;
    case MI_LOAD_REGISTER_IMM:
        for (unsigned i = 1; i + 1 < length; i += 2)
            write_register(context, command[i], command[i + 1]);
        break;
    case MI_LOAD_REGISTER_MEM:
        write_register(context, command[1], load(batch, address_in(command + 2), 4));
        break;
    case MI_LOAD_REGISTER_REG:
        write_register(context, command[2], read_register(context, command[1]));
        break;
    case MI_STORE_REGISTER_MEM:
        store(batch, address_in(command + 2), 4, read_register(context, command[1]));
        break;
    case MI_COPY_MEM_MEM:
        store(batch, address_in(command + 1), 4, load(batch, address_in(command + 3), 4));
        break;
    case MI_REPORT_PERF_COUNT: report_counters(context, batch, address_in(command + 1)); break;
    case MI_MATH: run_math(context, command + 1, length - 1); break;
    case MI_ATOMIC: run_atomic(batch, command); break;
    case MI_FLUSH_DW: post_sync(batch, BITS(command[0], 14, 2), command + 1); break;
    default: fatal("unknown MI command %#010x", command[0]);
    }
    return STEP_CONTINUE;
}

static unsigned length_in_dwords(uint32_t header)
{
    switch (header >> 29) {
    case TYPE_MI:
        if (BITS(header, 23, 6) < MI_FIRST_WITH_OPERANDS)
            return 1;
        return BITS(header, 0, BITS(header, 23, 6) == MI_FLUSH_DW ? 6 : 8) + 2;
    case TYPE_PIPELINE: return header >> 16 == PIPELINE_SELECT ? 1 : BITS(header, 0, 8) + 2;
    case TYPE_RESOURCE_BARRIER:
    case TYPE_BLITTER: return BITS(header, 0, 8) + 2;
    default: fatal("invalid command %#010x", header);
    }
}

enum step command_step(struct context *context, struct batch *batch)
{
    uint32_t header = load(batch, batch->address, 4);
    unsigned length = length_in_dwords(header);
    const uint32_t *command = resolve(batch, batch->address, 4 * length);

    batch->address += 4 * length;
    engine_spend(context, COMMAND_NS);
    if (header >> 29 == TYPE_MI)
        return run_mi(context, batch, command, length);
    if (header >> 29 == TYPE_PIPELINE)
        run_pipeline_command(context, batch, command);
    return STEP_CONTINUE;
}
