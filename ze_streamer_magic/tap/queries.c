/* What query mode needs under both Level Zero and OpenCL. */
#include "queries.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

void queries_log_problem(struct tap_log *log, const char *problem, unsigned gpu)
{
    char text[32];
    snprintf(text, sizeof text, "%s %u", problem, gpu);
    tap_log_problem(log, text);
}

/* When Intel's library is refused the counters, it still removes the metric set of whoever has
 * them. OpenCL's driver does not survive that, so while it has them, none of us may even ask. */
bool queries_claim(struct claim *claim, const char *sets_folder, bool is_exclusive)
{
    if (claim->is_held)
        return true;
    int file = open(sets_folder, O_RDONLY | O_CLOEXEC);
    if (file < 0) /* as under WSL */
        return true;
    if (flock(file, (is_exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB)) {
        bool is_taken = errno == EWOULDBLOCK;
        close(file);
        return !is_taken;
    }
    *claim = (struct claim){true, file};
    return true;
}

void queries_end_claim(struct claim *claim)
{
    if (!claim->is_held)
        return;
    flock(claim->file, LOCK_UN); /* a forked child may have the file open too */
    close(claim->file);
    claim->is_held = false;
}
