/* What query mode needs under both Level Zero and OpenCL. */
#ifndef TAP_QUERIES_H
#define TAP_QUERIES_H

#include "tap.h"

#define QUERY_PATIENCE_NS 2000000000
/* The hardware keeps unread reports in a ring. */
enum { MOST_RUNNING = 2048, LARGEST_REPORT = 8192 };

/* `gpu` is a position in the settings. */
void queries_log_problem(struct tap_log *log, const char *problem, unsigned gpu);

struct claim {
    bool is_held;
    int file;
};
/* False if it conflicts with another claim on this machine. */
bool queries_claim(struct claim *claim, const char *sets_folder, bool is_exclusive);
void queries_end_claim(struct claim *claim);

#endif
