/* Interpreter for Gen12LP, Xe-LPG and Xe2 command buffers.
 *
 * It carries out the commands that branch, wait, or move values between
 * registers and memory. Blitter copies are skipped. An unknown MI command aborts
 * the process, since skipping it could silently change the results.
 */
#include "common/operands.h"
#include "i915/i915.h"
#include "xe/xe.h"

#include <string.h>

#define COMMAND_NS 10
#define LARGEST_REPORT_BYTES 576

enum { TYPE_MI = 0, TYPE_BLITTER = 2, TYPE_PIPELINE = 3, TYPE_RESOURCE_BARRIER = 5 };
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
