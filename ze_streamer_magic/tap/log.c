/* Writes a tracer's records, names and kernel code to files, where they outlive a crash. */
#include "tap.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct tap_name {
    char *text;
    uint32_t hash, position;
};

static const char *const suffixes[TAP_FILES] = {"records", "names", "code"};
static unsigned forks;

static void count_fork(void)
{
    forks++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

uint64_t tap_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

bool tap_log_is_ours(const struct tap_log *log)
{
    return log->is_open && log->forks == forks;
}

/* A forked child must not touch the lock, which another thread may have held at the fork. */
static bool enter(struct tap_log *log)
{
    if (!tap_log_is_ours(log))
        return false;
    pthread_mutex_lock(&log->lock);
    if (log->is_open)
        return true;
    pthread_mutex_unlock(&log->lock);
    return false;
}

/* A full disk has no room for a message, so the file's mode carries the news. */
static void fail(struct tap_log *log)
{
    log->has_failed = log->is_full = true;
    fchmod(log->files[TAP_RECORDS_FILE], S_IRUSR);
}

static void append(struct tap_log *log, int file, const void *data, size_t size)
{
    if (!log->has_failed && write(log->files[file], data, size) != (ssize_t)size)
        fail(log);
}

int tap_log_open(struct tap_log *log, const struct tap_log_settings *settings, const char *source)
{
    tap_log_close(log);
    struct tap_log opened = TAP_CLOSED_LOG;
    unsigned long long now = tap_now_ns(); /* a process id alone repeats after an exec */
    for (int file = 0; file < TAP_FILES; file++) {
        char path[sizeof settings->folder + NAME_MAX];
        snprintf(path, sizeof path, "%s/%s-%d-%llu.%s", settings->folder, source, getpid(), now,
                 suffixes[file]);
        opened.files[file] = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (opened.files[file] < 0) {
            int error = errno;
            while (file--)
                close(opened.files[file]);
            return error;
        }
    }
    opened.limit = settings->limit;
    opened.forks = forks;
    opened.is_open = true;
    if (log->forks != forks)
        pthread_mutex_init(&log->lock, NULL);
    pthread_mutex_lock(&log->lock);
    const size_t after_lock = offsetof(struct tap_log, is_open);
    memcpy((char *)log + after_lock, (char *)&opened + after_lock, sizeof opened - after_lock);
    pthread_mutex_unlock(&log->lock);
    tap_log_name(log, ""); /* position 0 stands for no name */
    return 0;
}

void tap_log_close(struct tap_log *log)
{
    if (!enter(log))
        return;
    for (int file = 0; file < TAP_FILES; file++)
        close(log->files[file]);
    for (uint32_t slot = 0; slot < log->name_capacity; slot++)
        free(log->names[slot].text);
    free(log->names);
    log->is_open = false;
    pthread_mutex_unlock(&log->lock);
}

/* Eight bytes at a time, since C++ kernel names run to kilobytes. */
uint32_t tap_hash(const char *text, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        if (length - at >= 8)
            memcpy(&word, text + at, 8);
        else
            memcpy(&word, text + at, length - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
        hash ^= hash >> 32;
    }
    return hash;
}

static struct tap_name *slot_for(struct tap_name *names, uint32_t capacity, const char *text,
                                 uint32_t hash)
{
    for (uint32_t slot = hash;; slot++) {
        struct tap_name *name = &names[slot & (capacity - 1)];
        if (!name->text || (name->hash == hash && !strcmp(name->text, text)))
            return name;
    }
}

static bool make_room_for_name(struct tap_log *log)
{
    if (2 * log->name_count < log->name_capacity)
        return true;
    uint32_t capacity = log->name_capacity ? 2 * log->name_capacity : 256;
    struct tap_name *names = calloc(capacity, sizeof *names);
    if (!names)
        return false;
    for (struct tap_name *old = log->names; old < log->names + log->name_capacity; old++)
        if (old->text)
            *slot_for(names, capacity, old->text, old->hash) = *old;
    free(log->names);
    log->names = names;
    log->name_capacity = capacity;
    return true;
}

uint32_t tap_log_name(struct tap_log *log, const char *text)
{
    if (!text || !enter(log))
        return 0;
    size_t length = strlen(text);
    uint32_t hash = tap_hash(text, length);
    struct tap_name *name =
        make_room_for_name(log) ? slot_for(log->names, log->name_capacity, text, hash) : NULL;
    if (name && !name->text && (name->text = strdup(text))) {
        name->hash = hash;
        name->position = log->name_count++;
        append(log, TAP_NAMES_FILE, text, length + 1);
    }
    if (!name || !name->text)
        fail(log);
    uint32_t position = name ? name->position : 0;
    pthread_mutex_unlock(&log->lock);
    return position;
}

static void append_records(struct tap_log *log, const struct tap_record *records, size_t count)
{
    append(log, TAP_RECORDS_FILE, records, count * sizeof *records);
    log->rows += count;
}

/* The first record past a limit turns into the notice of it. */
static bool admit(struct tap_log *log, struct tap_record *record)
{
    if (record->kind > TAP_API_CALL)
        return true;
    bool is_launch = record->kind != TAP_API_CALL;
    uint64_t earlier = is_launch ? log->launches++ : log->api_calls++;
    if (earlier == log->limit) {
        record->bytes = record->kind;
        record->kind = TAP_LIMIT;
        log->is_full |= is_launch;
    }
    return earlier <= log->limit;
}

int64_t tap_log_write(struct tap_log *log, struct tap_record *records, size_t count)
{
    if (!count || !enter(log))
        return -1;
    size_t kept = 0;
    bool last_is_kept = false;
    for (size_t i = 0; i < count; i++)
        if ((last_is_kept = admit(log, &records[i])))
            records[kept++] = records[i];
    if (kept)
        append_records(log, records, kept);
    int64_t row = last_is_kept && records[kept - 1].kind != TAP_LIMIT ? (int64_t)log->rows - 1 : -1;
    pthread_mutex_unlock(&log->lock);
    return row;
}

void tap_log_rewrite(struct tap_log *log, int64_t row, const struct tap_record *record)
{
    if (row < 0 || !enter(log))
        return;
    if (!log->has_failed && pwrite(log->files[TAP_RECORDS_FILE], record, sizeof *record,
                                   row * sizeof *record) != sizeof *record)
        fail(log);
    pthread_mutex_unlock(&log->lock);
}

void tap_log_problem(struct tap_log *log, const char *text)
{
    struct tap_record problem = {
        .kind = TAP_PROBLEM, .name = tap_log_name(log, text), .start_ns = tap_now_ns()};
    tap_log_write(log, &problem, 1);
}

void tap_log_code(struct tap_log *log, const char *name, uint64_t address, const void *code,
                  size_t size)
{
    struct tap_record record = {.kind = TAP_CODE,
                                .name = tap_log_name(log, name),
                                .start_ns = tap_now_ns(),
                                .queue = address,
                                .bytes = size};
    if (!enter(log))
        return;
    append(log, TAP_CODE_FILE, code, size);
    append_records(log, &record, 1);
    pthread_mutex_unlock(&log->lock);
}

bool tap_convert(struct tap_log *log, const struct tap_layout *layout, const void *vendor_record,
                 struct tap_record *record)
{
    const char *source = vendor_record;
    while (layout->vendor_kind && layout->vendor_kind != *(const uint32_t *)source)
        layout++;
    if (!layout->vendor_kind)
        return false;
    *record = (struct tap_record){.kind = layout->kind};
    for (const struct tap_field *field = layout->fields; field->size; field++)
        memcpy((char *)record + field->target, source + field->source, field->size);
    if (layout->name_at)
        record->name = tap_log_name(log, *(const char *const *)(source + layout->name_at));
    return true;
}
