/* What the CUDA tracer's files share. */
#ifndef TAP_CUDA_H
#define TAP_CUDA_H

#include "tap.h"

#include "cuda_settings.h"

extern struct tap_log cuda_log;

/* cuda.c */
void *cuda_driver_function(const char *name);
void *cupti_function(const char *name);
#define CUDA(name, ...) ((int (*)())cuda_driver_function(#name))(__VA_ARGS__)
#define CUPTI(name, ...) ((int (*)())cupti_function(#name))(__VA_ARGS__)
/* Logs a failure as "`what` `status`", which Python words. Returns `status`. */
int cuda_report(const char *what, int status);

/* cuda_activity.c */
int cuda_activity_start(const struct tap_cuda_settings *settings);
int cuda_activity_begin_calls(void);
void cuda_activity_end_calls(void);
bool cuda_activity_save_finished(void); /* true if that was everything */
void cuda_activity_stop(void);

/* cuda_stalls.c */
void cuda_stalls_reattach(void);
void cuda_stalls_start(uint8_t log2_cycles, bool cuda_is_starting);
void cuda_stalls_save(void);
void cuda_stalls_stop(void);

#endif
