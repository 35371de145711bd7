/* Settings and diagnostics. */
#include "common/simulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t env_number(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 0) : fallback;
}

static void print_line(const char *format, va_list args)
{
    char line[512];
    vsnprintf(line, sizeof line, format, args);
    fprintf(stderr, "simulated-gpu: %s\n", line);
}

void trace(const char *format, ...)
{
    if (!env_number("FAKE_I915_TRACE", 0))
        return;
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
}

void fatal(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
    abort();
}
