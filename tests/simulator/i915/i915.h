/* Declarations shared by the parts that simulate the i915 kernel driver.
 * The conventions are those of common/simulator.h.
 */
#ifndef I915_H
#define I915_H

#include "common/shared.h"

/* device.c */
int i915_ioctl(unsigned long request, void *arg);

/* oa.c */
void oa_report(uint64_t ticks, void *target);
int oa_ioctl(unsigned long request, void *arg);
bool oa_is_stream(int fd); /* no lock needed */
int oa_stream_ioctl(unsigned long request);
ssize_t oa_stream_read(void *buffer, size_t size);
void oa_stream_closed(void);

#endif
