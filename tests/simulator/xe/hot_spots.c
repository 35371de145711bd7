/* Where in a kernel's code the stall sampler finds its threads.
 *
 * FAKE_I915_STALLS is a comma-separated list of GROUPS:OFFSET:REASON:SHARE rules. A launch
 * takes all the rules whose GROUPS is its number of work-groups, or else those with 0.
 * OFFSET counts bytes from where the launch enters the kernel. REASON is a column of the
 * EuStallSampling metric group, and SHARE a percentage of the launch's samples.
 */
#include "xe/xe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_RULES "0:0:Active:20,0:64:SbidStall:80"

/* In the order of the counts in a record. */
static const char *const reasons[] = {
    "PSDepStall", "OtherStall", "ControlStall", "PipeStall",       "SendStall",
    "DistStall",  "SbidStall",  "SyncStall",    "InstrFetchStall", "Active",
};

static bool is_compacted(uint64_t instruction)
{
    return instruction >> 29 & 1;
}

static bool ends_thread(uint64_t instruction)
{
    enum { SEND = 0x31, SEND_CONDITIONAL = 0x32 };
    unsigned opcode = instruction & 0x7f;
    return (opcode == SEND || opcode == SEND_CONDITIONAL) && (instruction >> 34 & 1);
}

/* The start of the instruction that holds the given byte. A kernel's size is not
 * known here, so the search goes no further than the first one that ends a thread. */
static uint32_t instruction_at(const struct batch *batch, uint64_t entry, uint64_t offset)
{
    for (uint32_t start = 0;;) {
        const uint64_t *instruction = batch_memory(batch, entry + start, sizeof *instruction);
        if (!instruction)
            fatal("GPU page fault in kernel code at %#" PRIx64, entry + start);
        uint32_t next = start + (is_compacted(*instruction) ? 8 : 16);
        if (offset < next || ends_thread(*instruction))
            return start;
        start = next;
    }
}

static size_t reason_index(const char *name)
{
    size_t index = 0;
    while (index < COUNT(reasons) && strcmp(name, reasons[index]))
        index++;
    return index;
}

/* True if any rule is for this number of groups. */
static bool apply_rules(struct hot_spots *spots, const struct batch *batch, const char *rule,
                        uint64_t groups)
{
    while (rule && *rule) {
        uint64_t wanted;
        int64_t offset;
        char reason[24];
        float share;
        int used;
        if (sscanf(rule, "%" SCNu64 ":%" SCNi64 ":%23[A-Za-z]:%f%n", &wanted, &offset, reason,
                   &share, &used) != 4 ||
            (rule[used] && rule[used] != ',') || offset < 0 ||
            reason_index(reason) == COUNT(reasons) || !(share >= 0 && share <= 100))
            fatal("bad FAKE_I915_STALLS rule: %s", rule);
        rule += used + (rule[used] == ',');
        if (wanted != groups)
            continue;
        if (spots->count == COUNT(spots->spot))
            fatal("FAKE_I915_STALLS has more than %zu rules for one launch", COUNT(spots->spot));
        spots->spot[spots->count++] = (struct hot_spot){
            instruction_at(batch, spots->entry, offset), reason_index(reason), share};
    }
    return spots->count;
}

struct hot_spots xe_hot_spots(const struct batch *batch, uint64_t entry, uint64_t groups)
{
    const char *rules = getenv("FAKE_I915_STALLS");
    struct hot_spots spots = {.entry = entry};
    if (!apply_rules(&spots, batch, rules, groups) && !apply_rules(&spots, batch, rules, 0))
        apply_rules(&spots, batch, DEFAULT_RULES, 0);
    return spots;
}

/* Continues a JSON object; adds nothing on a device without a stall sampler. */
void xe_hot_spots_print(FILE *log, const struct hot_spots *spots)
{
    if (!spots->count)
        return;
    fprintf(log, ", \"entry\": %" PRIu64 ", \"stalls\": [", spots->entry);
    for (unsigned i = 0; i < spots->count; i++)
        fprintf(log, "%s{\"offset\": %u, \"reason\": \"%s\", \"share\": %g}", i ? ", " : "",
                spots->spot[i].offset, reasons[spots->spot[i].reason], spots->spot[i].share);
    fputc(']', log);
}
